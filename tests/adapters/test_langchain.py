import operator
import subprocess
import sys
from contextlib import ExitStack
from typing import Annotated

import pytest

pytest.importorskip("langchain")

from langchain.agents import AgentState
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt

from agentsim import MockError, Simulator, UsageError, adapt, call
from tests.adapters.kit import Script
from tests.adapters.kits import langchain as kit
from tests.adapters.shop import FIND, errors, outlast, outputs, replayed, results, unreachable

COUNT = call("count_stock", item="cup")


def graph_of(script, tools, tool_node=None):
    """The graph of LangGraph's tutorial, whose model node is sync."""
    model = kit.Scripted(script=script).bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("chatbot", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", tool_node or ToolNode(tools))
    graph.add_edge(START, "chatbot").add_edge("tools", "chatbot")
    return graph.add_conditional_edges("chatbot", tools_condition).compile()


def test_a_graph_with_a_sync_node_has_many_paused_forks(shop):
    with ExitStack() as stack:
        sim = stack.enter_context(Simulator(graph_of(Script(FIND, "Done."), shop.tools)))
        sim.run("Go.")
        forks = [stack.enter_context(sim.fork(at=3)) for _ in range(40)]
        forks[-1].run()
        assert (forks[-1].diff(sim).empty, shop.ran) == (True, ["A17"])


def test_a_paused_sync_node_lets_the_process_exit():
    code = (
        "from tests.adapters.test_langchain import *\n"
        "sim = Simulator(graph_of(Script('Hi.'), []))\n"
        "sim.say('Go.')\n"
        "print(sim.status)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=150)
    assert (done.stdout, done.stderr, done.returncode) == ("paused\n", "", 0)


def test_a_tool_node_of_the_users_own(shop):
    count = tool(shop.count_stock)

    def run_tools(state):
        calls = state["messages"][-1].tool_calls
        return {
            "messages": [ToolMessage(count.invoke(c["args"]), tool_call_id=c["id"]) for c in calls]
        }

    with Simulator(graph_of(Script(COUNT, "Done."), [count], run_tools)) as sim:
        sim.mocks[count] = "none"
        sim.run("Go.")
        assert (results(sim), shop.ran) == ([("none", "mock")], [])


def test_tools_that_cannot_be_held_are_listed_and_refused(shop):
    by_hand = graph_of(Script(), [shop.count_stock], lambda state: shop.count_stock("cup"))
    hosted = kit.agent(Script(), [shop.find_order, {"type": "web_search"}])
    for graph, name in ((by_hand, "count_stock"), (hosted, "web_search")):
        with Simulator(graph) as sim:
            assert unreachable(sim) == [name]
            with pytest.raises(MockError, match=name):
                sim.mocks[name] = 0
        with pytest.raises(MockError, match=name):
            Simulator(graph, allow_real=False)


def test_sync_middleware_sees_a_mocked_failure(shop):
    @wrap_tool_call
    def recover(request, handler):
        try:
            return handler(request)
        except OSError as error:
            return ToolMessage(f"Recovered: {error}", tool_call_id=request.tool_call["id"])

    script = Script(COUNT, "Done.")
    with Simulator(kit.agent(script, shop.tools, middleware=[recover])) as sim:
        sim.mocks["count_stock"] = OSError("down")
        sim.run("Go.")
        with sim.fork(at=3) as fork:
            fork.run()
    assert [heard[-1] for heard in script.heard[1:]] == ["Recovered: down"] * 2


def test_a_sync_sub_agent_is_followed(shop):
    stock = kit.agent(Script(COUNT, "Three."), [shop.count_stock], "stock")

    def ask() -> str:
        """Ask about the stock."""
        return stock.invoke({"messages": [("user", "Go.")]})["messages"][-1].content

    with Simulator(kit.agent(Script(call("ask"), "Done."), [ask])) as sim:
        sim.mocks["stock.count_stock"] = 0
        sim.run("Go.")
        assert [(o.depth, o.output) for o in outputs(sim)] == [(1, 0), (0, "Three.")]


def test_state_and_context_survive_a_fork_and_a_file(tmp_path):
    added = []

    class State(AgentState):
        cart: Annotated[list, operator.add]

    def add(item: str, runtime: ToolRuntime[str]) -> Command:
        """Add to the cart."""
        added.append(item)
        done = ToolMessage(f"added for {runtime.context}", tool_call_id=runtime.tool_call_id)
        return Command(update={"cart": [item], "messages": [done]})

    def show(runtime: ToolRuntime[str]) -> list:
        """Show the cart."""
        return runtime.state["cart"]

    script = Script(call("add", item="cup"), "Added.", call("show"), "There.")
    graph = kit.agent(script, [add, show], state_schema=State)
    agent = adapt(graph, state={"cart": ["pen"]}, context="Ada")
    with Simulator(agent) as sim:
        sim.run("Add a cup.")
        with sim.fork() as fork, replayed(sim, agent, tmp_path) as replay:
            for other in (fork, replay):
                other.run("Show it.")
                assert results(other) == [("added for Ada", "replay"), (["pen", "cup"], "real")]
    assert added == ["cup"]


def test_an_interrupt_is_resumed_and_the_checkpointer_is_left_alone():
    def confirm() -> str:
        """Ask the user."""
        return interrupt("Sure?")

    saver, script = InMemorySaver(), Script(call("confirm"), "Done.", "Bye.")
    with Simulator(kit.agent(script, [confirm], checkpointer=saver)) as sim:
        sim.run("Go.")
        assert "resume value" in errors(sim)[0]
        sim.run("yes")
        sim.run("Bye.")
        assert script.heard[-1] == ["Go.", "yes", "Bye."]
        with sim.fork() as fork:
            assert fork.diff(sim).empty
    assert list(saver.list(None)) == []


def test_parallel_nodes_get_their_own_replies_in_a_fork():
    model, got = kit.Scripted(script=Script()), []

    def write(topic):
        got.append((topic, model.invoke(topic).content))

    graph = StateGraph(MessagesState).add_node("write", write)
    graph.add_conditional_edges(START, lambda _: [Send("write", topic) for topic in "abcd"])
    with Simulator(graph.compile()) as sim:
        sim.say("Go.")
        while sim.status != "idle":
            for pending in sim.pending:
                sim.answer(pending.chat.messages[-1]["content"].upper(), pending)
        for _ in range(5):
            sim.fork().close()
    assert sorted(got) == sorted([(topic, topic.upper()) for topic in "abcd"] * 6)


def test_a_streamed_model_call_is_held():
    model = GenericFakeChatModel(messages=iter([AIMessage("Hello there.")]))

    async def talk(state):
        pieces = [piece.content async for piece in model.astream(state["messages"])]
        return {"messages": [AIMessage("".join(pieces))]}

    with Simulator(
        StateGraph(MessagesState).add_node(talk).add_edge(START, "talk").compile()
    ) as sim:
        sim.say("Hi.")
        assert [call.kind for call in sim.pending] == ["model"]
        sim.step()
        assert sim.events[-1].text == "Hello there."


def test_a_graph_must_be_compiled_and_needs_no_schema():
    graph = StateGraph(dict).add_node("a", lambda state: state).add_edge(START, "a")
    with pytest.raises(UsageError, match=r"compile\(\)"):
        Simulator(graph)
    with Simulator(adapt(graph.compile(), state={"n": 1})) as sim:
        sim.run()
        assert (sim.result, sim.state, list(sim.updates["update"])) == ({"n": 1},) * 2 + (
            [{"n": 1}],
        )


def test_a_pause_uses_up_no_timeout():
    async def talk(state):
        return {"messages": [await kit.Scripted(script=Script("Hi.")).ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(talk, timeout=60).add_edge(START, "talk").compile()
    graph.step_timeout = 60
    with Simulator(graph) as sim:
        sim.say("Go.")
        outlast(60)
        sim.run()
        assert (sim.status, sim.events[-1].text) == ("idle", "Hi.")


def test_a_tool_that_a_node_runs_past_the_gate_is_noticed(shop):
    count = tool(shop.count_stock)

    def run_tools(state):
        (asked,) = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(count.func(**asked["args"]), tool_call_id=asked["id"])]}

    with Simulator(graph_of(Script(COUNT, "Done."), [count], run_tools)) as sim:
        sim.run("Go.")
        assert "count_stock without calling a tool" in errors(sim)[0]


@pytest.mark.parametrize("mocked", [False, True])
def test_a_fork_finds_the_messages_that_a_replayed_command_removes(shop, mocked):
    def forget(runtime: ToolRuntime) -> Command:
        """Drop the first call and its output."""
        dropped = [RemoveMessage(message.id) for message in runtime.state["messages"][1:3]]
        done = ToolMessage("Forgotten.", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [*dropped, done]})

    script = Script(FIND, call("forget"), "Done.")
    with Simulator(kit.agent(script, [*shop.tools, forget])) as sim:
        if mocked:
            sim.mocks["find_order"] = "lost"
        sim.run("Go.", until=lambda pending: pending.step == 5)
        with sim.fork() as fork:
            assert fork.diff(sim).empty
            assert fork.pending[0].chat.messages == sim.pending[0].chat.messages
            assert [m["role"] for m in fork.pending[0].chat.messages][-2:] == ["assistant", "tool"]


def test_an_interrupt_with_no_checkpointer_is_reported():
    def confirm() -> str:
        """Ask the user."""
        return interrupt("Sure?")

    with Simulator(kit.agent(Script(call("confirm")), [confirm])) as sim:
        sim.run("Go.")
        assert "no checkpointer" in errors(sim)[-1]


def test_an_edit_to_an_old_calls_arguments_is_in_the_request(shop):
    @wrap_model_call
    async def redact(request, handler):
        if len(request.messages) > 6:
            request.messages[1].tool_calls[0]["args"]["order_id"] = "redacted"
        return await handler(request)

    script = Script(*[call("find_order", order_id=n) for n in "123"], "Done.")
    with Simulator(kit.agent(script, shop.tools, middleware=[redact])) as sim:
        sim.run("Go.")
        assert ["redacted" in str(sim.request(step).messages) for step in (5, 7)] == [False, True]
        assert sim.events[1].arguments == {"order_id": "1"}
