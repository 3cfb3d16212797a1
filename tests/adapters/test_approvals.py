"""A framework's approval is a pending call."""

import importlib

import pytest

from agentsim import Simulator, StateError, UsageError, call, trials
from agentsim.simulator.commands import Back
from tests.adapters.kit import KITS, Script
from tests.adapters.shop import FIND, errors, outputs, replayed, results

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
OTHER = call("find_order", order_id="B2")


def pydantic_ai(kit, script, guarded, free):
    from pydantic_ai import DeferredToolRequests

    tools = [kit.tool(guarded, requires_approval=True), free]
    return kit.agent(script, tools, output_type=[str, DeferredToolRequests])


def openai_agents(kit, script, guarded, free):
    return kit.agent(script, [kit.tool(guarded, needs_approval=True), free])


def adk(kit, script, guarded, free):
    return kit.agent(script, [kit.tool(guarded, require_confirmation=True), free])


def langchain(kit, script, guarded, free, **options):
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    middleware = HumanInTheLoopMiddleware({guarded.__name__: True}, **options)
    return kit.agent(script, [guarded, free], middleware=[middleware])


def langchain_per_call(*given):
    return langchain(*given, interrupt_mode="per_call")


@pytest.fixture(params=[pydantic_ai, openai_agents, adk, langchain, langchain_per_call])
def guarded(request, shop):
    """Makes an agent whose `find_order` needs approval."""
    name = request.param.__name__.removesuffix("_per_call")
    pytest.importorskip(KITS[name])
    kit = importlib.import_module(f"tests.adapters.kits.{name}")
    return lambda script: request.param(kit, script, shop.find_order, shop.count_stock)


def test_approve(guarded, shop):
    with Simulator(guarded(Script(FIND, "Found.", "Bye."))) as sim:
        sim.run("Go.")
        (pending,) = sim.pending
        assert (pending.step, pending.arguments, pending.needs_approval) == (
            2,
            FIND.arguments,
            True,
        )
        assert (sim.status, "approve()" in sim.reason, shop.ran) == ("paused", True, [])
        with pytest.raises(StateError, match="approve"):
            sim.answer("by hand")
        sim.approve()
        assert [(c.step, c.needs_approval) for c in sim.pending] == [(2, False)]
        with pytest.raises(StateError, match="needs no approval"):
            sim.approve()
        sim.run()
        assert (results(sim), errors(sim)) == ([({"status": "pending"}, "real")], [])
        assert list(sim.timeline.kind[1:4]) == ["function_call", "approval", "function_call_output"]
        sim.run("Thanks.")
        assert sim.events[-1].text == "Bye."


def test_reject(guarded, shop, request):
    script = Script(FIND, "Then not.")
    with Simulator(guarded(script)) as sim:
        sim.mocks["find_order"] = "A mock is no approval."
        sim.run("Go.")
        sim.reject("Not today.")
        sim.run()
        assert (sim.status, shop.ran, len(outputs(sim))) == ("idle", [], 1)
    assert ("rejected" if "adk" in request.node.name else "Not today.") in script.last_heard


def test_several_at_once_and_going_back(guarded, shop, tmp_path):
    script = Script([FIND, call("count_stock", item="tea"), OTHER], "Done.")
    with Simulator(agent := guarded(script)) as sim:
        sim.run("Go.")
        assert [c.step for c in sim.pending if c.needs_approval] == [2, 4]
        sim.reject(call=4)
        sim.approve()
        sim.run()
        assert (sim.status, "A17" in shop.ran, "B2" in shop.ran) == ("idle", True, False)
        assert sorted(event.step for event in outputs(sim)) == [2, 3, 4]
        shop.ran.clear()
        for run in (sim.fork(), replayed(sim, agent, tmp_path), replayed(sim, None, tmp_path)):
            with run:
                assert run.diff(sim).empty
        assert (shop.ran, len(script.heard)) == ([], 2)
        with sim.fork(at=4) as fork:
            fork.run()
            assert [c.step for c in fork.pending if c.needs_approval] == [4]
            fork.approve()
            fork.run()
            assert "B2" in shop.ran


def test_back_undoes_an_approval_and_an_edit_keeps_it(guarded, shop):
    with Simulator(guarded(Script(FIND, "Found."))) as sim:
        sim.run("Go.")
        sim.approve()
        sim._send(Back())
        assert sim.pending[0].needs_approval
        sim.approve()
        sim.edit({"order_id": "B2"})
        sim.run()
        assert (sim.status, shop.ran) == ("idle", ["B2"])


def asks_in_pydantic_ai(kit, script, ran):
    from pydantic_ai import ApprovalRequired, DeferredToolRequests, RunContext

    def pay(context: RunContext) -> str:
        if not context.tool_call_approved:
            raise ApprovalRequired
        return ran.append("paid") or "paid"

    return kit.agent(script, [pay], output_type=[str, DeferredToolRequests])


def asks_in_adk(kit, script, ran):
    def pay(tool_context) -> str:
        if not tool_context.tool_confirmation:
            tool_context.request_confirmation(hint="Sure?")
            return "waiting"
        return ran.append("paid") or "paid"

    return kit.agent(script, [pay])


@pytest.mark.parametrize("make", [asks_in_pydantic_ai, asks_in_adk])
def test_a_tool_whose_own_code_asks(make, tmp_path):
    pytest.importorskip(KITS[name := make.__name__.removeprefix("asks_in_")])
    kit, ran = importlib.import_module(f"tests.adapters.kits.{name}"), []
    with Simulator(agent := make(kit, Script(call("pay"), "Paid."), ran)) as sim:
        sim.run("Go.")
        sim.approve()
        sim.run()
        with sim.fork() as fork, replayed(sim, agent, tmp_path) as replay:
            assert [run.result for run in (sim, fork, replay)] == ["Paid."] * 3
    assert ran == ["paid"]


def test_trials_take_their_approvals_from_approve_or_from_their_parent(guarded, shop):
    def tried(start, *message, **options):
        shop.ran.clear()
        table = trials(start, *message, n=2, allow_real=True, progress=False, **options)
        return set(table.outcome), len(shop.ran)

    agent = guarded(Script(FIND, "Done."))
    assert tried(agent, "Go.") == ({"unanswered"}, 0)
    assert tried(agent, "Go.", approve=True) == ({"passed"}, 2)
    assert tried(agent, "Go.", approve=False) == ({"passed"}, 0)
    assert tried(agent, "Go.", approve=lambda call: call.arguments == FIND.arguments)[1] == 2
    with pytest.raises(UsageError, match="approve= must return True or False"):
        tried(agent, "Go.", approve=lambda call: "yes")
    for decide, ran in ((Simulator.approve, 2), (Simulator.reject, 0)):
        with Simulator(agent) as sim:
            sim.run("Go.")
            decide(sim)
            sim.run()
            with sim.fork(at=1) as fork, fork.fork() as further:
                assert tried(further) == ({"passed"}, ran)
            assert tried(sim.rewind(at=1)) == ({"passed"}, ran)
