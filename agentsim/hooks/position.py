"""Which invocation the running code belongs to, and which of its threads or tasks it is."""

import contextvars
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Owner:
    """An invocation's own code, or the body of one of its calls. All of its threads share this."""

    invocation: Any
    call: Any = None
    """The `RunningCall` whose body it is."""
    is_users_code: bool = False
    """Whether it is a program or a tool, and not a framework's loop or a model."""
    attempt: Any = None
    """The `ModelAttempt`, if it is a model's."""


@dataclass(slots=True, eq=False)
class Position:
    owner: Owner
    path: str = ""
    """Who started this thread or task, from the start of the turn or the call."""
    started: dict[str, int] = field(default_factory=dict)
    starter: "Position | None" = None
    started_at: str = ""
    """The user's line that started it, for work that has no line of the user's own."""

    def start(self, name: str, line: str = "") -> "Position":
        """Return the position of a new thread or task that runs the function `name`.

        Each function is counted apart, so that a thread which a library starts only on its first
        use does not renumber the program's own.
        """
        self.started[name] = self.started.get(name, 0) + 1
        path = f"{self.path}/{name}#{self.started[name]}".lstrip("/")
        return Position(
            self.owner, path, starter=_position.get(), started_at=line or self.started_at
        )


class _OfThread(threading.local):
    position: Position | None = None


_position: contextvars.ContextVar[Position | None]
_position = contextvars.ContextVar("agentsim_position", default=None)
_thread = _OfThread()
only_watched: contextvars.ContextVar[Position | None]
only_watched = contextvars.ContextVar("agentsim_only_watched", default=None)
"""The position of a thread that is not a program's. It makes no calls, but it may have effects."""
by_default: Position | None = None
"""In a script's process all code is the run's, even on a thread that Python has not started."""


def current() -> Position | None:
    # Work for a pool often enters a copy of its starter's context, which would hide its own place.
    found, own = _position.get(), _thread.position
    return own if own is not None and own.starter is found else found


def watched() -> Position | None:
    return current() or only_watched.get() or by_default


move_to = _position.set
of_context = _position.get
"""Do as `current`, for code that needs only the owner. A pool's work has that of its starter."""


@contextmanager
def set_for_block(variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
    outer = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        if variable.get() is value:  # A generator may be closed from another context.
            variable.set(outer)


def at(position: Position | None) -> AbstractContextManager[None]:
    return set_for_block(_position, position)


def context_at(position: Position | None) -> contextvars.Context:
    """Return a copy of the current context at `position`, for code that a finalizer may call.

    Python 3.11 can collect garbage in the middle of `ContextVar.set`, and crashes if a finalizer
    then changes the same context.
    """
    context = contextvars.copy_context()
    context.run(move_to, position)
    if position is None:
        context.run(only_watched.set, None)
    return context


@contextmanager
def thread_at(position: Position) -> Iterator[None]:
    """Do as `at`, for a thread or for a pool's piece of work."""
    _thread.position = position
    try:
        with at(position):
            yield
    finally:
        _thread.position = None
