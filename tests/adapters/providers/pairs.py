"""A framework on a wire format, and a conversation for it to have with the stand-in."""

import importlib

import pytest

from agentsim import Simulator, load
from tests.adapters.kit import KITS
from tests.adapters.providers import models
from tests.adapters.providers.wires import Says

FIND, COUNT = ("find_order", '{ "order_id":"A17" }'), ("count_stock", '{"item":  "caf\\u00e9"}')
SCRIPT = [
    Says("Let me look.", (FIND, COUNT), "Both are needed."),
    Says(None, (("find_order", '{"order_id": "B2"}'),), "One more."),
    Says("Both are pending.", thought="That is all."),
    Says("You are welcome."),
]
TEXTS = "Where are my orders?", "Thanks."
PAIRS = [f"{kit}-{wire}" for kit, wires in models.SPOKEN.items() for wire in wires]


class Pair:
    """Each agent is new, and has a new client."""

    def __init__(self, name, server, shop):
        self.framework, self.wire = name.split("-")
        for module in (KITS[self.framework], *models.NEEDS.get(self.framework, ["openai"])):
            pytest.importorskip(module)
        self.kit = importlib.import_module(f"tests.adapters.kits.{self.framework}")
        self._url, self.tools = server.url, shop.tools

    def model(self, **options):
        return getattr(models, self.framework)(self.wire, self._url, **options)

    def agent(self, model=None, **options):
        return self.kit.on(model or self.model(), self.tools, **options)


def only(*names):
    return pytest.mark.parametrize("pair", names, indirect=True)


every_pair = only(*PAIRS)


def finish(sim):
    sim.run()
    for text in TEXTS[sim.events[-1].turn :]:
        sim.run(text)
    assert (sim.status, sim.error, list(sim.stale_replies)) == ("idle", None, [])


def played(agent):
    sim = Simulator(agent)
    sim.say(TEXTS[0])
    finish(sim)
    return sim


def reloaded(sim, folder):
    sim.save(folder / "run.jsonl")
    return load(folder / "run.jsonl")
