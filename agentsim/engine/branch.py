"""One agent at work: its calls are matched with any playback, numbered, and taken to the gate."""

import asyncio
import contextvars
import dataclasses
import itertools
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from time import time
from typing import Any

from agentsim.engine import handlers, matching, recorder
from agentsim.engine.answering import (
    answer_approval,
    answer_model,
    answer_tool,
    from_guard,
    hogs_loop,
    pass_through,
    succeeded,
)
from agentsim.engine.batch import Batch
from agentsim.engine.calls import Decision, Target, ToolResult, TurnAborted
from agentsim.engine.changes import UNCHANGED, Changed
from agentsim.engine.gate import Gate
from agentsim.engine.invocation import Invocation, position
from agentsim.engine.matching import Places
from agentsim.engine.requesting import Attending, Keeper, apply_changes
from agentsim.engine.resources import Resources
from agentsim.engine.state import Asking, Call, Plan
from agentsim.errors import StateError, ToolError, explain
from agentsim.log.asides import Aside
from agentsim.log.chat import Chat, attend
from agentsim.log.events import Event, Kind, origin
from agentsim.log.failures import is_failure
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.requests import Request
from agentsim.log.tree import ModelNode, ToolNode
from agentsim.mocks.catalog import ToolEntry

MAX_DEPTH = 20
_UNSET = object()

Calls = Sequence[tuple[ToolCall, Target]]
Keepers = dict[tuple[str, str | None, str], Keeper]
locate: "Callable[[], tuple[Branch, Call | None] | None]" = position.get


def branch_of(gate: Invocation) -> "Branch":
    """For our own adapters, which use more than an Invocation promises."""
    assert isinstance(gate, Branch)
    return gate


def changed() -> Changed:
    """For the body of a model call: what a fork has asked to be sent in place of the agent's."""
    found = locate()
    return (found and found[1] and found[1].changed) or UNCHANGED


def call_in_progress(gate: Gate) -> bool:
    """Whether the current code is one of this gate's own tools, mocks or models."""
    found = locate()
    if found is None or found[0].gate is not gate:
        return False
    return found[1] is None or found[1].state == "running"


