"""The same tests for our own agent and each framework. The manual's table is checked against it."""

import asyncio
import gc
import threading

import pytest

from agentsim import MockError, Simulator, ToolCall, adapt, call, mock_tools
from agentsim.runtime.loop import loop_thread
from tests.adapters.kit import Script
from tests.adapters.shop import FIND, errors, outputs, replayed, results, unreachable
from tests.kit import threads_left


def lenient(kit, agent):
    return adapt(agent, **kit.LENIENT)


def test_pause_before_a_tool(kit, shop):
    script = Script(FIND, "It is pending.")
    with Simulator(kit.agent(script, shop.tools)) as sim:
        sim.say("Where is A17?")
        (first,) = sim.pending
        assert (first.kind, first.agent, script.heard) == ("model", "support", [])
        assert first.chat.messages[-1] == {"role": "user", "content": "Where is A17?"}
        specs = {spec.name: spec for spec in first.chat.tools}
        assert "order_id" in specs["find_order"].parameters["properties"]
        sim.step()
        (pending,) = sim.pending
        assert (pending.tool, pending.arguments) == ("find_order", {"order_id": "A17"})
        assert shop.ran == []
        sim.step()
        assert shop.ran == ["A17"]
        assert [m["role"] for m in sim.pending[0].chat.messages[-2:]] == ["assistant", "tool"]
        sim.step()
        assert sim.status == "idle"
        assert results(sim) == [({"status": "pending"}, "real")]
        assert sim.events[-1].text == "It is pending."
        assert sim.timeline["input_tokens"].sum() == 22
        assert sim.timeline["output_tokens"].sum() == 14


@pytest.mark.parametrize("level", ["instance", "name", "class", "cell", "simulator"])
def test_mocks(kit, shop, level):
    script, tool = Script(FIND, "Done."), kit.tool(shop.find_order)
    agent = kit.agent(script, [tool])
    with Simulator(agent) as sim:
        mocks = {tool: lambda order_id: f"{order_id} has shipped"}
        sim.run("Where is A17?", until=tool)
        if level == "simulator":
            sim.mocks.update(mocks)
            sim.run()
        elif level == "cell":
            sim.cell("shipped", mocks=mocks).run()
        else:
            with mock_tools(
                {"instance": agent, "name": "support", "class": type(agent)}[level], mocks
            ):
                sim.run()
        assert results(sim) == [("A17 has shipped", "mock")]
        assert outputs(sim)[0].mock_scope == (
            level if level in ("cell", "simulator") else "context"
        )
    assert "A17 has shipped" in script.last_heard
    assert shop.ran == []


def test_a_mistyped_mock(kit, shop):
    script = Script(FIND, "Done.")
    with Simulator(kit.agent(script, shop.tools)) as sim:
        with mock_tools("support", {"find_ordr": 1}), pytest.raises(MockError, match="find_order"):
            sim.run("Where is A17?")
        assert (script.heard, shop.ran) == ([], [])


def test_allow_real_off(kit, shop):
    with Simulator(kit.agent(Script(FIND, "Done."), shop.tools), allow_real=False) as sim:
        sim.run("Where is A17?")
        assert ([call.tool for call in sim.pending], shop.ran) == (["find_order"], [])


def test_a_late_hosted_tool(kit):
    script = Script("Found on the web.")
    with Simulator(kit.late_hosted(script), allow_real=False) as sim:
        assert unreachable(sim) == []
        with pytest.raises(MockError, match=kit.HOSTED):
            sim.run("Search.")
        assert (unreachable(sim), script.heard) == ([kit.HOSTED], [])
        sim.allow_real = True
        sim.run()
        assert sim.events[-1].text == "Found on the web."


def test_answers_by_hand(kit, shop):
    script = Script("unused", "It is lost.")
    with Simulator(kit.agent(script, shop.tools)) as sim:
        sim.say("Where is A17?")
        sim.answer(FIND)
        sim.edit({"order_id": "B2"})
        sim.step()
        sim.answer(FIND)
        sim.answer("lost at sea")
        assert "lost at sea" in sim.pending[0].chat.messages[-1]["content"]
        sim.answer("Sorry.")
        assert (sim.status, shop.ran, script.heard) == ("idle", ["B2"], [])


