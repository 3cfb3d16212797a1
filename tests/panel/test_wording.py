"""Messages are provoked for real, so a rewording at the source that lets code through fails."""

import re
import threading
from pathlib import Path

import pytest

import agentsim
from agentsim import (
    Agent,
    ScriptedModel,
    SimulatedUser,
    Simulator,
    adapt,
    call,
    from_logs,
    trials,
)
from agentsim.adapters.own import OwnAdapter, OwnConversation
from agentsim.demos import WaitingTool, support_agent
from agentsim.errors import AgentSimError
from agentsim.notebook import transfers
from agentsim.notebook.screen.wording import PHRASES, for_clicks
from agentsim.simulator.controls import core_of
from tests.panel.remote import Refused

CODE = re.compile(r"\w=|\w\(\)|\b(say|adapt|request)\(|allow_|max_|<step |Sandbox|Simulator")
CHAT = b'[{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]'


def pay(amount: int):
    return "paid"


def paying(tool=pay):
    return Agent(ScriptedModel([call("pay", amount=1), "done"]), tools=[tool])


class AsksFirst(OwnAdapter):
    """Only frameworks ask for approvals, and they are slow to import."""

    class Conversation(OwnConversation):
        async def turn(self, text, gate):
            await gate.approvals([call("pay", amount=1)])

    def start(self):
        return self.Conversation(self.agent, {}, {})


def started(connect, agent, steps=0, **options):
    remote = connect(agent, **options)
    remote.ask("say", text="go")
    remote.step(steps)
    return remote


def refusal(remote, name, /, **arguments):
    with pytest.raises(Refused) as caught:
        remote.ask(name, **arguments)
    assert not CODE.search(str(caught.value))
    return str(caught.value)


def reason(remote):
    text = remote.screen["status"]["reason"]
    assert not CODE.search(text)
    return text


def worded(work):
    with pytest.raises(AgentSimError) as caught:
        work()
    text = for_clicks(str(caught.value))
    assert not CODE.search(text)
    return text


def test_a_command_at_the_wrong_time_names_the_button(connect):
    remote = connect(paying())
    assert "Send a message" in refusal(remote, "step", call=1)
    remote.ask("say", text="go")
    assert "Press Run to finish it, or Reset" in refusal(remote, "say", text="more")
    remote.step()
    assert refusal(remote, "step", call=1) == "Step 1 is no longer pending."
    assert refusal(remote, "decide", call=2, approved=True, reason="") == (
        "Step 2 needs no approval. Press Step, or Answer on its card."
    )


def test_an_approval(connect):
    remote = started(connect, AsksFirst(paying()), 1)
    assert "press Approve or Reject" in reason(remote)
    answer = {"call": 1, "text": "1", "is_error": False}
    assert "Press Approve or Reject first" in refusal(remote, "answer_tool", **answer)


def test_a_call_that_nothing_may_answer(connect):
    remote = started(connect, paying(), 2, allow_real=False)
    assert "under Mocks, or press Answer" in reason(remote)
    remote.cell.mocks = from_logs([started(connect, support_agent()).cell])
    remote.step()
    assert "the logs do not have this call, so press Answer" in reason(remote)


def test_an_edit_while_a_call_runs(connect):
    work = WaitingTool()
    model = ScriptedModel([[call("work", job="a"), call("work", job="b")], "done"])
    remote = started(connect, Agent(model, tools=[work]), 1)
    running = remote.start("step", call=2)
    work.wait_for("a")
    assert "press Stop" in refusal(remote, "edit_arguments", call=3, text='{"job": "c"}')
    work.finish()
    remote.finish(running)


def test_a_run_that_reaches_its_cap_and_a_script_of_replies_that_runs_out(connect):
    remote = started(connect, Agent(ScriptedModel([call("pay", amount=1)]), tools=[pay]))
    remote.cell.run(max_steps=1)
    remote.wait_for(lambda screen: "reason" in screen["status"])
    assert reason(remote) == "Paused after 1 calls."
    remote.step(2)
    assert "Press Answer on the model's card" in reason(remote)