class Branch(Invocation):
    def __init__(
        self,
        gate: Gate,
        agent: str,
        parent: Call | None,
        places: Places,
        context: contextvars.Context,
        keepers: Keepers,
        strand: str = "",
    ) -> None:
        self.gate, self.agent, self.parent, self.places = gate, agent, parent, places
        self.depth = 0 if parent is None else parent.depth + 1
        self.batch = Batch(gate.changed)
        self.aborted = False
        self.open_calls = self.last_asked = 0
        self._context, self._keepers, self.strand = context, keepers, strand
        self._beside: list[str] = []
        """The strand of each branch of this one's that is at work."""
        self._after_error = False
        self.scope: object = strand
        self.sides: dict[str, Branch] = {}
        """Conversations that its own code keeps, by strand. They count as a part of it."""

    @property
    def resources(self) -> Resources:
        return self.gate.settings.resources

    @property
    def busy(self) -> bool:
        """Whether the agent's own code is on its way to a call."""
        waits = self.open_calls or self._beside or any(s.open_calls for s in [*self.sides.values()])
        return not waits or self.batch.under_way

    @property
    def is_alone(self) -> bool:
        """Whether the running call is all that its run has under way."""
        return len(self.gate.calls) == len(self.gate.branches) == 1 and not self.batch.calls

    def has_announced(self, step: int) -> bool:
        """Whether it is a call that a model has asked for, and that is not at the gate yet."""
        return any(step in part.batch.calls for part in (self, *self.sides.values()))

    def side(self, name: str) -> "Branch":
        if (side := self.sides.get(name)) is None:
            side = self.sides[name] = self._twin(self.agent, self.strand + name)
        return side

    def _twin(self, agent: str, strand: str, alone: bool = True) -> "Branch":
        places = self.places._replace(alone=alone and self.places.alone)
        return Branch(self.gate, agent, self.parent, places, self._context, self._keepers, strand)

    def keeper(self, agent: str, lane: str | None) -> Keeper:
        if (keeper := self._keepers.get(key := (agent, lane, self.strand))) is None:
            keeper = self._keepers[key] = Keeper()
        return keeper

    async def model(
        self,
        chat: Chat,
        run: Callable[[], Awaitable[Any]] | None,
        *,
        agent: str | None = None,
        lane: str | None = None,
    ) -> Reply:
        return await self.ask(chat, Asking(run, handlers.on_the_stack), agent, lane)

    async def ask(
        self,
        chat: Chat,
        asking: Asking,
        agent: str | None = None,
        lane: str | None = None,
        node: ModelNode | None = None,
    ) -> Reply:
        """As `model`. `node` is the recorded call that this is, for a loop that knows."""
        gate, batch = self.gate, self.batch
        if hogs_loop(gate):
            await asyncio.sleep(0)
        self._end_if_given_up()
        if batch.calls and node is None:
            self._passed_over(batch.forget(lane))
        if self.aborted:
            raise TurnAborted
        call = Call(0, agent or self.agent, self.parent, self.depth, lane, self.scope)
        request = self._request(chat, call)
        call.chat, call.request, call.asking = chat, request, asking
        call.after_error, self._after_error = self._after_error, False
        call.after_repeat, gate.late_repeat = gate.late_repeat, None
        matching.place_model_call(gate, self.places, call, request, node)

        self.last_asked = call.step
        if gate.changes.all:
            try:
                apply_changes(gate, call)
            except Exception as error:  # It is the fork's fault, and no handler's to take.
                gate.fail(error)
                raise
        chats, attending = (
            (chat,) if call.chat is chat else (chat, call.chat),
            Attending(gate, call),
        )
        for each in chats:
            attend(each, attending)
        self.open_calls += 1
        try:
            reply, announced = await pass_through(gate, call, answer_model, self._context_for)
        finally:
            self.open_calls -= 1
            for each in chats:
                attend(each, None)
        for tool in announced:
            batch.calls[tool.step] = tool
        if self.open_calls:  # Another lane waits, so this one has to be counted by itself.
            batch.let_the_rest_start()
        return reply

    def _end_if_given_up(self) -> None:
        """A framework may take a cancellation for a tool's failure, and go on to another call."""
        if self.gate.closed or (self.parent is not None and self.parent.cancelled_for == "outer"):
            raise asyncio.CancelledError

    def _request(self, chat: Chat, call: Call) -> Request:
        agent, lane = call.agent, call.lane
        keeper = self.keeper(agent, lane)
        messages, call.offers_new_tools = keeper.take(chat)
        if call.offers_new_tools:
            entries = (ToolEntry(agent, tool.name, tool.description) for tool in chat.tools)
            self.gate.settings.catalog.add(entries)
        return Request(
            0,
            self.gate.book.turn,
            agent,
            self.parent.step if self.parent else None,
            messages,
            keeper.tools,
            chat.model,
            keeper.settings,
            chat.position,
            chat.exact,
            lane,
            self.strand,
        )

    async def tool(
        self, request: ToolCall, target: Target, *, agent: str | None = None
    ) -> ToolResult:
        if hogs_loop(self.gate):
            await asyncio.sleep(0)
        self._end_if_given_up()
        call = self._claim(request, agent or self.agent)
        call.target = target
        self.open_calls += 1
        try:
            result = await pass_through(self.gate, call, answer_tool, self._context_for)
        finally:
            self.open_calls -= 1
        self._after_error |= is_failure(result.output, result.is_error, result.source)
        self.aborted |= result.is_error and result.source == "guard"
        return result

    async def tools(self, batch: Calls) -> list[ToolResult]:
        results: list[ToolResult | None] = [None] * len(batch)
        await self.tools_into(batch, results)
        return [result for result in results if result is not None]

    async def tools_into(self, batch: Calls, results: list[ToolResult | None]) -> None:
        """`results` is filled in place, so a cancellation loses none."""

        async def one(index: int) -> None:
            results[index] = await self.tool(*batch[index])

        async with asyncio.TaskGroup() as group:
            for index in range(len(batch)):
                group.create_task(one(index))

    async def approvals(self, requests: Sequence[ToolCall]) -> list[Decision]:
        """Wait for a decision on each call. The loop then brings it, or answers it itself."""

        async def decide(call: Call) -> Decision:
            try:
                return await pass_through(self.gate, call, answer_approval, self._context_for)
            finally:
                self.open_calls -= 1
                call.needs_approval, self.batch.calls[call.step] = False, call
                call.pass_over()

        calls = [self._claim(request, self.agent) for request in requests]
        for call in calls:
            call.needs_approval = True
        self.open_calls += len(calls)
        return await asyncio.gather(*map(decide, calls))

    def report(
        self, request: ToolCall, output: Any, *, is_error: bool = False, not_held: bool = False
    ) -> None:
        call = self._claim(request, self.agent)
        result = succeeded(output, "real")
        result.is_error = is_error
        if call.verdict is not None and call.verdict.repeat_level == "abort":
            result, self.aborted = from_guard(call.verdict), True
        for node in (call.past, call.recorded):
            if isinstance(node, ToolNode) and node.output and origin(node.output) == "guard":
                result = ToolResult(node.output.output, node.output.output, "guard", True)
                self.aborted |= node.output.is_error
        self._after_error |= is_failure(result.output, result.is_error, result.source)
        self._passed_over([call])
        recorder.log_output(self.gate, call, result, not_held=not_held)
        self.gate.retire(call)

    def _claim(self, request: ToolCall, agent: str) -> Call:
        if (call := self.batch.claim(request)) is None:
            call = Call(0, agent, self.parent, self.depth, None, self.scope)
            matching.place_tool_call(self.gate, self.places, call, request)
        return call

    def _passed_over(self, calls: Sequence[Call]) -> None:
        self.gate.book.unlogged.unheld |= {call.step: True for call in calls}

    def handoff(self, to: str) -> None:
        self.note("agent_handoff", to_agent=to, text=f"{self.agent} hands over to {to}.")
        self.agent = to

    def error(self, text: str) -> None:
        self.note("error", text=text, is_error=True)

    def failed_attempt(self, error: BaseException) -> None:
        """Log a failure that a handler inside the running model call has taken."""
        found = locate()
        if found is not None and (call := found[1]) is not None and call.state == "running":
            recorder.log_error(self.gate, call, explain(error), error)

    def note_update(self, node: str, update: Any) -> None:
        book = self.gate.book
        book.write_aside(Aside("update", update, self.agent, book.last_step + 1, node=node))
        self.gate.settings.listeners()

    def note(self, kind: Kind, **fields: Any) -> None:
        """Log an event that is no call."""
        self.log_note(Event(kind=kind, step=0, turn=0, agent=self.agent, time=time(), **fields))

    def log_note(self, event: Event) -> None:
        matching.place_note(self.gate, self.places, self.parent, event)

    def log_unanswered(self, node: ModelNode) -> None:
        """Log a recorded model call that only failed, for a loop that follows the recording."""
        assert self.gate.replay is not None
        request = dataclasses.replace(self.gate.replay.script.requests[node.step])
        call = Call(0, request.agent, self.parent, self.depth)
        matching.place_model_call(self.gate, self.places, call, request, node)
        recorder.log_recorded_failure(self.gate, call, node)

    @contextmanager
    def child(self, agent: str, worker: object = None, alone: bool = False) -> Iterator["Branch"]:
        """`worker` is the task or thread that asks, if that is not on the gate's loop."""
        worker = worker or asyncio.current_task()
        found = locate()
        call = found[1] if found else None
        if call is None or call.tool is None or call.plan is None:
            raise StateError("A sub-agent can only start inside a tool call.")
        if call.depth >= MAX_DEPTH and call.recorded is None:
            raise ToolError(
                f"{agent} was not started, as sub-agents nest at most {MAX_DEPTH} deep. "
                "Does an agent call itself without end?"
            )
        if call.inner is None or call.strands is None:
            call.inner, call.strands = {}, {}
            if not call.target.delegates:
                self.gate.book.unlogged.effectful[call.step] = call.target.owner
        # Runs that one task starts come one after another, and so in the same order each time.
        strand = call.strands.setdefault(worker, str(len(call.strands) or ""))
        past, recorded = (
            n if isinstance(n, ToolNode) else None for n in (call.past, call.recorded)
        )
        places = Places(past, recorded, alone or call.target.delegates or worker is call.task)
        child = Branch(self.gate, agent, call, places, call.plan.context, {}, strand)
        call.sub_agents += 1
        try:
            with child.alive():
                yield child
        finally:
            call.sub_agents -= 1
            call.aborted_inside |= child.aborted

    @contextmanager
    def branch(
        self, agent: str, strand: str | None = None, alone: bool = True
    ) -> Iterator["Branch"]:
        if strand is None:
            names = (f"{self.strand}.{n}" if n else self.strand for n in itertools.count())
            strand = next(name for name in names if name not in self._beside)
        branch = self._twin(agent, strand, alone)
        self._beside.append(strand)
        try:
            with branch.alive():
                yield branch
        finally:
            self._beside.remove(strand)
            self.aborted |= branch.aborted

    @contextmanager
    def alive(self) -> Iterator[None]:
        outer = position.get()
        position.set(here := (self, None))
        self.gate.branches.add(self)
        try:
            yield
            for part in (self, *self.sides.values()):
                self._passed_over([*part.batch.calls.values()])
        finally:
            self.batch.forget(every_lane=True)
            self.gate.branches.discard(self)
            if position.get() is here:  # A generator may be closed from another context.
                position.set(outer)
            self.gate.changed()

    def _context_for(self, call: Call, plan: Plan) -> contextvars.Context:
        """The releaser's context, with whatever the agent's framework has set on top."""
        context = current = contextvars.copy_context()
        if plan.context is not self._context:  # Otherwise the current context grew from it.
            context = plan.context.copy()
            for variable, value in current.items():
                if self._context.get(variable, _UNSET) is not value:
                    context.run(variable.set, value)
        context.run(position.set, (self, call))
        return context
