"""The gate as an agent's loop sees it."""

import asyncio
import contextvars
import dataclasses
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from time import time
from typing import Any, NamedTuple

from agentsim.engine import outcomes
from agentsim.engine.calls import Call, NoOutput, Plan, Target, ToolResult, TurnAborted
from agentsim.engine.gate import Gate
from agentsim.engine.passage import answer_model, answer_tool, hogs_loop, pass_through
from agentsim.engine.replay import Track
from agentsim.engine.resources import Resources
from agentsim.errors import DivergenceError, StateError, ToolError
from agentsim.log.chat import Chat
from agentsim.log.events import Event, Kind, freeze, origin
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.tree import ModelNode, ToolNode, describe_reply
from agentsim.log.values import canonical, parse_arguments
from agentsim.mocks.catalog import ToolEntry

MAX_DEPTH = 20
_CLAIM_GRACE = 0.5
_UNSET = object()


class Tracks(NamedTuple):
    """Where an invocation's calls are looked up: in a fork's original, and in a recording."""

    original: Track | None = None
    recorded: Track | None = None


_position: contextvars.ContextVar["tuple[Invocation, Call | None] | None"]
_position = contextvars.ContextVar("agentsim_position", default=None)
locate = _position.get
"""The invocation that the running code belongs to, and the call whose body it is, if any."""


def call_in_progress(gate: Gate) -> bool:
    """Whether the current code is one of this gate's own tools, mocks or models."""
    position = _position.get()
    if position is None or position[0]._gate is not gate:
        return False
    return position[1] is None or position[1].state == "running"