def test_a_program_that_has_ended_or_would_write_again(connect, tmp_path):
    def program(message):
        (tmp_path / "note").write_text(message)

    remote = started(connect, adapt(lambda: None))
    remote.wait_for(lambda screen: screen["status"]["name"] == "idle")
    assert "press Reset" in refusal(remote, "say", text="again")

    with Simulator(program) as sim:
        sim.run("go")
        assert "Only a change to the code can let this run go back" in worded(sim.fork)


def test_a_transcript(shop, monkeypatch):
    shop.open("chat.json", CHAT)
    assert "Press Back" in refusal(shop, "say", text="more")
    monkeypatch.setattr(transfers, "LARGEST_UPLOAD", 1)
    assert "Only code can" in refusal(shop, "upload", offset=0, buffers=[CHAT])


def test_a_tool_that_was_defined_again(shop):
    core_of(shop.cell).redefined.names = ("find_order",)
    shop.step()
    assert shop.screen["redefined"].endswith("the cells that make the agent and its simulator.")


def test_a_change_whose_text_is_in_no_request():
    with Simulator(paying()) as sim:
        sim.say("go")
        assert worded(lambda: sim.fork(replace={"x y": ""})).startswith("The text ")


def measure(agent, **options):
    return trials(agent, **{"user": "go", "n": 1, "progress": False, "allow_real": True} | options)


def test_an_experiment_that_is_refused(tmp_path):
    def pay(amount: int):
        (tmp_path / "receipt").write_text("paid")

    with Simulator(paying(pay)) as sim:
        assert worded(lambda: trials(sim, "go", n=1, progress=False)).endswith(
            "Tick “Real tools may run”, or give it a mock under Mocks and run again."
        )
        assert "Send a message first" in worded(lambda: trials(sim, n=1, progress=False))
    assert worded(lambda: measure(paying(), success=lambda run: 1 / 0)).startswith("The check")
    assert worded(lambda: measure(paying(), success=lambda run: "yes")).startswith("The check")
    assert "Only a change to the code" in worded(lambda: measure(lambda message: paying()))


def test_why_a_run_of_an_experiment_ended():
    release = threading.Event()

    def reason_of(agent, **options):
        return for_clicks(measure(agent, **options).recording.iloc[0].metadata["reason"])

    assert reason_of(paying(), max_steps=1) == "Paused after 1 calls."
    assert "only code can give" in reason_of(AsksFirst(paying()))
    user = SimulatedUser(lambda chat: "more", "Talk.", max_turns=2)
    assert reason_of(Agent(lambda chat: "yes"), user=user).endswith("by turn 2.")
    try:
        stalled = Agent(lambda chat: release.wait() and "late")
        assert reason_of(stalled, timeout=0.01) == "Cut off after 0.01 seconds."
    finally:
        release.set()


def test_every_phrase_is_still_said_somewhere():
    """This covers the messages that need a framework, a script or a server to provoke."""
    sources = []
    for path in Path(agentsim.__file__).parent.rglob("*.py"):
        if path.name != "wording.py":
            sources.append(path.read_text(encoding="utf-8"))
    said = re.sub(r"""["']\s*\n\s*f?["']""", "", "\n".join(sources))  # joins a string's lines
    clauses = re.split(r"\{\w+\}|[,;:.] |success|\n", "\n".join(PHRASES))
    pieces = {clause.strip(" .,$()<>") for clause in clauses}
    assert sorted(piece for piece in pieces if piece not in said) == []


@pytest.mark.parametrize(
    "text",
    [
        "ValueError: pass max_steps=5 or timeout=3, and then call run() or reset()",
        "Error: allow_real=True is needed, see say() and <PendingCall 3>",
        "Cannot mock 'Start a turn with say(text).': there is no such tool.",
        'The logs do not have ask({"text": "it needs approve() or reject()"}) (step 2).',
    ],
)
def test_other_peoples_text_stays_as_it_is(text):
    assert for_clicks(text) == text


def test_a_models_own_error_reaches_the_page_as_it_is(connect):
    def model(chat):
        raise RuntimeError("give model= or call stop()")

    remote = started(connect, Agent(model), 1)
    assert remote.screen["status"]["reason"] == "RuntimeError: give model= or call stop()"