def test_a_sync_tool(kit, shop):
    with Simulator(kit.agent(Script(call("count_stock", item="cup"), "3."), shop.tools)) as sim:
        sim.run("How many cups?")
        assert results(sim) == [(3, "real")]
    assert shop.ran != ["agentsim-loop"]


def test_a_parallel_batch(kit, shop):
    both = asyncio.Barrier(2)

    async def meet(side: str) -> str:
        """Ends only if the other call runs at the same time."""
        await both.wait()
        return side

    script = Script([call("meet", side="left"), call("meet", side="right"), FIND], "Done.")
    with Simulator(kit.agent(script, [meet, shop.find_order])) as sim:
        sim.say("Go.")
        sim.step()
        assert [call.tool for call in sim.pending] == ["meet", "meet", "find_order"]
        sim.answer("by hand", "find_order")
        sim.run()
        assert sorted(results(sim)) == [("by hand", "manual"), ("left", "real"), ("right", "real")]
    assert all(word in " ".join(script.heard[-1]) for word in ("left", "right", "by hand"))


@pytest.mark.parametrize("mocked", [False, True])
def test_a_tool_that_raises(kit, shop, mocked):
    script = Script(call("refund", order_id="A17"), "Sorry.")
    with Simulator(kit.agent(script, shop.tools)) as sim:
        if mocked:
            sim.mocks["refund"] = ValueError("the bank is closed")
        sim.run("Refund A17.")
        (output,) = outputs(sim)
        assert (output.is_error, output.output) == (True, "ValueError: the bank is closed")
        assert (sim.status, sim.events[-1].text) == ("idle", "Sorry.")
        assert "error" in script.last_heard.lower()
        with sim.fork(sim.events[-1].step) as fork:
            fork.run()
        assert script.heard[-1] == script.heard[-2]


def test_a_model_that_raises(kit, shop):
    attempts = []

    def flaky():
        attempts.append(1)
        if len(attempts) < 3:
            raise ConnectionError("no route")
        return "Hello."

    with Simulator(kit.agent(Script(flaky))) as sim:
        sim.run("Hi.")
        assert sim.status == "failed"
        sim.run("Hi again.")
        assert sim.status == "failed"
        sim.step()
        assert (sim.status, sim.events[-1].text) == ("idle", "Hello.")


def test_warn_and_abort(kit, shop):
    script = Script(*[FIND] * 7, "Let me try again.")
    with Simulator(lenient(kit, kit.agent(script, shop.tools))) as sim:
        sim.run("Where is A17?")
        levels = [e.repeat_level for e in sim.events if e.repeat_rule == "consecutive"]
        assert (sim.status, levels) == ("aborted", ["warn"] * 4 + ["abort"])
        assert (len(shop.ran), len(script.heard)) == (2, 7)
        assert "repeating yourself" in script.last_heard
        sim.run("Stop that.")
        assert (sim.status, sim.events[-1].text) == ("idle", "Let me try again.")


def test_an_unknown_tool(kit, shop):
    script = Script(*[call("teleport")] * 7, "unused")
    with Simulator(lenient(kit, kit.agent(script, shop.tools))) as sim:
        sim.run("Go.")
        assert (sim.status, len(script.heard), len(outputs(sim))) == ("aborted", 7, 7)
        assert outputs(sim)[0].is_error
        assert "teleport" in outputs(sim)[0].output
        with sim.fork() as fork:
            assert (fork.status, len(outputs(fork))) == ("aborted", 7)


def test_invalid_arguments(kit, shop):
    with Simulator(kit.agent(Script(call("find_order", id=1), "Sorry."), shop.tools)) as sim:
        sim.run("Where is A17?")
        assert ([output.is_error for output in outputs(sim)], shop.ran) == ([True], [])
        assert sim.status == "idle"


def test_calls_without_ids(kit, shop):
    batch = [ToolCall("find_order", {"order_id": order}, "") for order in ("A", "B")]
    with Simulator(kit.agent(Script(batch, "Done."), shop.tools)) as sim:
        sim.run("Go.")
        assert (sim.status, sorted(shop.ran)) == ("idle", ["A", "B"])
        assert len({output.call_id for output in outputs(sim)}) == 2


