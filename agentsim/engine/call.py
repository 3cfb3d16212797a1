"""The engine's record of a call, and of the agent that makes it. Only the gate changes a state.

From       To         When
---------  ---------  ----------------------------------------------------------------------
announced  pending    The agent's loop brings the call to the gate.
announced  done       The loop answers the call itself, as it does for an unknown tool.
pending    running    A person or a releaser releases it, with the plan for who answers.
pending    done       The loop gives it up, or the turn is abandoned.
running    pending    It is interrupted, or the model of one of our own agents fails.
running    done       It has its answer, its model's failure is raised, or it is cancelled.
done       pending    Its model's failure has ended the turn, so it may be tried again.
done       announced  It waited for an approval, and that has been given or refused.
"""

import contextvars
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from agentsim.engine.changes import UNCHANGED, Override
from agentsim.engine.playback.index import Node, Place
from agentsim.engine.targets import CallKind, ModelTarget, PendingCall, Target
from agentsim.log.chat import Chat
from agentsim.log.events import ConversationKey, Event, Source
from agentsim.log.failures import is_failure
from agentsim.log.replies import ToolCall
from agentsim.log.requests import Request
from agentsim.log.values import capture
from agentsim.mocks.scopes import Caller

State = Literal["announced", "pending", "running", "done"]

TRANSITIONS: dict[State, set[State]] = {
    "announced": {"pending", "done"},
    "pending": {"running", "done"},
    "running": {"pending", "done"},
    "done": {"pending", "announced"},
}
_NO_TARGET = Target()


@dataclass(slots=True)
class Plan:
    """Who answers a call that has been released."""

    source: Source
    context: contextvars.Context
    """The context of whoever released the call. The body runs in it."""
    value: Any = None
    """The answer by hand, the mock, the logged result, or the error that validation raised."""
    mock_scope: str | None = None
    mock_name: str | None = None
    node: Node | None = None
    """The logged call that has the answer."""
    runs_body: bool = False
    runs_again: bool = False
    """Whether the body has run before, with whatever effects it has."""
    caller: Caller | None = None
    """Whose mocks were in force. They also hold for the tools that the body calls."""
    released_by: object = None
    counted_mocks: tuple[object, ...] = ()
    """The ready-made mocks that have counted this call as a use."""


