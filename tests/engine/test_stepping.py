import asyncio
import contextvars
import json
import threading

import numpy
import pytest

import agentsim.errors
from agentsim import (
    Agent,
    AgentSimError,
    HumanModel,
    Reply,
    ScriptedModel,
    Simulator,
    StateError,
    ToolCall,
    Toolset,
    Usage,
    UsageError,
    call,
    tool,
)
from tests.kit import WAIT, Latch, counted, kinds, outputs, scripted, sources, values, wait_until


def test_each_step_releases_one_call(either_runner):
    lookup, runs = counted()
    sim = either_runner(scripted(call("lookup", q=1), "done", tools=[lookup]))
    assert (sim.status, sim.pending) == ("idle", [])
    sim.say("hi")
    assert [(c.step, c.kind, c.agent, c.tool) for c in sim.pending] == [(1, "model", "agent", None)]
    sim.step()
    assert [(c.step, c.kind, c.tool, c.arguments) for c in sim.pending] == [
        (2, "tool", "lookup", {"q": 1})
    ]
    assert (sim.status, runs) == ("paused", [])
    sim.step()
    assert runs == [{"q": 1}]
    sim.step()
    assert sim.status == "idle"
    assert kinds(sim) == ["message", "function_call", "function_call_output", "message"]
    assert [event.step for event in sim.events] == [1, 2, 2, 3]


def test_the_awaitable_and_blocking_forms_work_inside_a_running_loop():
    async def main():
        async with Simulator(scripted(call("lookup"), "a", "b", tools=[counted()[0]])) as sim:
            sim.say("one")
            await sim.astep()
            sim.step()
            await sim.arun()
            await sim.arun("two")
            return sim, sim.status

    sim, status = asyncio.run(main())
    assert (status, sim.status) == ("idle", "closed")
    assert [(e.turn, e.text) for e in sim.events if e.text] == [
        (1, "one"),
        (1, "a"),
        (2, "two"),
        (2, "b"),
    ]


def test_the_model_sees_the_whole_conversation(either_runner):
    chats = []

    def model(chat):
        chats.append(chat)
        return [ToolCall("lookup", {"q": "é"}, "c1"), "first", "second"][chat.position]

    sim = either_runner(Agent(model, tools=[counted(result={"n": 1})[0]], instructions="Be brief."))
    sim.run("one")
    sim.run("two")
    function = {"name": "lookup", "arguments": '{"q": "é"}'}
    assert json.loads(json.dumps(list(chats[2].messages))) == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "one"},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "c1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "c1", "name": "lookup", "content": '{"n": 1}'},
        {"role": "assistant", "content": "first"},
        {"role": "user", "content": "two"},
    ]
    assert [len(chat.messages) for chat in chats] == [2, 4, 6]
    assert chats[1].messages[-1]["role"] == "tool"
    assert [chat.last_output for chat in chats] == [None, {"n": 1}, {"n": 1}]
    assert [spec.name for spec in chats[0].tools] == ["lookup"]


def test_parallel_calls_can_be_stepped_in_any_order(either_runner):
    seen = []

    def model(chat):
        seen[:] = [m["content"] for m in chat.messages if m["role"] == "tool"]
        return "done" if seen else [call("echo", x=x) for x in "abc"]

    def echo(x: str):
        return x

    sim = either_runner(Agent(model, tools=[echo]))
    sim.run("go", until=echo)
    assert [c.arguments["x"] for c in sim.pending] == ["a", "b", "c"]
    sim.step(sim.pending[2])
    sim.step(sim.pending[1].step)
    sim.step("echo")
    sim.step()
    assert (values(sim), seen) == (["c", "b", "a"], ["a", "b", "c"])


def rendezvous(kind):
    if kind == "sync":
        barrier = threading.Barrier(2, timeout=WAIT)

        def meet(who: str):
            barrier.wait()
            return who
    else:
        arrived = {"a": asyncio.Event(), "b": asyncio.Event()}

        async def meet(who: str):
            arrived[who].set()
            await arrived["b" if who == "a" else "a"].wait()
            return who

    return scripted([call("meet", who="a"), call("meet", who="b")], "done", tools=[meet])


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_tools_that_wait_on_each_other_finish_under_run(either_runner, kind):
    sim = either_runner(rendezvous(kind))
    sim.run("go")
    assert (sim.status, sorted(values(sim))) == ("idle", ["a", "b"])


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_tools_that_wait_on_each_other_can_be_stepped_with_a_timeout(either_runner, kind):
    sim = either_runner(rendezvous(kind))
    sim.run("go", until="meet")
    sim.step(timeout=0.01)
    assert sim.status == "running"
    assert [c.arguments for c in sim.running + sim.pending] == [{"who": "a"}, {"who": "b"}]
    sim.step()
    assert (sorted(values(sim)), [c.kind for c in sim.pending]) == (["a", "b"], ["model"])


