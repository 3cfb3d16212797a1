"""Who gave a reply or a result is known in every copy of the run."""

import pytest

from agentsim import Agent, ScriptedModel, Simulator, call, load, mock_tools, one_of
from agentsim.mocks.scopes import Caller
from agentsim.simulator.view import LiveRun


def look(item: str = "a") -> str:
    return "real"


def looker():
    return Agent(ScriptedModel([call("look"), "Done."]), tools=[look])


def saved(sim, folder):
    sim.save(folder / "run.jsonl")
    return load(folder / "run.jsonl")


def replayed(recording, **options):
    sim = Simulator.replay(recording, **options)
    sim.run()
    return sim


def rewound(sim, _):
    sim.rewind(at=sim.events[-1].step + 1)
    return sim


COPIES = {
    "itself": lambda sim, _: sim,
    "rewound": rewound,
    "fork": lambda sim, _: sim.fork(),
    "file": saved,
    "replay": lambda sim, folder: replayed(saved(sim, folder)),
    "fork of a replay": lambda sim, folder: replayed(saved(sim, folder)).fork(),
    "replay of a replay": lambda sim, folder: replayed(saved(replayed(saved(sim, folder)), folder)),
}


@pytest.fixture(params=COPIES)
def copy_of(request, tmp_path):
    return lambda sim: COPIES[request.param](sim, tmp_path)


def names_in(run):
    return [event.mock_name for event in run.events if event.kind == "function_call_output"]


def test_an_output_keeps_the_name_of_its_mock(copy_of):
    with Simulator(looker()) as sim:
        sim.mocks["look"] = one_of(found="here", lost="gone")
        sim.mocks.choose("look", "lost")
        sim.say("Go.")
        sim.step()
        assert LiveRun(sim).outlook(2, Caller()).mock_name == "lost"
        sim.run()
        assert names_in(copy_of(sim)) == ["lost"]


def test_only_a_name_of_the_users_is_logged():
    def name_used(controls):
        controls.reset()
        controls.run("Go.")
        return names_in(controls)[0]

    with Simulator(looker()) as sim:
        assert name_used(sim.cell("plain", mocks={"look": 1})) is None
        assert name_used(sim.cell("named", mocks={"look": one_of(mock=1)})) == "mock"
        sim.mocks["look"] = 1
        assert name_used(sim) is None
        sim.mocks.add("look", "custom", 2)
        assert name_used(sim) == name_used(sim.fork()) == "custom"
        with mock_tools("agent", {"look": one_of(first=1, second=2)}):
            assert name_used(sim) == "first"
