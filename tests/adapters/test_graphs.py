"""LangGraph's interrupts, and graphs that are more than a chat."""

import operator
from typing import Annotated, TypedDict

import pytest

pytest.importorskip("langchain")

from langchain_core.tools import StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from agentsim import Simulator, adapt, call, load
from tests.adapters.kit import Script
from tests.adapters.kits import langchain as kit
from tests.adapters.shop import errors, replayed


def asking(ran):
    def confirm(what: str) -> str:
        """Ask the user."""
        ran.append(what)
        return f"{what}: {interrupt(f'{what}?')}"

    return confirm


def test_a_fork_or_a_replay_goes_across_an_interrupt(tmp_path):
    ran, script = [], Script(call("confirm", what="tea"), "Done.", "Bye.")
    with Simulator(agent := kit.agent(script, [asking(ran)], checkpointer=InMemorySaver())) as sim:
        sim.run("Go.")
        with sim.fork() as waiting, replayed(sim, agent, tmp_path) as resumed:
            for run, answer in ((waiting, "no"), (resumed, "perhaps"), (sim, "yes")):
                run.run(answer)
                assert (run.status, script.last_heard) == ("idle", f"tea: {answer}")
        ran.clear()
        with sim.fork() as fork, replayed(sim, agent, tmp_path) as replay:
            for run in (fork, replay):
                assert run.diff(sim).empty
                run.run("Bye.")
                assert script.heard[-1] == ["Go.", "tea: yes", "Bye."]
        assert ran == []


def test_two_interrupts_at_once_are_answered_in_turn(tmp_path):
    script = Script([call("confirm", what="tea"), call("confirm", what="jam")], "Done.")
    with Simulator(agent := kit.agent(script, [asking([])], checkpointer=InMemorySaver())) as sim:
        sim.run("Go.")
        assert errors(sim)[-1].endswith("It asks: tea?")
        sim.run("yes")
        assert errors(sim)[-1].endswith("It asks: jam?")
        sim.run("no")
        assert script.heard[-1] == ["Go.", "tea: yes", "jam: no"]
        with sim.fork() as fork, replayed(sim, agent, tmp_path) as replay:
            assert (fork.diff(sim).empty, replay.diff(sim).empty, len(script.heard)) == (
                True,
                True,
                2,
            )


class Essay(TypedDict):
    topic: str
    draft: str
    notes: Annotated[list, operator.add]


def test_a_graph_with_no_messages(tmp_path):
    model = kit.Scripted(script=Script("Tea is good."))

    def plan(state):
        return {"notes": ["planned"]}

    def write(state):
        return {"draft": model.invoke(state["topic"]).text, "notes": ["written"]}

    graph = StateGraph(Essay).add_sequence([plan, write]).add_edge(START, "plan").compile()
    with Simulator(agent := adapt(graph, state={"topic": "tea"})) as sim:
        assert sim.state == {"topic": "tea"}
        sim.step()
        assert sim.state == {"topic": "tea", "notes": ["planned"]}
        sim.run()
        done = {"topic": "tea", "draft": "Tea is good.", "notes": ["planned", "written"]}
        with sim.fork() as fork, sim.fork(at=1) as early, replayed(sim, agent, tmp_path) as replay:
            assert sim.state == sim.result == fork.state == replay.state == done
            assert (early.state["notes"], list(early.updates.node)) == (["planned"], ["plan"])
            for run in (sim, fork, replay, load(tmp_path / "run.jsonl")):
                assert list(run.updates.node) == ["plan", "write"]
                assert run.updates["update"][1] == {"draft": "Tea is good.", "notes": ["written"]}
        assert "Δ update" in sim.styled.to_html()


def test_a_breakpoint_with_no_checkpointer_is_reported_with_the_state_so_far():
    graph = StateGraph(TypedDict("Count", {"count": int}))
    graph.add_sequence([(name, lambda state: {"count": state["count"] + 1}) for name in "ab"])
    graph.add_edge(START, "a")
    with Simulator(adapt(graph.compile(interrupt_before=["b"]), state={"count": 0})) as sim:
        sim.run()
        assert sim.state == {"count": 1}
        assert "no checkpointer" in errors(sim)[-1]


@pytest.mark.parametrize("handler", [True, "Try later.", lambda error: f"Sorry: {error}"])
def test_a_tools_error_handler_words_a_mocks_failure_as_it_does_the_tools(handler):
    def pay() -> str:
        """Pay."""
        raise ToolException("declined")

    tool = StructuredTool.from_function(pay, handle_tool_error=handler)
    with Simulator(kit.agent(Script(call("pay"), "Done."), [tool])) as sim:
        sim.mocks["pay"] = pay
        sim.run("Pay.")
        assert sim.state["messages"][2]["content"] == tool.invoke({})
