"""What can be asked of a session. A command is data: the facade or the panel makes one, the
runner carries it to the loop, and the session carries it out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentsim.engine.call import Call
from agentsim.engine.targets import PendingCall
from agentsim.errors import UsageError


@dataclass(frozen=True)
class Start:
    """Begin the first of the turns that come by themselves."""


@dataclass(frozen=True)
class Say:
    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise UsageError(f"A user message is text, not {type(self.text).__name__}.")


@dataclass(frozen=True)
class Step:
    call: object = None
    """A pending call, its step or its tool. None is the first that can be released."""
    timeout: float | None = None
    may_release: Callable[[Call], bool] | None = None
    """A play's say on each call that it comes to. Any other step ignores the breakpoints."""

    def __post_init__(self) -> None:
        timeout = self.timeout
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            raise UsageError(f"timeout must be a number of seconds, not {timeout!r}.")


@dataclass(frozen=True)
class Answer:
    value: Any
    call: object = None


@dataclass(frozen=True)
class Decide:
    approved: bool
    reason: str = ""
    call: object = None

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise UsageError(f"A reason is text, not {self.reason!r:.60}. For a call, use call=.")


@dataclass(frozen=True)
class Predicate:
    """An `until` that is known to be no tool."""

    holds: Callable[[PendingCall], object]


@dataclass(frozen=True)
class Run:
    say: Say | None = None
    until: object = None
    max_steps: int | None = None
    until_is_tool: bool = False
    """Whether `until` is known to be a tool, and so must never be called as a predicate."""
    obeys_breakpoints: bool = False
    """Whether it pauses at the breakpoints, in place of `until`."""

    def __post_init__(self) -> None:
        steps = self.max_steps
        if steps is not None and not (isinstance(steps, int) and steps >= 0):
            raise UsageError(f"max_steps must be a whole number or None, not {steps!r}.")


@dataclass(frozen=True)
class Pause:
    """Release no more calls. Those that are running go on to their end."""


@dataclass(frozen=True)
class Stop:
    """Also make the running calls pending again, and end the commands that wait."""


Command = Start | Say | Step | Answer | Decide | Run | Pause | Stop
