"""Going back in each framework's agent: to the same place, and with nothing done twice unasked."""

import asyncio
import random
from pathlib import Path

import pytest

from agentsim import Reply, Simulator, StateError, ToolCall, adapt, call, load
from agentsim.simulator.commands import Back
from tests.adapters.kit import Script
from tests.adapters.shop import FIND, results

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
# The files in `version_1` were saved before the call for B2.
VERSION_1_REPLIES = (
    [FIND, call("count_stock", item="tea")],
    call("find_order", order_id="B2"),
    "Pending.",
)


class Forecaster(Script):
    def reply(self, position, heard):
        if position:
            return Reply(f"{heard[0]}: {heard[-1]}")
        return Reply(None, [ToolCall("look", {"city": heard[0]}, "id_0")])


def gathering(kit, chance):
    """An agent whose tool gathers two runs of one sub-agent, which start in a random order."""

    async def look(city: str) -> str:
        """Look at the sky."""
        return f"the weather of {city}"

    async def one(city):
        for _ in range(chance.choice([0, 3, 100])):
            await asyncio.sleep(0)
        return await kit.ask(forecaster, city)

    async def both() -> str:
        """Compare two cities."""
        return " | ".join(await asyncio.gather(one("Oslo"), one("Rome")))

    forecaster, both.leads_to = kit.agent(Forecaster(), [look], "forecaster"), [look]
    return kit.agent(Script(call("both"), "Done."), [both])


@pytest.mark.filterwarnings("ignore:.*ran again for real")
def test_gathered_runs_get_their_own_replies(kit):
    chance = random.Random(0)
    for _ in range(5):
        with Simulator(gathering(kit, chance)) as sim:
            sim.run("Compare.")
            right = results(sim)[-1][0]
            assert right.count("Oslo") == right.count("Rome") == 2
            for step in chance.sample(range(3, 9), 5):
                with sim.fork(at=step) as fork:
                    fork.run()
                    assert (results(fork)[-1][0], fork.stale_replies) == (right, [])


@pytest.mark.filterwarnings("ignore:.*ran again for real")
def test_a_run_that_had_not_yet_come_gets_no_other_runs_reply(kit):
    forecaster, order = kit.agent(Forecaster(), name="forecaster"), ["Oslo"]

    async def one(city):
        if city not in order:
            await asyncio.Event().wait()
        for _ in range(200 * order.index(city)):
            await asyncio.sleep(0)
        return await kit.ask(forecaster, city)

    async def both() -> str:
        """Compare two cities."""
        return " | ".join(await asyncio.gather(one("Oslo"), one("Rome")))

    with Simulator(kit.agent(Script(call("both")), [both])) as sim:
        sim.run("Compare.", max_steps=2)
        order.insert(0, "Rome")
        with sim.fork() as fork:
            asked = {call.step: call.chat.messages[-1]["content"] for call in fork.pending}
            assert asked == {3: "Oslo", 4: "Rome"}


def test_a_tool_with_effects_is_not_run_again_unasked(kit):
    writer, refunds = kit.agent(Script("A receipt."), name="writer"), []

    async def refund(order_id: str) -> str:
        """Pay an order back."""
        refunds.append(order_id)
        return await kit.ask(writer, "Write a receipt.")

    with Simulator(kit.agent(Script(call("refund", order_id="A17"), "Done."), [refund])) as sim:
        sim.run("Refund A17.")
        for outside in (2, 4, None):
            sim.fork(at=outside).close()
        sim.allow_real = False
        with pytest.raises(StateError, match=r"'refund' would have to run again.*allow_real"):
            sim.fork(at=3)
        sim.allow_real, sim.mocks["refund"] = True, "mocked"
        with pytest.raises(StateError, match=r"'refund' would have to run again.*mocked"):
            sim.rewind(at=3)
        assert (refunds, sim.status) == (["A17"], "idle")
        del sim.mocks["refund"]
        with pytest.warns(RuntimeWarning, match=r"'refund'.*ran again"):
            sim.rewind(at=3)
        assert refunds == ["A17", "A17"]
        assert [event.tool for event in sim.events if event.ran_again] == ["refund"]
        assert "[ran again] refund" in sim.styled.to_html()


