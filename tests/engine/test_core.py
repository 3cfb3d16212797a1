"""The engine by itself, driven with plain values: no event loop, no thread and no agent."""

import pytest

from agentsim import RepeatPolicy, call
from agentsim.engine import arrivals, writer
from agentsim.engine.call import Actor
from agentsim.engine.gate import Gate
from agentsim.engine.playback.cursor import Playback, Replay
from agentsim.engine.playback.index import LogIndex
from agentsim.engine.releaser import Releaser
from agentsim.engine.resolve import Hold, resolve
from agentsim.engine.settings import Listeners, Settings
from agentsim.engine.targets import ModelTarget, Target, ToolResult, TurnAborted
from agentsim.log.chat import Chat, History
from agentsim.log.events import ConversationKey, Event
from agentsim.log.replies import Reply
from agentsim.mocks.catalog import Catalog, ToolEntry
from agentsim.mocks.scopes import Caller
from agentsim.mocks.table import MockTable


def never(*_):
    raise AssertionError("The core runs no body.")


class Run:
    """One agent's side of a gate."""

    def __init__(self, recording=None, allow_real=True):
        catalog = Catalog(lambda: [ToolEntry("agent", "look")], True, lambda _: False)
        self.mocks = MockTable(catalog, lambda: None)
        self.gate = Gate(Settings(catalog, self.mocks, Listeners(), RepeatPolicy(), allow_real))
        turn = None
        if recording is not None:
            self.gate.playback = Playback(replay=Replay(LogIndex(recording), True, True))
            self.gate.playback.begin(turn := self.gate.playback.index.turns[-1])
        message = Event(kind="message", step=0, turn=0, agent="user", text="Go.")
        writer.log_message(self.gate, message, turn)
        self.actor = Actor("agent", place=turn)
        self.gate.actors.add(self.actor)

    def ask(self, text="Go.", path=""):
        history = History()
        history.add_user(text)
        chat, key = Chat(messages := history.messages()), ConversationKey(path)
        asked = arrivals.model_call(
            self.gate, self.actor, "agent", key, chat, messages, ModelTarget(never)
        )
        self.gate.admit(asked)
        return asked

    def plan(self, pending):
        return resolve(self.gate, pending, Caller())

    def reply(self, asked, reply):
        self.gate.release(asked, plan := self.plan(asked))
        logged = writer.log_reply(self.gate, asked, reply, plan)
        self.gate.retire(asked)
        return logged.calls

    def bring(self, request, run=never):
        brought = arrivals.tool_call(self.gate, self.actor, "agent", None, request)
        brought.target = Target(run)
        self.gate.admit(brought)
        return brought

    def look(self, run=never):
        (request,) = self.reply(self.ask(), Reply(calls=[call("look", n=1)]))
        return self.bring(request, run)

    def finish(self, pending, output="seen"):
        self.gate.release(pending, plan := self.plan(pending))
        result = ToolResult(output, output, plan.source)
        if plan.source == "guard":
            result = writer.guard_result(pending.blocked_by)
        writer.log_output(self.gate, pending, result)
        self.gate.retire(pending)
        return plan.source


def test_a_round_goes_into_the_log():
    run = Run()
    pending = run.look()
    assert (pending.kind, pending.state, pending.step) == ("tool", "pending", 2)
    assert run.finish(pending) == "real"
    rows = [(event.kind, event.step) for event in run.gate.book.events]
    assert rows == [("message", 1), ("function_call", 2), ("function_call_output", 2)]
    assert (pending.state, list(run.gate.book.requests)) == ("done", [1])


@pytest.mark.parametrize(
    ("allow_real", "body", "needs"), [(False, never, "allow_real"), (True, None, "person")]
)
def test_a_call_that_nothing_may_answer_is_held_until_it_has_a_mock(allow_real, body, needs):
    run = Run(allow_real=allow_real)
    pending = run.look(body)
    assert isinstance(hold := run.plan(pending), Hold)
    assert hold.needs == needs
    run.mocks.replace({"look": "mocked"})
    assert (run.plan(pending).source, run.plan(pending).value) == ("mock", "mocked")


def test_the_guard_comes_before_a_mock_and_ends_the_turn():
    run, sources = Run(), []
    run.mocks.replace({"look": "mocked"})
    while not run.actor.aborted:
        sources.append(run.finish(run.look()))
    assert sources == sorted(sources, reverse=True)
    assert (sources.count("mock"), sources[-1]) == (RepeatPolicy().threshold - 1, "guard")
    with pytest.raises(TurnAborted):
        run.ask()


def test_a_recording_comes_after_a_mock_and_before_the_real_tool():
    first = Run()
    first.finish(first.look())
    run = Run(first.gate.book.log())
    pending = run.look()
    assert (run.plan(pending).source, run.plan(pending).value) == ("replay", "seen")
    run.mocks.replace({"look": "mocked"})
    assert run.plan(pending).source == "mock"


def test_requests_that_look_alike_are_told_apart_by_their_conversation_keys():
    first = Run()
    for path in ("draw#1", "draw#2"):
        first.reply(first.ask(path=path), Reply(f"for {path}"))
    run = Run(first.gate.book.log())
    for path in ("draw#2", "draw#1"):
        assert run.plan(run.ask(path=path)).node.reply.text == f"for {path}"


def test_a_pause_waits_for_the_calls_that_were_announced():
    run = Run()
    one, two = run.reply(run.ask(), Reply(calls=[call("look", n=1), call("look", n=2)]))
    assert not run.gate.quiet
    run.bring(one)
    assert (run.gate.quiet, run.gate.is_settling) == (False, True)
    run.bring(two)
    assert (run.gate.quiet, run.gate.is_settling) == (True, False)


def test_a_releaser_stops_at_its_cap():
    run = Run()
    run.gate.drivers.append(releaser := Releaser(run.gate, Caller(), cap=1))
    assert [run.ask().state, run.ask().state] == ["running", "pending"]
    assert releaser.reason == "Paused after max_steps=1 calls."