def test_a_second_turn(kit, shop):
    script = Script(FIND, "It is pending.", "You are welcome.")
    with Simulator(kit.agent(script, shop.tools)) as sim:
        sim.run("Where is A17?")
        sim.run("Thanks.")
        assert (sim.events[-1].turn, sim.events[-1].text) == (2, "You are welcome.")
    asked, found, thanked = script.heard[-1]
    assert (asked, "pending" in found, thanked) == ("Where is A17?", True, "Thanks.")


def test_a_fork(kit, shop):
    script = Script(FIND, "Pending.", call("count_stock", item="cup"), "Counted.")
    with Simulator(kit.agent(script, shop.tools)) as sim:
        sim.run("Where is A17?")
        sim.run("How many cups?")
        before = (len(script.heard), len(shop.ran))
        with sim.fork(before="count_stock") as fork:
            assert [call.tool for call in fork.pending] == ["count_stock"]
            assert (len(script.heard), len(shop.ran)) == before
            fork.mocks["count_stock"] = 99
            fork.run()
            assert results(fork) == [({"status": "pending"}, "replay"), (99, "mock")]
        assert script.heard[-1][:-1] == script.heard[-2][:-1]
        assert "99" in script.last_heard


def test_save_and_replay(kit, shop, tmp_path):
    script = Script(FIND, call("refund", order_id="A17"), "Sorry.", "Bye.")
    agent = kit.agent(script, shop.tools)
    with Simulator(agent) as sim:
        sim.run("Refund A17.")
        sim.run("Bye.")
    with replayed(sim, agent, tmp_path) as replay:
        assert (replay.status, replay.divergences) == ("idle", [])
        assert replay.diff(sim).empty
    assert (len(script.heard), shop.ran) == (4, ["A17"])


def test_a_sub_agent(kit, shop):
    inner = Script(FIND, "A17 is pending.")
    outer = Script(call("orders", **{kit.REQUEST: "Find A17."}), "Pending.")
    orders = kit.agent(inner, [shop.find_order], "orders")
    agent = kit.agent(outer, [kit.as_tool(orders)])
    with Simulator(agent) as sim:
        sim.run("Where is A17?", until="find_order")
        (pending,) = sim.pending
        assert (pending.agent, pending.depth, shop.ran) == ("orders", 1, [])
        with mock_tools(
            kit.in_a_block(orders) if hasattr(kit, "in_a_block") else orders, {"find_order": "lost"}
        ):
            sim.run()
        assert results(sim) == [("lost", "mock"), ("A17 is pending.", "real")]
        with sim.fork() as whole, sim.fork(before="find_order") as inside:
            assert whole.diff(sim).empty
            assert (len(inner.heard), len(outer.heard), shop.ran) == (2, 2, [])
            inside.run()
            assert (inside.status, shop.ran) == ("idle", ["A17"])


def test_a_handoff(kit, shop, tmp_path):
    first = Script(kit.handoff_call("billing"))
    replies = iter([FIND, "Refunded.", "Bye."])
    second = Script(*[lambda: next(replies)] * 4)
    agent = kit.handing_over(first, kit.agent(second, [shop.find_order], "billing"))
    with Simulator(agent) as sim:
        sim.mocks["find_order"] = "paid"
        sim.run("Refund A17.")
        assert [e.to_agent for e in sim.events if e.kind == "agent_handoff"] == ["billing"]
        assert (outputs(sim)[-1].agent, results(sim)[-1]) == ("billing", ("paid", "mock"))
        with replayed(sim, agent, tmp_path) as replay:
            assert replay.diff(sim).empty
        with sim.fork() as fork:
            fork.run("Bye.")
            assert (fork.events[-1].agent, fork.events[-1].text) == ("billing", "Bye.")
        assert second.heard[-1][:-1] == second.heard[-2]
    assert (len(first.heard), shop.ran) == (1, [])


def test_the_cap(kit, shop):
    script = Script(*[call("find_order", order_id=str(n)) for n in range(2)], "Enough.", "More.")
    with Simulator(adapt(kit.agent(script, shop.tools), **kit.capped(2))) as sim:
        sim.run("Go.")
        (error,) = errors(sim)
        assert ("cap ends the turn" in error, sim.status) == (True, "idle")
        assert shop.ran == ["0", "1"]
        sim.run("Go on.")
        assert (sim.status, len(script.heard[-1])) == ("idle", 4)


