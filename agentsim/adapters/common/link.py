"""One run of a framework's agent, tied to its invocation of the gate."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from agentsim.adapters.common.chats import FrameworkChat, Output, Snapshot, Transcript
from agentsim.adapters.common.threads import Bridge
from agentsim.engine.calls import Target, ToolResult
from agentsim.engine.invocation import Invocation, locate
from agentsim.errors import StateError, ToolError
from agentsim.log.chat import ToolSpec
from agentsim.log.replies import Reply, ToolCall
from agentsim.mocks.catalog import ToolEntry

T = TypeVar("T")
HOSTED = "the model's provider runs it"

_link: contextvars.ContextVar["Link | None"] = contextvars.ContextVar("agentsim_link", default=None)


def finder(framework: str, *, in_tools: bool = True) -> Callable[[], "Link | None"]:
    """What tells a framework's hooks whether the running code belongs to a simulator."""

    def find() -> Link | None:
        link = _link.get()
        if link is None or link.framework != framework or (position := locate()) is None:
            return None
        invocation, call = position
        if invocation is not link.gate:  # A tool may run a simulator of its own.
            return None
        # Whatever a model does inside is one call.
        return link if call is None or (in_tools and call.tool is not None) else None

    return find


class Link:
    """`talk` is the adapter's own Conversation, for its hooks."""

    def __init__(self, framework: str, gate: Invocation, talk: Any) -> None:
        self.framework, self.gate, self.talk = framework, gate, talk
        self.bridge = Bridge(asyncio.get_running_loop())
        self.is_root = True
        self.owner: Any = None
        """The agent that is acting."""
        self.notes: dict[str, Any] = {}
        """What one hook leaves for the next."""
        self.answers_itself = False
        """Whether the user's own code answers the model's calls, and so may run a tool unheld."""
        self._started = False
        self._transcript: Snapshot | None = None
        self._tools: Sequence[ToolSpec] = ()
        self._unclaimed: list[tuple[ToolCall, str | None]] = []
        self._failures: dict[int, tuple[BaseException, str]] = {}

    @property
    def in_tool(self) -> bool:
        position = locate()
        return position is not None and position[1] is not None

    @property
    def awaits_run(self) -> bool:
        """Whether the next run to begin is the turn's own."""
        return self.is_root and not self._started

    @property
    def has_unclaimed(self) -> bool:
        return bool(self._unclaimed)

    @contextmanager
    def bound(self) -> Iterator["Link"]:
        """Switch the framework's hooks on, for this context and the tasks that it starts."""
        outer = _link.get()
        _link.set(self)
        try:
            yield self
        finally:
            self.bridge.close()
            _link.set(outer)  # Not reset(): a generator may be closed from another context.

    @contextmanager
    def run_of(self, agent: object, name: str) -> Iterator["Link"]:
        """The link for a run that begins here: the turn's own, or else one below or beside it."""
        if self.awaits_run:
            self._started, self.owner = True, agent
            yield self
        else:
            with self.nested(agent, name) as link:
                yield link

    @contextmanager
    def nested(self, agent: object, name: str) -> Iterator["Link"]:
        self._check_place()
        opened = self.gate.child(name) if self.in_tool else self.gate.branch(name)
        with opened as gate, Link(self.framework, gate, self.talk).bound() as link:
            link.is_root, link.owner = False, agent
            yield link

    def acting(self, agent: object, name: str) -> None:
        """Note who acts now, which is a handoff if it was somebody else."""
        self.owner = agent
        if name != self.gate.agent:
            self.gate.handoff(name)

    @property
    def allow_real(self) -> bool:
        return self.gate._gate.settings.allow_real

    def offers_hosted(self, name: str, why: str = HOSTED) -> None:
        """The next model call comes with a tool that cannot be held, which no survey may find."""
        self.gate._gate.settings.catalog.add([ToolEntry(self.gate.agent, name, unreachable=why)])

    def chat(self, transcript: Snapshot, tools: Sequence[ToolSpec]) -> FrameworkChat:
        if self._transcript is not None:
            transcript.take_over(self._transcript)
        self._transcript = transcript
        if tools != self._tools:  # The gate lists the tools again for each new object.
            self._tools = tools
        return FrameworkChat(transcript, self._tools)

    async def model(
        self,
        chat: FrameworkChat,
        ask: Callable[[], Awaitable[T]],
        read: Callable[[T], Reply],
        lane: str | None = None,
    ) -> tuple[Reply, T | None]:
        """The reply, and the framework's own response if its model gave one just now."""
        self._check_place()
        if self._unclaimed:
            self.settle(chat.transcript)
            self._unclaimed = [entry for entry in self._unclaimed if entry[1] != lane]
        responses: list[T] = []

        async def run() -> Reply:
            response = await ask()
            reply = read(response)
            responses[:] = [response]
            return reply

        reply = await self.gate.model(chat, run, lane=lane)
        for call in reply.calls:
            self._unclaimed.append((call, lane))
        return reply, responses.pop() if responses else None

    def tool(
        self, call: ToolCall, body: Callable[[], Awaitable[Any]], **options: Any
    ) -> Awaitable[ToolResult]:
        """`options` are those of a Target."""
        self._check_place()
        claimed = None
        for index, (waiting, _) in enumerate(self._unclaimed):
            if waiting.name == call.name and (claimed is None or waiting.id == call.id):
                claimed = index
        if claimed is not None:
            del self._unclaimed[claimed]
        return self.gate.tool(call, Target(lambda _: body(), owner=self.owner, **options))

    def expects(self, call_id: str | None) -> bool:
        return call_id in [call.id for call, _ in self._unclaimed]

    def settle(self, transcript: Transcript) -> None:
        """Log the outputs of calls that the framework answered before they came to a hook."""
        if not self._unclaimed:
            return
        outputs: dict[str | None, Output] = {}
        for entry in transcript():
            if isinstance(entry, Output):
                outputs[entry.call_id] = entry
            elif isinstance(entry, Reply):
                for call in entry.calls:  # An id may be used again.
                    outputs.pop(call.id, None)
        waiting, self._unclaimed = self._unclaimed, []
        for call, lane in waiting:
            # Some frameworks keep no ids in what the model sees.
            output = outputs.get(call.id) or outputs.get(None)
            if output is None or output.tool not in (call.name, ""):
                self._unclaimed.append((call, lane))
            else:
                self.gate.report(call, output.value, is_error=output.is_error)
                if self.answers_itself and not output.is_error:
                    self.gate.error(
                        f"The agent's own code answered {call.name} without calling a tool, so it "
                        "could be neither held nor mocked."
                    )

    def failure(self, result: ToolResult) -> BaseException:
        """What to raise for a failed call, so that the framework's own handlers see it first."""
        error = result.error
        if not isinstance(error, Exception):
            error = ToolError(str(result.output))
        self._failures[id(error)] = (error, str(result.output))
        return error

    def unhandled(self, error: BaseException) -> str | None:
        """The text for the model, if `error` is a call's failure that no handler has taken."""
        return self._failures.get(id(error), (None, None))[1]

    def capped(self, why: BaseException | str, option: str) -> None:
        reason = str(why).partition(". ")[0].rstrip(".")
        self.gate.error(f"The framework's cap ends the turn: {reason}. To raise it: {option}.")

    def awaits_approval(self) -> None:
        names = ", ".join(call.name for call, _ in self._unclaimed) or "a tool"
        self.gate.error(
            f"The turn ended at {names}, which waits for an approval or a result from outside "
            "the agent. The simulator gives neither."
        )

    def _check_place(self) -> None:
        if self.bridge.closed:
            raise StateError("An agent went on after the simulated turn or call that started it.")
        if asyncio.get_running_loop() is not self.bridge.loop:
            raise StateError(
                "An agent was started on another event loop, where it cannot be paused. "
                "Await it in an async tool."
            )


def logged_as(value: Any, output: Any, data: Any = None, is_error: bool = False) -> ToolResult:
    """What a body returns when the framework's `value` is more than the `output` for the log."""
    return ToolResult(value, output, "real", is_error, None, data)
