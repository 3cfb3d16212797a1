import random

import pytest

from agentsim import Simulator, call, find_cause
from tests.adapters.kit import Script
from tests.adapters.shop import FIND

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_the_cause_is_found_whatever_runs_the_agent(kit, shop):
    chance, items = random.Random(0), ["wrong"]
    script = Script(FIND, lambda: call("count_stock", item=chance.choice(items)), "Done.")

    def success(run):
        return any(event.arguments == {"item": "right"} for event in run.events)

    with Simulator(kit.agent(script, shop.tools)) as sim:
        sim.run("Go.")
        items += ["right"] * 2
        found = find_cause(sim, success, allow_real=True, seed=1, concurrency=1, progress=False)
    assert found.step == 3
    assert success(found.contrast)