def test_a_step_with_nothing_pending_waits_for_the_running_call(simulate):
    latch = Latch()
    sim = simulate(scripted(call("slow"), "done", tools=[latch.tool]))
    sim.run("go", until="slow")
    sim.step(timeout=0)
    assert sim.status == "running"
    latch.finish()
    wait_until(sim, lambda: sim.status == "paused")
    assert values(sim) == ["finished"]


@pytest.mark.parametrize("form", ["name", "function", "predicate"])
def test_until_pauses_before_each_match_and_the_next_run_goes_past(either_runner, form):
    lookup, runs = counted()
    until = {"name": "lookup", "function": lookup, "predicate": lambda c: c.kind == "tool"}[form]
    sim = either_runner(scripted(call("lookup", q=1), call("lookup", q=2), "ok", tools=[lookup]))
    sim.run("go", until=until)
    assert (sim.pending[0].arguments, runs) == ({"q": 1}, [])
    sim.run(until=until)
    assert (sim.pending[0].arguments, runs) == ({"q": 2}, [{"q": 1}])
    sim.run(until=until)
    assert sim.status == "idle"


def test_until_error_pauses_after_a_failure(simulate):
    sim = simulate(scripted(call("lookup"), call("nope"), "ok", tools=[counted()[0]]))
    sim.run("go", until="error")
    assert [event.is_error for event in outputs(sim)] == [False, True]
    assert sim.pending[0].kind == "model"


def test_a_mistaken_until_is_an_error_that_loses_nothing(simulate):
    sim = simulate(scripted(call("lookup"), "ok", tools=[counted()[0]]))
    with pytest.raises(UsageError, match="Did you mean 'lookup'"):
        sim.run("go", until="lokup")
    assert sim.events == ()
    with pytest.raises(ZeroDivisionError):
        sim.run("go", until=lambda c: 1 / 0)
    sim.run()
    assert sim.status == "idle"


def test_max_steps_pauses_an_endless_agent(simulate):
    sim = simulate(Agent(lambda chat: call("lookup", n=chat.position), tools=[counted()[0]]))
    sim.run("go", max_steps=5)
    assert (sim.status, sim.pending[0].step) == ("paused", 6)
    assert "max_steps=5" in sim.reason
    sim.run()
    assert sim.pending[0].step == 1006


def test_answers_by_hand(either_runner):
    lookup, runs = counted()
    sim = either_runner(Agent(HumanModel(), tools=[lookup]))
    sim.run("go")
    assert (sim.status, sim.pending[0].chat.messages[-1]["content"]) == ("paused", "go")
    assert "you are the model" in sim.reason
    with pytest.raises(UsageError, match="reply"):
        sim.answer(42)
    sim.answer([call("lookup", q=1), call("lookup", q=2), call("lookup", q=3)])
    sim.answer(None, sim.pending[1])
    sim.answer(KeyError("gone"))
    sim.run()
    sim.answer("done")
    assert (sim.status, runs) == ("idle", [{"q": 3}])
    assert [(e.output, e.is_error, e.source) for e in outputs(sim)] == [
        (None, False, "manual"),
        ("KeyError: 'gone'", True, "manual"),
        ("real", False, "real"),
    ]


def test_without_allow_real_an_unmocked_tool_stays_pending(either_runner):
    (lookup, runs), (other, _) = counted(), counted("other")
    agent = scripted([call("lookup"), call("other")], "done", tools=[lookup, other])
    sim = either_runner(agent, allow_real=False)
    sim.mocks[other] = 1
    sim.run("go")
    sim.step()
    assert ([c.tool for c in sim.pending], runs, sources(sim)) == (["lookup"], [], ["mock"])
    assert "allow_real" in sim.reason
    sim.mocks[lookup] = 2
    sim.run()
    assert (sim.status, sim.reason, runs) == ("idle", None, [])


