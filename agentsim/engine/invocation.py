"""The gate as an agent's loop sees it. `Branch` has the code behind it."""

import contextvars
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from agentsim.engine.calls import Target, ToolResult
from agentsim.engine.resources import Resources
from agentsim.log.chat import Chat
from agentsim.log.replies import Reply, ToolCall

position: contextvars.ContextVar[Any] = contextvars.ContextVar("agentsim_position", default=None)
"""The invocation that the running code belongs to, and the call whose body it is, if any."""


class Invocation(ABC):
    """One agent's work on one request: a user's turn, or one call of a sub-agent.

    An adapter passes each model call to `model` and each tool call to `tool`. Both wait until the
    user releases the call. Repeats are counted per invocation.

    Use it only on the loop that calls `turn`, and never block that loop. Pass all of a reply's
    calls together: the run counts as paused once one of them waits, and none is on its way. Give
    the `Chat` its `tools`, `model` and `settings` to have them kept with the request. Put what a
    provider needs back, such as a thinking signature, in `Reply.data`, which is saved, and do not
    change a reply. After the guard's abort, `model` raises to end the turn: let that propagate.
    `resources.hold(thing, release)` awaits `release()` when the simulator closes.
    """

    agent: str

    @staticmethod
    def current() -> "Invocation | None":
        """The invocation that the running code belongs to, for a hook that is given none."""
        found = position.get()
        invocation: Invocation | None = found and found[0]
        return invocation

    @property
    @abstractmethod
    def resources(self) -> Resources:
        """What the simulator holds until it closes."""

    @abstractmethod
    async def model(
        self,
        chat: Chat,
        run: Callable[[], Awaitable[Any]] | None,
        *,
        agent: str | None = None,
        lane: str | None = None,
    ) -> Reply:
        """Get the model's reply: from `run()`, a recording, or a person. Each call has an id.

        A model's failure is raised here if the calling code has a handler. One that nothing
        handles leaves the call pending again. `lane` tells apart parts of one agent that call its
        model in parallel.
        """

    @abstractmethod
    async def tool(
        self, request: ToolCall, target: Target, *, agent: str | None = None
    ) -> ToolResult:
        """Get a tool call's result. A failure is a result too: this raises only when cancelled."""

    @abstractmethod
    async def tools(self, batch: Sequence[tuple[ToolCall, Target]]) -> list[ToolResult]:
        """Make parallel calls, and return their results in the same order."""

    @abstractmethod
    def report(self, request: ToolCall, output: Any, *, is_error: bool = False) -> None:
        """Log the result of a call that the framework answered without asking `tool`."""

    @abstractmethod
    def handoff(self, to: str) -> None:
        """Log that the agent named `to` takes over."""

    @abstractmethod
    def error(self, text: str) -> None:
        """Log something that went wrong outside any call, such as a framework's step cap."""

    @abstractmethod
    def child(self, agent: str) -> AbstractContextManager["Invocation"]:
        """A sub-agent's invocation. Enter it inside the body of one of this one's tool calls."""

    @abstractmethod
    def branch(self, agent: str) -> AbstractContextManager["Invocation"]:
        """An invocation for one of several agents that work side by side, with no call above."""
