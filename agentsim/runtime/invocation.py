"""The gate as an agent's loop sees it. Every adapter, ours too, works through this class."""

import asyncio
import contextvars
import itertools
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import time
from typing import Any, Literal, TypeVar

from agentsim.engine import arrivals, writer
from agentsim.engine.call import Actor, Call, FunctionCall
from agentsim.engine.targets import Decision, ModelTarget, Target, ToolResult
from agentsim.errors import StateError, ToolError
from agentsim.hooks import position
from agentsim.hooks.position import Owner, Position
from agentsim.log.asides import Aside
from agentsim.log.chat import Chat, attend
from agentsim.log.copier import Copier
from agentsim.log.events import ConversationKey, Event
from agentsim.log.messages import Messages
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.tree import ToolNode
from agentsim.log.values import capture
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.execute import answer_approval, answer_model, answer_tool, pass_through
from agentsim.runtime.overrides import apply_override
from agentsim.runtime.recorded_place import RecordedPlace
from agentsim.runtime.resources import Resources
from agentsim.runtime.running import RunningCall
from agentsim.runtime.waiting import AsyncGate, GatePortal

T = TypeVar("T")
Copiers = dict[tuple[object, ...], Copier]

MAX_DEPTH = 20


class Invocation:
    """One agent's work on one request: a user's turn, or one call of a sub-agent.

    An adapter passes each model call to `model` and each tool call to `tool`. Both wait until the
    user releases the call. Repeats are counted per invocation.

    Use it only on the loop that calls `turn`, and never block that loop: `portal()` leads there
    from another thread. Pass all of a reply's calls together, as a pause waits only a moment for
    the rest. Give the `Chat` its `tools`, `model` and `settings` to have them kept with the
    request. Put what a provider needs back, such as a thinking signature, in `Reply.data`, which
    is saved, and do not change a reply. After the guard's abort, `model` raises to end the turn:
    let that propagate. `resources.hold(thing, release)` awaits `release()` when the simulator
    closes.
    """

    _gate: AsyncGate
    _actor: Actor
    _context: contextvars.Context
    """The context from which the invocation's code has grown."""
    _copiers: Copiers
    _owner: Owner

    @staticmethod
    def current() -> "Invocation | None":
        """Return the invocation that the running code belongs to, for a hook that is given none."""
        here = position.of_context()
        invocation: Invocation | None = here.owner.invocation if here else None
        return invocation

    @staticmethod
    def current_call() -> RunningCall | None:
        """Return the call whose body the running code is, if any."""
        here = position.of_context()
        call: RunningCall | None = here.owner.call if here else None
        return call

    @property
    def agent(self) -> str:
        return self._actor.agent

    @agent.setter
    def agent(self, name: str) -> None:
        self._actor.agent = name

    @property
    def resources(self) -> Resources:
        """What the simulator holds until it closes."""
        return self._gate.resources

    # Calls

    async def model(
        self,
        chat: Chat,
        run: Callable[[], Awaitable[Any]] | ModelTarget | None,
        *,
        agent: str | None = None,
        lane: str | None = None,
        path: str | None = None,
    ) -> Reply:
        """Get the model's reply: from `run()`, a recording, or a person. Each call has an id.

        A model's failure is raised here. If it ends the turn, the call is pending again. `lane`
        tells apart parts of one agent that call its model in parallel, and `path` a program's.
        """
        gate, agent = self._gate, agent or self._actor.agent
        if gate.take_turns():
            await asyncio.sleep(0)
        self._end_if_given_up()
        messages = chat.messages
        if not isinstance(messages, Messages):
            messages = self.copier(lane, agent).update_from_dicts(messages)
        target = run if isinstance(run, ModelTarget) else ModelTarget(run)
        key = ConversationKey(self._actor.path if path is None else path, lane)
        call = arrivals.model_call(gate, self._actor, agent, key, chat, messages, target)
        call.made_at = self.path if self._actor.is_program else ""
        if gate.changes.all or gate.changes.unwrapper:
            try:
                apply_override(gate.changes, call)
            except Exception as error:  # It is the fork's fault, and no handler's to take.
                gate.fail(error)
                raise
        running = self._running(call)
        if target.on_arrival is not None:
            target.on_arrival(running)
        # The agent's code may stream to either chat: its own, or the one that a fork has changed.
        attend(running, chat, call.chat)
        try:
            return await pass_through(gate, call, running, answer_model)
        finally:
            attend(None, chat, call.chat)

    async def tool(
        self, request: ToolCall, target: Target, *, agent: str | None = None
    ) -> ToolResult:
        """Get a tool call's result. A failure is a result too: this raises only when cancelled."""
        call = self._arrive(request, agent)
        call.target = target
        return await pass_through(self._gate, call, self._running(call), answer_tool)

    async def tools(self, batch: Sequence[tuple[ToolCall, Target]]) -> list[ToolResult]:
        """Make parallel calls, and return their results in the same order."""
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.tool(*pair)) for pair in batch]
        return [task.result() for task in tasks]

    async def approvals(self, requests: Sequence[ToolCall]) -> list[Decision]:
        """Wait for `approve` or `reject` on each call. Then bring it to `tool`, or `report` it."""

        async def decide(request: ToolCall) -> Decision:
            call = self._arrive(request)
            call.needs_approval = True
            try:
                return await pass_through(self._gate, call, self._running(call), answer_approval)
            finally:
                self._gate.announce_again(call)

        return await asyncio.gather(*map(decide, requests))

    def report(
        self, request: ToolCall, output: Any, *, is_error: bool = False, not_held: bool = False
    ) -> None:
        """Log the result of a call that the framework answered without asking `tool`."""
        result = ToolResult(output, capture(output), "real", is_error)
        call = arrivals.tool_call(self._gate, self._actor, self.agent, None, request)
        writer.log_reported_output(self._gate, call, result, not_held)

    def announced(self, path: str | None = None) -> list[ToolCall]:
        """Return the calls that a model has asked for, and that the loop has not brought yet."""
        calls = self._actor.announced.copy().values()
        return [call.as_asked for call in calls if path in (None, call.conversation.path)]

    def announced_like(self, tools: set[str], arguments: dict[str, Any]) -> ToolCall | None:
        """Return the announced call of one of `tools` that the current code seems to be making."""
        call = arrivals.closest_announced(self._actor, tools, arguments, self.path)
        return call.as_asked if call else None

    def _end_if_given_up(self) -> None:
        """A framework may take a cancellation for a tool's failure, and go on to another call."""
        outer = self._gate.running.get(parent) if (parent := self._actor.parent) else None
        if self._gate.closed or (outer is not None and outer.is_being_stopped):
            raise asyncio.CancelledError

    def _arrive(self, request: ToolCall, agent: str | None = None) -> FunctionCall:
        self._end_if_given_up()
        path = self.path if self._actor.is_program else None
        return arrivals.tool_call(
            self._gate, self._actor, agent or self._actor.agent, path, request
        )

    def _running(self, call: Call) -> RunningCall:
        return RunningCall(self._gate, call, self, self._context)

    # What is no call

    def handoff(self, to: str) -> None:
        """Log that the agent named `to` takes over."""
        self._note(kind="agent_handoff", to_agent=to, text=f"{self.agent} hands over to {to}.")
        self.agent = to

    def error(self, text: str, *, ending: str | None = None) -> None:
        """Log something that went wrong outside any call, such as a framework's step cap.

        If it ends the turn, `ending` is "capped" or "unanswered", for an experiment to count it so.
        """
        self._note(kind="error", text=text, is_error=True, data=ending and {"ending": ending})

    def _note(self, **fields: Any) -> None:
        note = Event(step=0, turn=0, agent=self.agent, time=time(), **fields)
        writer.log_note(self._gate, self._actor, note)

    def update(self, node: str, values: Any) -> None:
        """Log what a graph's node has written to its state. A sub-agent's graph is left out."""
        if self._actor.parent is None:
            book = self._gate.book
            book.write([Aside("update", values, self.agent, book.last_step + 1, node=node)])
            self._gate.settings.listeners.notify()

    def printed(self, text: str, is_incidental: bool) -> bool:
        """Log what the current code prints, from any thread. Return whether to show it too."""
        gate, call = self._gate, self.current_call() or self._actor.parent
        here = position.current()
        path = here.path if here is not None and here.path else None

        def log() -> None:
            if text and not gate.closed:
                step = call.step if call else gate.book.last_step + 1
                inside = call is not None
                gate.book.write(
                    [Aside("print", text, self.agent, step, inside, path, is_incidental)]
                )
                gate.settings.listeners.notify()

        self.keep(GatePortal, self.portal).soon(log)
        return self.shows_printed

    @property
    def shows_printed(self) -> bool:
        gate = self._gate
        return not (self.is_in_experiment or gate.closed or gate.playback.cut or gate.past.is_final)

    # Other invocations

    @contextmanager
    def child(self, agent: str) -> Iterator["Invocation"]:
        """A sub-agent's invocation. Enter it inside the body of one of this one's tool calls."""
        gate, here, running = self._gate, position.current(), self.current_call()
        call = gate.calls.get(running.step) if running and running.is_open else None
        if here is None or running is None or not isinstance(call, FunctionCall):
            raise StateError("A sub-agent can only start inside a tool call.")
        if call.depth >= MAX_DEPTH and gate.playback.recorded(call.logged) is None:
            raise ToolError(
                f"{agent} was not started, as sub-agents nest at most {MAX_DEPTH} deep. "
                "Does an agent call itself without end?"
            )
        running.carry_on()
        assert call.plan is not None
        if not call.target.delegates:
            gate.book.mark(call.step, "own_code")
        path = "" if call.target.delegates else here.path
        path = _unused(path, agent, (actor for actor in gate.actors if actor.parent is call))
        actor = Actor(agent, call, call.logged if isinstance(call.logged, ToolNode) else None, path)
        call.had_sub_agent, call.sub_agents = True, call.sub_agents + 1
        has_company = bool(path or (here.started and not call.target.delegates))
        try:
            with at_work(new_invocation(gate, actor, call.plan.context, {}), has_company) as child:
                yield child
        finally:
            call.sub_agents -= 1
            call.aborted_inside |= actor.aborted

    @contextmanager
    def branch(self, agent: str) -> Iterator["Invocation"]:
        """An invocation for one of several agents that work side by side, with no call above."""
        own = self._actor
        actor = Actor(agent, own.parent, own.place, _unused(self.path, agent, own.branches))
        taken = {other.slot for other in own.branches}
        actor.slot = next(s for n in itertools.count() if (s := (*own.slot, n)) not in taken)
        branch = new_invocation(self._gate, actor, self._context, self._copiers)
        own.branches.append(actor)
        try:
            with at_work(branch, has_company=own.is_program and bool(self.path)):
                yield branch
        finally:
            own.branches.remove(actor)
            own.aborted |= actor.aborted
            if own.branches:  # Its code may go on to start another.
                self._gate.expect_more()

    # What hooks need to know

    @property
    def is_open(self) -> bool:
        """Whether its turn or its sub-agent's run is still going on."""
        return self._actor in self._gate.actors

    @property
    def is_aborted(self) -> bool:
        """Whether the guard has ended the turn."""
        return self._actor.aborted

    @property
    def turn(self) -> int:
        """The number of the user's turn. What comes before the first message is turn 0."""
        return self._gate.book.turn

    @property
    def allow_real(self) -> bool:
        return self._gate.settings.allow_real

    @property
    def mocks_every_tool(self) -> bool:
        return self._gate.mocks_every_tool

    @property
    def is_in_experiment(self) -> bool:
        return self._gate.settings.experiment is not None

    @property
    def recorded(self) -> RecordedPlace:
        """What a replay has logged for this invocation, for a loop that retells it."""
        return RecordedPlace(self._gate, self._actor)

    def is_model_failure(self, error: BaseException | None) -> bool:
        """Say whether `error` is, or comes of, what a model of this turn has raised."""
        return self._gate.failures.include(error)

    def add_tools(self, entries: Iterable[ToolEntry]) -> None:
        """Make tools known that have turned up during the run."""
        self._gate.settings.catalog.add(entries)

    def keep(self, key: object, make: Callable[[], T]) -> T:
        """Return what the hooks keep under `key` until a rewind or the end, made on first use."""
        kept = self._gate.kept
        found: T = kept[key] if key in kept else kept.setdefault(key, make())
        return found

    def copier(self, lane: str | None = None, agent: str | None = None) -> Copier:
        """Return what keeps the agent's history, so that only its new messages are copied."""
        key = (agent or self._actor.agent, lane, self._actor.slot)
        return self._copiers.get(key) or self._copiers.setdefault(key, Copier())

    def portal(self) -> GatePortal:
        """Return a new way to this invocation's loop, for the agent's own threads and loops."""
        return GatePortal(self._gate)

    def expect_more(self) -> None:
        """Say that code has been started which may make a call, so that a pause waits a moment."""
        self._gate.expect_more()

    # For a program

    @property
    def is_program(self) -> bool:
        return self._actor.is_program

    def as_program(self, earlier: "Invocation | None" = None) -> None:
        """Say that the user's own code makes the calls. It may go on from an `earlier` turn."""
        self._actor.is_program = True
        if earlier is not None:
            self._owner = earlier._owner  # noqa: SLF001
            self._owner.invocation = self
            position.move_to(Position(self._owner))
        self._owner.is_users_code = True

    @property
    def path(self) -> str:
        """The path of the conversation key for a call that the current thread or task makes."""
        here = position.current()
        return here.path if here is not None and self._actor.is_program else self._actor.path

    def log_for_control(self, kind: Literal["program", "result", "readings"], value: Any) -> None:
        """Log what the program's code is, what its turn has returned, or what a script has read."""
        book = self._gate.book
        book.write([Aside(kind, value, self.agent, book.last_step + 1)])

    def before_each_release(self, hook: Callable[[], None]) -> None:
        """Have `hook` called whenever the program is about to go on, for the rest of the run."""
        self._gate.release_hooks.append(hook)

    def count_repeats_in(self, scope: object, path: str | None = None) -> None:
        """Have the repeat rules count a conversation's calls only with those of that `scope`."""
        self._actor.repeat_scopes[self._actor.path if path is None else path] = scope