class Invocation:
    """One agent's work on one request: a user's turn, or one call of a sub-agent.

    An adapter passes each model call to `model` and each tool call to `tool`. Both wait until the
    user releases the call. Repeats are counted per invocation.
    """

    def __init__(
        self, gate: Gate, agent: str, parent: Call | None, tracks: Tracks, base: contextvars.Context
    ) -> None:
        self.agent = agent
        self._gate, self._parent, self._tracks, self._base = gate, parent, tracks, base
        self._depth = 0 if parent is None else parent.depth + 1
        self._announced: dict[int, Call] = {}
        self._open = 0
        self._branches = 0
        self._grace: asyncio.TimerHandle | None = None
        self._patient = True
        self._aborted = False
        self._after_error = False
        self._listed: object = None

    @staticmethod
    def current() -> "Invocation | None":
        """The invocation that the running code belongs to, for a hook that is given none."""
        position = _position.get()
        return position and position[0]

    @property
    def resources(self) -> Resources:
        return self._gate.settings.resources

    @property
    def _busy(self) -> bool:
        """Whether the agent's own code is on its way to a call."""
        return not (self._open or self._branches) or (bool(self._announced) and self._patient)

    async def model(
        self,
        chat: Chat,
        run: Callable[[], Awaitable[Any]] | None,
        *,
        agent: str | None = None,
        lane: str | None = None,
    ) -> Reply:
        """Get the model's reply: from `run()`, a recording, or a person. Each call has an id.

        If `run` raises, the call is pending again, so no error of the model comes out of here.
        `lane` tells apart parts of one agent that call its model in parallel.
        """
        gate, agent = self._gate, agent or self.agent
        if hogs_loop(gate):
            await asyncio.sleep(0)
        if self._announced:  # The framework has passed over these, unless they are another lane's.
            self._announced = {step: c for step, c in self._announced.items() if c.lane != lane}
            self._patient = False
        if self._aborted:
            raise TurnAborted
        following = gate.replay is not None and gate.replay.following
        recorded = self._recorded_model(agent, lane) if following else None
        original = self._tracks.original if gate.prefix else None
        node = original.take_model(agent, lane) if original else None
        call = Call(gate.number(node), agent, self._parent, self._depth)
        call.original, call.recorded, call.chat, call.lane = node, recorded, chat, lane
        call.ask, call.after_error, self._after_error = run, self._after_error, False
        if chat.tools is not self._listed:
            self._listed = chat.tools
            gate.settings.catalog.add(ToolEntry(agent, t.name, t.description) for t in chat.tools)
        gate.chats[call.step] = chat
        parent = self._parent.step if self._parent else None
        gate.unlogged.unanswered[call.step] = (gate.turn, parent, agent, lane)

        def on_text(text: str) -> None:  # on any thread
            call.streamed += text
            gate.settings.listeners()

        chat._on_text = on_text
        self._open += 1
        try:
            reply, announced = await pass_through(gate, call, answer_model, self._context_for)
        finally:
            self._open -= 1
            chat._on_text = None
        for tool in announced:
            self._announced[tool.step] = tool
        self._patient = True
        if self._open and announced:
            self._wait_for_claims()
        return reply

    async def tool(
        self, request: ToolCall, target: Target, *, agent: str | None = None
    ) -> ToolResult:
        """Get a tool call's result. A failure is a result too: this raises only when cancelled."""
        if hogs_loop(self._gate):
            await asyncio.sleep(0)
        call = self._claim(request, agent or self.agent)
        call.target = target
        self._open += 1
        try:
            result = await pass_through(self._gate, call, answer_tool, self._context_for)
        finally:
            self._open -= 1
        self._after_error |= result.is_error
        self._aborted |= result.is_error and result.source == "guard"
        return result

    async def tools(self, batch: Sequence[tuple[ToolCall, Target]]) -> list[ToolResult]:
        """Make parallel calls, and return their results in the same order."""
        results: list[ToolResult | None] = []
        await self._tools_into(batch, results)
        return [result for result in results if result is not None]

    async def _tools_into(
        self, batch: Sequence[tuple[ToolCall, Target]], results: list[ToolResult | None]
    ) -> None:
        """`results` is filled in place, so a cancellation loses none."""
        results[:] = [None] * len(batch)

        async def one(index: int) -> None:
            results[index] = await self.tool(*batch[index])

        if len(batch) == 1 and self._parent is None:
            results[0] = await self.tool(*batch[0])
            return
        async with asyncio.TaskGroup() as group:  # also keeps a sub-agent's stack short
            for index in range(len(batch)):
                group.create_task(one(index))

    def report(self, request: ToolCall, output: Any, *, is_error: bool = False) -> None:
        """Log the result of a call that the framework answered without asking `tool`."""
        call = self._claim(request, self.agent)
        result = outcomes.succeeded(output, "real")
        result.is_error = is_error
        if call.verdict is not None and call.verdict.repeat_level == "abort":
            result, self._aborted = outcomes.from_guard(call.verdict), True
        for node in (call.original, call.recorded):
            if isinstance(node, ToolNode) and node.output and origin(node.output) == "guard":
                result = ToolResult(node.output.output, node.output.output, "guard", True)
                self._aborted |= node.output.is_error
        self._after_error |= is_error
        outcomes.log_output(self._gate, call, result)
        self._gate.retire(call)

    def handoff(self, to: str) -> None:
        """Log that the agent named `to` takes over."""
        self._log("agent_handoff", to_agent=to, text=f"{self.agent} hands over to {to}.")
        self.agent = to

    def error(self, text: str) -> None:
        """Log something that went wrong outside any call, such as a framework's step cap."""
        self._log("error", text=text, is_error=True)

    @contextmanager
    def child(self, agent: str) -> Iterator["Invocation"]:
        """A sub-agent's invocation. Enter it inside the body of one of this one's tool calls."""
        position = _position.get()
        call = position[1] if position else None
        if call is None or call.tool is None or call.plan is None:
            raise StateError("A sub-agent can only start inside a tool call.")
        if call.depth >= MAX_DEPTH and call.recorded is None:
            raise ToolError(
                f"{agent} was not started, as sub-agents nest at most {MAX_DEPTH} deep. "
                "Does an agent call itself without end?"
            )
        if call.inner is None:
            call.inner = {}
            nodes = (call.original, call.recorded)
            call.tracks = Tracks(
                *(Track(n.inside) if isinstance(n, ToolNode) else None for n in nodes)
            )
        child = Invocation(self._gate, agent, call, call.tracks, call.plan.context)
        call.sub_agents += 1
        try:
            with child._alive():
                yield child
        finally:
            call.sub_agents -= 1
            call.aborted_inside |= child._aborted

    @contextmanager
    def branch(self, agent: str) -> Iterator["Invocation"]:
        """An invocation for one of several agents that work side by side, with no call above."""
        branch = Invocation(self._gate, agent, self._parent, self._tracks, self._base)
        self._branches += 1
        try:
            with branch._alive():
                yield branch
        finally:
            self._branches -= 1
            self._aborted |= branch._aborted

    @contextmanager
    def _alive(self) -> Iterator[None]:
        outer = _position.get()
        _position.set((self, None))
        self._gate.invocations.add(self)
        try:
            yield
        finally:
            self._announced.clear()
            self._wait_for_claims()
            self._gate.invocations.discard(self)
            _position.set(outer)
            self._gate.changed()

    def _context_for(self, call: Call, plan: Plan) -> contextvars.Context:
        """The releaser's context, with whatever the agent's framework has set on top."""
        context = current = contextvars.copy_context()
        if plan.context is not self._base:  # Otherwise the current context grew from it.
            context = plan.context.copy()
            for variable, value in current.items():
                if self._base.get(variable, _UNSET) is not value:
                    context.run(variable.set, value)
        context.run(_position.set, (self, call))
        return context

    def _claim(self, request: ToolCall, agent: str) -> Call:
        """The announced call that `request` is, or else a new one."""
        call = None
        for candidate in self._announced.values():
            if candidate.call_id == request.id and candidate.tool == request.name:
                call = candidate
                break
        if call is None:  # The framework has put ids of its own on the calls.
            named = [c for c in self._announced.values() if c.tool == request.name]
            key = canonical(parse_arguments(request.arguments))
            call = next(
                (c for c in named if canonical(c.arguments) == key), next(iter(named), None)
            )
        if call is None:
            return self._unannounced(request, agent)
        del self._announced[call.step]
        if self._announced or self._grace is not None:
            self._wait_for_claims()
        return call

    def _wait_for_claims(self) -> None:
        """A framework may run a batch one by one, or skip a call, so wait only so long."""
        if self._grace is not None:
            self._grace.cancel()
        self._grace, self._patient = None, True
        if self._announced:
            self._grace = asyncio.get_running_loop().call_later(_CLAIM_GRACE, self._stop_waiting)

    def _stop_waiting(self) -> None:
        self._patient = False
        self._gate.changed()

    def _unannounced(self, request: ToolCall, agent: str) -> Call:
        gate, arguments = self._gate, parse_arguments(request.arguments)
        original, recorded = (
            t.take_tool(request.name, arguments) if t else None for t in self._tracks
        )
        original = original if gate.prefix else None
        call = Call(gate.number(original), agent, self._parent, self._depth)
        call.tool, call.arguments, call.original = request.name, arguments, original
        call.recorded = recorded if gate.replay and gate.replay.following else None
        call.call_id = request.id or f"call_{call.step}"
        before = original or call.recorded
        draft = outcomes.draft_for(gate, call, "function_call")
        draft.arguments = arguments
        draft.time = before.request.time if isinstance(before, ToolNode) else time()
        gate.log(outcomes.announce(gate, call, freeze(draft)))
        return call

    def _recorded_model(self, agent: str, lane: str | None) -> ModelNode | None:
        replay, track = self._gate.replay, self._tracks.recorded
        if replay is None or track is None:
            return None
        node = track.take_model(replay.recorded_name(agent), lane)
        if node is None and (track.first_left() or replay.more_turns):
            if not track.first_left() and track.cut_short:
                raise NoOutput
            self._leave_recording(self._gate.last_step + 1, f"a model call by {agent}")
        return node

    def _leave_recording(self, step: int, got: str) -> None:
        """The agent has done something else. Stop first: nothing may go live unnoticed."""
        replay, track = self._gate.replay, self._tracks.recorded
        assert replay is not None
        expected = "the end of the turn"
        if left := track and track.first_left():
            expected = f"a model call by {left.first.agent} ({describe_reply(left.reply)})"
        divergence = replay.leave(step, "what the agent does", expected, got)
        if self._gate.prefix is None:
            self._gate.fail(DivergenceError(f"{divergence} Step again to carry on live."))

    def _log(self, kind: Kind, **fields: Any) -> None:
        self._note(Event(kind=kind, step=0, turn=0, agent=self.agent, time=time(), **fields))

    def _note(self, event: Event) -> None:
        """Log an event that is no call, as having happened here and now."""
        gate, parent = self._gate, self._parent
        placed = dataclasses.replace(
            event,
            step=gate.last_step + 1,
            turn=gate.turn,
            depth=self._depth,
            parent=parent.step if parent else None,
        )
        gate.log([placed])
        gate.changed()
