from unittest.mock import Mock

import pytest

pytest.importorskip("livekit.agents")

from livekit.agents import Agent, AgentTask, RunContext, StopResponse, function_tool, llm

from agentsim import MockError, Simulator, UsageError, adapt, call, load, mock_tools
from tests.adapters.kit import Script
from tests.adapters.kits import livekit as kit
from tests.adapters.shop import errors, outlast, outputs, results, unreachable


class Shop(Agent):
    def __init__(self):
        super().__init__(instructions="Sell.")
        self.cart = []

    @function_tool(name="add_item")
    async def add(self, context: RunContext[str], item: str):
        """Add to the cart."""
        self.cart.append(item)
        return f"{context.userdata} has {self.cart}"

    @function_tool
    async def pay(self, context: RunContext[str]):
        """Go to the till."""
        context.session.update_agent(Till())

    @function_tool
    async def ask_name(self):
        """Learn the customer's name."""
        return f"The name is {await AskName(chat_ctx=self.chat_ctx, instructions='Ask.')}."

    @function_tool
    async def hush(self):
        """Say nothing."""
        raise StopResponse


class Outlet(Shop):
    pass


class Till(Agent):
    def __init__(self):
        super().__init__(instructions="Take the money.")

    @function_tool
    async def charge(self):
        """Charge the card."""
        raise AssertionError("The real tool ran.")


class AskName(AgentTask[str]):
    async def on_enter(self):
        self.session.generate_reply()

    @function_tool
    async def note_name(self, name: str):
        """Note the name."""
        self.complete(name)


def in_order(*replies):
    """A model that plays these whatever the history, which a handoff starts anew."""
    upcoming = iter(replies)
    return kit.Scripted(Script(*[lambda: next(upcoming)] * 10))


def test_method_tools_change_only_the_simulators_copy():
    agent, model = Outlet(), kit.Scripted(Script(call("add_item", item="cup"), "Added."))
    for _ in range(2):
        with Simulator(adapt(agent, llm=model, userdata="Ada")) as sim:
            sim.run("A cup.")
            assert results(sim) == [("Ada has ['cup']", "real")]
    assert (agent.cart, agent.chat_ctx.items) == ([], [])


def test_a_mock_on_a_base_class_applies():
    model = kit.Scripted(Script(call("add_item", item="cup"), "Added."))
    with Simulator(adapt(Outlet(), llm=model)) as sim, mock_tools(Shop, {Shop.add: "sold out"}):
        sim.run("A cup.")
        assert results(sim) == [("sold out", "mock")]


def test_a_handoff_to_an_agent_that_a_tool_makes():
    model = in_order(call("pay"), call("charge"), "Paid.")
    with Simulator(adapt(Shop(), llm=model)) as sim:
        with mock_tools(Till, {"chrage": 1}), pytest.raises(MockError, match="charge"):
            sim.run("Pay.")
        sim.run()
        with sim.fork() as fork, mock_tools(Till, {"charge": "done"}):
            fork.run("Go on.")
            assert (outputs(fork)[-1].agent, results(fork)[-1]) == ("till", ("done", "mock"))


def test_an_agent_task_lasts_over_turns():
    model = in_order(call("ask_name"), "Your name?", call("note_name", name="Ada"), "Hello, Ada.")
    with Simulator(adapt(Shop(), llm=model)) as sim:
        sim.run("Hi.")
        assert (sim.status, sim.events[-1].agent) == ("idle", "ask_name")
        with sim.fork() as fork:
            fork.run("Ada.")
            assert (fork.events[-1].agent, fork.events[-1].text) == ("shop", "Hello, Ada.")
            assert "The name is Ada." in model.script.heard[-1]
            with fork.fork() as later:
                assert later.diff(fork).empty


def test_a_greeting_comes_before_the_answer():
    class Greeter(Agent):
        async def on_enter(self):
            await self.session.generate_reply(instructions="Greet.")

    with Simulator(Greeter(instructions="", llm=in_order("Welcome.", "Yes."))) as sim:
        sim.run("Are you open?")
        assert [event.text for event in sim.events] == ["Are you open?", "Welcome.", "Yes."]


def test_stop_response_is_no_failure():
    with Simulator(adapt(Shop(), llm=in_order(call("hush")))) as sim:
        sim.run("Quiet.")
        with sim.fork() as fork:
            assert (outputs(sim)[0].is_error, sim.status, fork.status) == (False, "idle", "idle")


def test_a_pause_uses_up_no_timeout():
    model = in_order(call("add_item", item="cup"), "Added.")
    with Simulator(adapt(Shop(), llm=model, userdata="Ada")) as sim:
        sim.say("A cup.")
        while sim.pending:
            outlast(600)
            sim.step()
        assert [event.text for event in sim.events] == ["A cup.", None, None, "Added."]


def test_a_provider_tool_is_listed_and_refused():
    agent = Agent(instructions="", llm=in_order(), tools=[llm.ProviderTool(id="web_search")])
    with Simulator(agent) as sim:
        assert unreachable(sim) == ["web_search"]
    with pytest.raises(MockError, match="web_search"):
        Simulator(agent, allow_real=False)


def test_an_agent_needs_a_text_llm():
    with pytest.raises(UsageError, match=r"adapt\(agent, llm=...\)"):
        Simulator(Shop())


def test_tools_made_in_the_constructor_get_the_copy():
    class Counter(Agent):
        def __init__(self):
            async def closure():
                return self.note("closure")

            model = in_order([call("closure"), call("method")], "Done.")
            tools = [function_tool(closure), function_tool(self.method)]
            super().__init__(instructions="", llm=model, tools=tools)
            self.notes = []

        async def method(self):
            return self.note("method")

        def note(self, text):
            self.notes.append(text)
            return self.session.userdata

    agent = Counter()
    with Simulator(adapt(agent, userdata="Ada")) as sim:
        sim.run("Go.")
        assert (results(sim), agent.notes) == ([("Ada", "real")] * 2, [])


def test_allow_real_off_keeps_a_replay_from_running_a_handoff_again(tmp_path):
    agent = adapt(Shop(), llm=in_order(call("pay")))
    with Simulator(agent) as sim:
        sim.run("Pay.")
        sim.save(path := tmp_path / "run.jsonl")
    with Simulator.replay(load(path), agent=agent, allow_real=False) as replay:
        replay.run()
        assert errors(replay) == ["pay has to run again to change agents, but allow_real is off."]


def test_the_given_llm_stands_in_for_a_realtime_model_and_speech_models_are_left_out():
    realtime, speech = Mock(spec=llm.RealtimeModel), Mock()
    agent = Agent(instructions="Help.", llm=realtime, stt=speech, tts=speech, vad=speech)
    with Simulator(adapt(agent, llm=kit.Scripted(Script("Hello.")))) as sim:
        sim.run("Hi.")
        assert (sim.result, errors(sim), speech.mock_calls) == ("Hello.", [], [])
    assert (agent.llm, agent.stt) == (realtime, speech)