def gate_and_actor(invocation: Invocation) -> tuple[AsyncGate, Actor]:
    return invocation._gate, invocation._actor  # noqa: SLF001


def new_invocation(
    gate: AsyncGate, actor: Actor, context: contextvars.Context, copiers: Copiers
) -> Invocation:
    made = Invocation()
    made._gate, made._actor, made._owner = gate, actor, Owner(made)  # noqa: SLF001
    made._context, made._copiers = context, copiers  # noqa: SLF001
    return made


@contextmanager
def at_work(invocation: Invocation, has_company: bool = False) -> Iterator[Invocation]:
    """The gate counts the invocation for the block. With company, others may start or end too."""
    gate, actor = gate_and_actor(invocation)
    gate.actors.add(actor)
    if has_company:
        gate.expect_more()
    try:
        with position.at(Position(invocation._owner)):  # noqa: SLF001
            yield invocation
        gate.pass_over(actor.announced.values())
    finally:
        gate.actors.discard(actor)
        gate.expect_more() if has_company else gate.changed()


def _unused(path: str, agent: str, others: Iterable[Actor]) -> str:
    """Runs of one agent that nothing else tells apart are numbered as they come."""
    taken = {other.path for other in others if other.agent == agent}
    paths = itertools.chain([path], (f"{path}/#{n}".lstrip("/") for n in itertools.count(2)))
    return next(each for each in paths if each not in taken)
