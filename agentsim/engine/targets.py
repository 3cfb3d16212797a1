"""What adapters and users see of a call: the real thing behind it, its result, and a view of it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from agentsim.log.asides import Aside
from agentsim.log.chat import Chat
from agentsim.log.events import Event, Source
from agentsim.log.replies import Reply
from agentsim.log.tree import ModelNode, describe_call
from agentsim.providers.settings import with_settings

CallKind = Literal["model", "tool"]


@dataclass(slots=True, eq=False)
class Target:
    """The real tool behind a call.

    - `run(arguments)` is its body. Without one, the call waits for a mock or an answer.
    - `validate(arguments)` returns the arguments to use, for a mock too, or raises.
    - `owner` is its agent's object, for `mock_tools`.
    - `delegates`: the body only runs a sub-agent or hands off, so it needs no `allow_real`.
    - `rerun`: the body runs again in a replay or a fork's prefix, for its effects.
    - `changes_the_program`: it does so even while the tool is mocked, or else the fork is refused.
    - `context_name`: the argument in which the body takes a ToolContext.
    - `function`: the user's own function that the body calls. A saved result is rebuilt by its
      return type. If it is sync, an interrupt cannot end it, so its result is kept for the call.
    - `put_back(output, asides)`: for a script's tool, it is told of a logged call that is skipped.
    - `keeps_flags`: the loop hands a result straight to its model, as text and an error flag.

    `timeout` is in seconds of work, not counting pauses.
    """

    run: Callable[[dict[str, Any]], Awaitable[Any]] | None = None
    validate: Callable[[Any], dict[str, Any]] | None = None
    owner: object = None
    timeout: float | None = None
    delegates: bool = False
    rerun: bool = False
    context_name: str | None = None
    function: Callable[..., Any] | None = None
    changes_the_program: bool = False
    put_back: Callable[[Event, Sequence[Aside]], None] | None = None
    keeps_flags: bool = False


class ModelTarget(NamedTuple):
    """The real model behind a call."""

    run: Callable[[], Awaitable[Any]] | None = None
    """Asks the model. It is None if a person is the model."""
    run_failing: Callable[[Exception], Awaitable[Any]] | None = None
    """Does the same, but the first attempt raises. It is for retries that happen inside `run`."""
    run_probe: Callable[[], Awaitable[Any]] | None = None
    """Asks the model and keeps the reply from the agent, where `run` would hand it over."""
    applies: Literal["nothing", "text", "all"] = "nothing"
    """How much of an override `run` applies. The rest is put into its HTTP request."""
    with_settings: Callable[[Mapping[str, Any], Mapping[str, Any]], dict[str, Any]] = with_settings
    """Puts an override's settings among the request's own, for the log."""
    model_types: tuple[type, ...] = ()
    """The models that `run` can ask in place of its own, when a fork gives one."""
    own_instructions: str | None = None
    """The agent's own part of the instructions, where its framework adds to them."""
    own_model: Any = None
    """For one of our models: the function that `run` calls, so that it can get another chat."""
    check_reply: Callable[[Reply], Reply] | None = None
    """Each new reply goes through this, also one that is written by hand."""
    stays_pending: bool = False
    """A failure leaves the call pending. Only our own loops say so: no user's code is round it."""
    on_arrival: Callable[[Any], object] | None = None
    """It is given the `RunningCall`."""
    role: "Role | None" = None
    logged: ModelNode | None = None
    """The logged call that this is, for a loop that retells a recording."""


@dataclass(eq=False)
class Role:
    """One of the roles in which a program asks a model. The gate names it at its first call."""

    names: set[str]
    """Those of all the program's roles so far."""
    name: str | None = None


class ByHand:
    """A model that a person plays."""


@dataclass(slots=True)
class ToolResult:
    """How a tool call ended. `output` is the logged form of `value`; a failure's is its text.

    `source` is None when a recording has no output for the call. `error` is what was raised.
    A tool's body may return one itself, to have something other than its value logged, or to log
    `data`: JSON data that the adapter gets back on replay. `value_type` is as on an `Event`.
    """

    value: Any
    output: Any
    source: Source | None
    is_error: bool = False
    error: BaseException | None = None
    data: dict[str, Any] | None = None
    value_type: dict[str, Any] | None = None
    as_logged: dict[str, Any] | None = field(default=None, repr=False)
    """The simulator's own: fields of the event, for a result that is from a log or made up."""


@dataclass(frozen=True, repr=False)
class PendingCall:
    """A snapshot of a call that is waiting or running."""

    step: int
    kind: CallKind
    agent: str
    tool: str | None
    arguments: Any
    call_id: str | None
    depth: int
    repeat: Event | None = field(compare=False)
    """The gravest detection made on this call."""
    after_error: bool = field(compare=False)
    """Whether this is the first call since a tool failed."""
    chat: Chat | None = field(compare=False)
    """What the model will see."""
    text: str = field(compare=False)
    """What a running model has streamed so far."""
    needs_approval: bool = False
    """Whether it waits for `approve` or `reject`."""

    def __repr__(self) -> str:
        what = "the model" if self.kind == "model" else describe_call(self.tool, self.arguments)
        waits = ", and needs approval" if self.needs_approval else ""
        return f"<step {self.step}, {self.agent!r} calls {what}{waits}>"


class Decision(NamedTuple):
    approved: bool
    reason: str = ""


class NoOutput(Exception):
    """A replayed invocation ends here, cut short as its recording was."""


class TurnAborted(Exception):
    """Raised in place of the next model call, once the guard has ended the turn."""