def test_stop_a_running_tool(kit):
    entered, attempts = threading.Event(), []

    async def wait() -> str:
        """Hangs the first time."""
        attempts.append(1)
        entered.set()
        return "done" if len(attempts) > 1 else await asyncio.Event().wait()

    with Simulator(kit.agent(Script(call("wait"), "Done."), [wait])) as sim:
        sim.run("Go.", until="wait")
        sim.step(timeout=0)
        assert entered.wait(30)
        sim.stop()
        assert [call.tool for call in sim.pending] == ["wait"]
        sim.run()
        assert (sim.status, results(sim)) == ("idle", [("done", "real")])


def test_a_sync_tool_that_is_stopped_does_not_run_twice(kit):
    entered, may_end, payments = threading.Event(), threading.Event(), []

    def pay() -> str:
        """Pays."""
        payments.append(1)
        entered.set()
        assert may_end.wait(30)
        return "paid"

    with Simulator(kit.agent(Script(call("pay"), "Done."), [pay])) as sim:
        sim.run("Go.", until="pay")
        sim.step(timeout=0)
        assert entered.wait(30)
        sim.stop()
        may_end.set()
        sim.run()
        assert (sim.status, results(sim)) == ("idle", [("paid", "real")])
    # LiveKit takes only async tools, so its kit wraps this one, and the wrapper is cancelled.
    assert len(payments) == (2 if kit.__name__.endswith("livekit") else 1)


async def live_tasks():
    for _ in range(20):  # Cancelled tasks end within a few rounds of the loop.
        await asyncio.sleep(0)
    return asyncio.all_tasks() - {asyncio.current_task()}


@pytest.mark.parametrize("paused_at", ["model", "tool"])
def test_close_while_paused(kit, shop, caplog, paused_at):
    before = loop_thread().block(live_tasks())
    script = Script([FIND, call("count_stock", item="cup")], "Done.")
    sim = Simulator(kit.agent(script, shop.tools))
    sim.run("Go.", until=lambda call: call.kind == paused_at)
    heard = len(script.heard)
    sim.close()
    gc.collect(1)
    assert loop_thread().block(live_tasks()) <= before
    assert threads_left({t for t in threading.enumerate() if t.name != "agentsim-call"}) == []
    assert (sim.status, shop.ran, len(script.heard)) == ("closed", [], heard)
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


def test_the_agent_works_as_before(kit, shop):
    script = Script(FIND, "Done.")
    agent = kit.agent(script, shop.tools)
    attributes = dict(vars(agent))
    with Simulator(agent) as sim:
        sim.mocks["find_order"] = "mocked"
        sim.run("Where is A17?")
        sim.run("Again.", max_steps=0)
        assert all(vars(agent)[name] is value for name, value in attributes.items())
        assert kit.bare(agent, "Hello.") == "Done."
        assert (shop.ran, script.heard[-1][0], len(outputs(sim))) == (["A17"], "Hello.", 1)


def test_an_abort_in_a_sub_agent(kit, shop, caplog):
    outer = Script(call("orders", **{kit.REQUEST: "Go."}), "Let me try again.")
    orders = kit.agent(Script(*[FIND] * 8), [shop.find_order], "orders")
    with Simulator(kit.agent(outer, [kit.as_tool(orders)])) as sim:
        sim.run("Go.")
        assert (sim.status, len(outer.heard), len(shop.ran)) == ("aborted", 1, 2)
        before = loop_thread().block(live_tasks())
        sim.fork(before="find_order").close()
        assert loop_thread().block(live_tasks()) <= before
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


def test_the_nested_runner(kit, shop):
    async def in_a_notebook():
        agent = kit.agent(Script(FIND, call("count_stock", item="cup"), "Done."), shop.tools)
        async with Simulator(agent, runner="nested") as sim:
            await sim.arun("Go.")
            return results(sim)

    assert asyncio.run(in_a_notebook()) == [({"status": "pending"}, "real"), (3, "real")]