def test_tools_and_models_run_in_the_context_of_whoever_releases_them(either_runner):
    who = contextvars.ContextVar("who", default="nobody")

    def sync():
        return who.get()

    async def asynchronous():
        before = who.get()
        who.set("the tool")
        return before

    def model(chat):
        return [call("sync"), call("asynchronous"), who.get()][chat.position]

    def as_(name, action, *arguments):
        context = contextvars.Context()
        if name:
            context.run(who.set, name)
        context.run(action, *arguments)

    sim = either_runner(Agent(model, tools=[sync, asynchronous]))
    as_("speaker", sim.say, "go")
    for name in ("a", "b", "c", None, "e"):
        as_(name, sim.step)
    assert (values(sim), sim.events[-1].text) == (["b", "nobody"], "e")


def test_usage_is_on_the_first_row_of_a_reply(simulate):
    both = Reply("Looking.", [call("lookup")], Usage(10, 2))
    only_calls = Reply(calls=[call("lookup", q=1), call("lookup", q=2)], usage=Usage(20, 3))
    sim = simulate(scripted(both, only_calls, "", tools=[counted()[0]]))
    sim.run("go")
    counted_rows = [(e.kind, e.input_tokens, e.output_tokens) for e in sim.events if e.input_tokens]
    assert counted_rows == [("message", 10, 2), ("function_call", 20, 3)]
    assert (sim.events[-1].text, sim.events[-1].input_tokens) == ("", None)


def test_commands_out_of_turn_say_what_to_do(simulate):
    sim = simulate(scripted("a"))
    with pytest.raises(StateError, match=r"say\(text\)"):
        sim.step()
    with pytest.raises(UsageError, match="text"):
        sim.say(None)
    sim.say("one")
    with pytest.raises(StateError, match="in progress"):
        sim.say("two")
    with pytest.raises(StateError, match="not pending"):
        sim.step(7)
    sim.close()
    sim.close()
    for command in (sim.step, sim.run, sim.reset, lambda: sim.say("x"), lambda: sim.answer("x")):
        with pytest.raises(StateError, match="closed"):
            command()
    assert (sim.status, sim.pending, len(sim.timeline)) == ("closed", [], 1)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Agent("gpt-4o"),
        lambda: Agent(print, tools=print),
        lambda: Agent(print, tools=[3]),
        lambda: Agent(print, tools=[Agent(print)]),
        lambda: Agent(print, name="user"),
        lambda: Agent(print, handoffs=["billing"]),
        lambda: ScriptedModel("hello"),
        lambda: ScriptedModel([{"text": "hello"}]),
        lambda: Simulator(print),
        lambda: Simulator(scripted(), runner="uvloop"),
        lambda: Simulator(scripted(), repeats=3),
        lambda: Simulator.replay("run.jsonl"),
    ],
)
def test_mistaken_definitions_are_usage_errors(mistake):
    with pytest.raises(UsageError):
        mistake()


def test_every_public_error_is_ours():
    classes = [c for c in vars(agentsim.errors).values() if isinstance(c, type)]
    errors = [c for c in classes if issubclass(c, Exception) and not issubclass(c, Warning)]
    assert len(errors) > 5
    assert all(issubclass(error, AgentSimError) for error in errors)


def test_until_never_calls_a_tool_as_a_predicate(simulate):
    runs = []

    def renamed(x=None):
        runs.append(x)

    def late(x=None):
        runs.append(x)

    agent = scripted(call("other"), call("late"), "ok", tools=[tool(renamed, name="other")])
    sim = simulate(agent)
    sim.run("go", until=renamed)
    assert (sim.pending[0].tool, runs) == ("other", [])
    agent.tools.append(late)
    sim.run(until=late)
    sim.mocks[late] = "mocked"
    sim.step("agent.late")
    assert (runs, values(sim)) == ([None], [None, "mocked"])
    sim.expect.called("agent.late")


def test_a_mistaken_until_is_an_error_with_a_toolset_too(simulate):
    lookup, runs = counted()

    class Tools(Toolset):
        async def get_tools(self):
            return [lookup]

    sim = simulate(scripted(call("lookup"), "ok", tools=[Tools()]))
    with pytest.raises(UsageError, match="Did you mean 'lookup'"):
        sim.run("go", until="lokup")
    assert runs == []


def test_a_reply_that_could_not_be_saved_is_refused():
    assert type(Usage(numpy.int64(3), 1.0).input_tokens) is int
    for mistake in (
        lambda: Usage(1.5),
        lambda: Usage("x"),
        lambda: ScriptedModel([Reply(data=[1])]),
    ):
        with pytest.raises(UsageError):
            mistake()