@dataclass(slots=True, eq=False, repr=False)
class Actor:
    """One agent at work: in a turn, or in a sub-agent's run. An adapter sees an `Invocation`."""

    agent: str
    parent: "FunctionCall | None" = None
    place: Place | None = None
    """Where a playback looks for its calls."""
    path: str = ""
    """The path in its calls' conversation keys."""
    is_program: bool = False
    """Whether it is the user's own code, whose threads and tasks say when more calls may come."""
    announced: "dict[int, FunctionCall]" = field(default_factory=dict)
    """The tool calls that its model has asked for, and that its loop has not brought yet."""
    open_calls: "set[Call]" = field(default_factory=set)
    branches: "list[Actor]" = field(default_factory=list)
    """The actors that it has started beside itself."""
    slot: tuple[int, ...] = ()
    """Where it stands among the branches at work. The next to stand there takes over its caches."""
    repeat_scopes: dict[str, object] = field(default_factory=dict)
    """By path. Calls of one scope are counted together by the repeat rules."""
    unanswered_failures: list[BaseException] = field(default_factory=list)
    """The models' failures that its tools have let out, since it last asked for anything."""
    aborted: bool = False
    new_outputs: list[Event] = field(default_factory=list)
    """Its tools' outputs since its last model call."""


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Call:
    """What every kind of call has."""

    kind: ClassVar[CallKind]
    actor: Actor
    agent: str
    conversation: ConversationKey
    step: int = 0
    state: State = "announced"
    logged: Node | None = None
    """Its counterpart in the log that is being played back."""
    plan: Plan | None = None
    sub_agents: int = 0
    """How many are at work inside it."""
    made_at: str = ""
    """The path of the program's thread or task that makes it, beside which others may run."""
    event_loop: object = None
    """The program's event loop on which its body has to run, if that is not the simulator's."""
    parent: "FunctionCall | None" = field(init=False)
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.parent = self.actor.parent
        self.depth = 0 if self.parent is None else self.parent.depth + 1

    @property
    def is_working(self) -> bool:
        """Whether it is running, and not merely waiting for a sub-agent."""
        return self.state == "running" and not self.sub_agents

    def is_inside(self, other: "Call") -> bool:
        return self.parent is not None and (self.parent is other or self.parent.is_inside(other))

    def move_to(self, state: State) -> None:
        assert state in TRANSITIONS[self.state], f"step {self.step}: {self.state} to {state}"
        self.state = state

    def view(self) -> PendingCall:
        raise NotImplementedError


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class ModelCall(Call):
    kind: ClassVar[CallKind] = "model"
    request: Request
    chat: Chat
    target: ModelTarget
    override: Override = UNCHANGED
    has_sent_override: bool = False
    """Whether an HTTP request has been given what the target does not apply itself."""
    offers_new_tools: bool = False
    new_outputs: Sequence[Event] = ()
    """The tools' outputs that the model has not yet seen."""
    after_repeat: Event | None = None
    """A detection that was made on an output, if this is the first model call since."""
    failure: BaseException | None = None
    """What its last attempt raised, while it is pending again."""
    streamed: str = ""
    retries: int = 0
    """How often the provider's SDK has tried again by itself."""
    bills: list[dict[str, Any]] = field(default_factory=list)
    """What the servers that it asked have counted, as `providers/bills.py` keeps that."""
    failure_data: dict[str, Any] | None = None
    """What an adapter logs with the call's failure, and gets back with a logged one."""
    has_begun_to_answer: bool = False
    """Whether the agent has had a part of the reply, so that only a rewind can ask again."""

    @property
    def after_error(self) -> bool:
        return any(is_failure(e.output, e.is_error, e.source) for e in self.new_outputs)

    def view(self) -> PendingCall:
        return PendingCall(
            step=self.step,
            kind=self.kind,
            agent=self.agent,
            tool=None,
            arguments=None,
            call_id=None,
            depth=self.depth,
            repeat=None,
            after_error=self.after_error,
            chat=self.chat,
            text=self.streamed,
        )


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class FunctionCall(Call):
    """A call of a tool."""

    kind: ClassVar[CallKind] = "tool"
    tool: str
    arguments: Any
    call_id: str = ""
    target: Target = _NO_TARGET
    model_step: int | None = None
    place_in_chat: tuple[int, int] = (0, 0)
    """The size of the request that led to it, and its index in the reply. A seed is made of it."""
    repeat_scope: object = None
    repeat: Event | None = None
    """The gravest detection that was made on it."""
    blocked_by: Event | None = None
    """The detection that keeps it from running."""
    needs_approval: bool = False
    is_decided: bool = False
    validated: dict[str, Any] | None = None
    had_sub_agent: bool = False
    aborted_inside: bool = False
    not_played: str | None = None
    """Why the model of a `played_by` gave no result, the last time that it was asked."""
    as_asked: ToolCall = field(init=False)
    """The call as its model asked for it. Ids may repeat, so this very object stands for it."""

    def view(self) -> PendingCall:
        return PendingCall(
            step=self.step,
            kind=self.kind,
            agent=self.agent,
            tool=self.tool,
            arguments=capture(self.arguments),
            call_id=self.call_id,
            depth=self.depth,
            repeat=self.repeat,
            after_error=False,
            chat=None,
            text="",
            needs_approval=self.needs_approval,
        )


def label(call: Call) -> str:
    """Return how a message names the call, as in "Step 2 (find_order)"."""
    return f"Step {call.step} ({call.tool if isinstance(call, FunctionCall) else 'the model'})"
