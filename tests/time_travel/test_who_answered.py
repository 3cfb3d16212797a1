"""Who gave a reply or a result is known in every copy of the run."""

import pytest

from agentsim import Agent, Reply, ScriptedModel, Simulator, Usage, call, load, mock_tools, one_of
from agentsim.log.events import origin, reply_origin
from agentsim.mocks.scopes import Caller
from agentsim.simulator.commands import Back
from agentsim.simulator.view import LiveRun
from agentsim.views.model_calls import totals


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


def back_and_on(sim, _):
    sim._send(Back())
    sim.run()
    return sim


COPIES = {
    "itself": lambda sim, _: sim,
    "rewound": rewound,
    "back": back_and_on,
    "resumed": lambda sim, folder: Simulator.resume(saved(sim, folder), sim._core.agent),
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


def test_what_a_person_gave_stays_theirs(copy_of):
    asked = Reply(None, [call("look"), call("look", item="b")], Usage(5, 3), model="m")
    agent = Agent(ScriptedModel([asked, "unused", "Done."]), tools=[look])
    with Simulator(agent) as sim:
        sim.say("Go.")
        sim.step()
        sim.edit({"item": "edited"})
        sim.step()
        sim.answer("by hand")
        sim.answer(Reply("Typed.", [call("look", item="c")]))
        sim.run()
        run = copy_of(sim)
        expected = [None, "manual", "real", "real", "manual", "manual", "manual", "real", "real"]
        assert [origin(event) or reply_origin(event) for event in run.events] == expected
        assert run.timeline.origin.fillna("").tolist() == [each or "" for each in expected]
        calls = run.model_calls
        assert calls.origin.tolist() == ["edited", "manual", "real"]
        assert (calls.model[0], calls.input_tokens[0], calls.model.isna()[1]) == ("m", 5, True)


def test_an_edit_leaves_the_models_tokens_in_the_totals():
    asked = Reply(None, [call("look")], Usage(5, 3))
    with Simulator(Agent(ScriptedModel([asked]), tools=[look])) as sim:
        sim.say("Go.")
        sim.step()
        sim.edit({"item": "edited"})
        assert totals(sim.events)[:2] == [5, 3]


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