@pytest.mark.parametrize("asked", [call("no_such_tool"), call("find_order", wrong=1)], ids=str)
def test_back_at_every_step(kit, shop, asked):
    agent = adapt(kit.agent(Script(asked, FIND, "Pending."), shop.tools), **kit.LENIENT)
    with Simulator(agent) as sim:
        sim.say("Where is A17?")
        places = []
        while sim.pending:
            places.append(sim.pending)
            sim.step()
        with sim.fork(at=2) as fork:  # If the framework answers that call, it is the model's.
            assert fork.pending == (places[1] if places[1][0].step == 2 else places[0])
        for place in reversed(places):
            sim._send(Back())
            assert sim.pending == place
        assert shop.ran == ["A17"]


def test_a_changed_prompt_makes_replies_stale(kit, shop, tmp_path):
    script = Script(FIND, "Pending.")
    with Simulator(kit.agent(script, shop.tools)) as sim:
        sim.run("Where is A17?")
        sim.save(tmp_path / "run.jsonl")
    recording = load(tmp_path / "run.jsonl")
    with Simulator.replay(recording, agent=kit.agent(script, shop.tools[:1])) as replay:
        replay.run()
        assert (replay.status, replay.stale_replies, len(script.heard)) == ("idle", [1, 3], 2)
        assert [len(run.request(3).tools) for run in (recording, replay)] == [3, 1]


def test_a_version_1_file_resumes(kit, shop):
    script = Script(*VERSION_1_REPLIES)
    recording = load(Path(__file__).with_name("version_1") / f"{kit.__name__.split('.')[-1]}.jsonl")
    with Simulator.replay(recording, agent=kit.agent(script, shop.tools)) as sim:
        sim.run()
        assert (sim.events[-1].text, sim.stale_replies, sim.divergences) == ("Pending.", [], [])
        assert (shop.ran, len(script.heard)) == (["B2"], 1)
        assert (recording.request(4).exact, sim.request(4).exact) == (False, True)


def test_the_result(kit, shop):
    with Simulator(kit.agent(Script(FIND, "Pending."), shop.tools)) as sim:
        sim.run("Where is A17?", until="find_order")
        assert sim.result is None
        sim.run()
        with sim.fork() as fork:
            assert fork.result == sim.result
        assert "Pending." in str(sim.result)


def redacting(kit, script, tools):
    """An agent whose own hook edits the first tool result in place, once there are three."""
    name = kit.__name__.rpartition(".")[2]
    if name == "pydantic_ai":
        from pydantic_ai import RunContext

        def find_order(context: RunContext, order_id: str) -> str:
            if order_id == "3":
                context.messages[2].parts[0].content = "redacted"
            return "found"

        return kit.agent(script, [find_order])
    if name == "langchain":
        from langchain.agents.middleware import wrap_model_call

        @wrap_model_call
        async def redact(request, handler):
            if len(request.messages) > 6:
                request.messages[2].content = "redacted"
            return await handler(request)

        return kit.agent(script, tools, middleware=[redact])
    if name == "adk":

        def callback(callback_context, llm_request):
            if len(llm_request.contents) > 6:
                llm_request.contents[2].parts[0].function_response.response = {"result": "redacted"}

        return kit.agent(script, tools, before_model_callback=callback)
    from agents import RunConfig

    def keep(data):
        if len(items := data.model_data.input) > 6:
            items[2] = items[2] | {"output": "redacted"}
        return data.model_data

    return adapt(kit.agent(script, tools), run_config=RunConfig(call_model_input_filter=keep))


def test_an_edit_in_the_middle_of_the_history_is_in_the_request(kit, shop):
    script = Script(*[call("find_order", order_id=n) for n in "123"], "Done.")
    with Simulator(redacting(kit, script, shop.tools)) as sim:
        sim.run("Go.")
        assert "redacted" in script.heard[-1][1]
        sent = ["redacted" in str(sim.request(step).messages) for step in (5, 7)]
        assert sent == [False, True]
