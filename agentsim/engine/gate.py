"""Where one run's calls arrive, wait and leave. Nothing here waits, or knows of a clock."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Protocol

from agentsim.engine.asked import AskedCalls
from agentsim.engine.breakpoints import Pauses
from agentsim.engine.call import Actor, Call, FunctionCall, ModelCall, Plan
from agentsim.engine.changes import Changes
from agentsim.engine.failures import ModelFailures
from agentsim.engine.logbook import Logbook
from agentsim.engine.playback.cursor import Playback
from agentsim.engine.playback.effects import PastEffects
from agentsim.engine.playback.index import Node, has_ended
from agentsim.engine.request_cache import RequestCache
from agentsim.engine.settings import Settings
from agentsim.log.events import Event
from agentsim.log.same_calls import CallKey
from agentsim.log.tree import ToolNode
from agentsim.repeats.guard import required_by_schema
from agentsim.repeats.watcher import Watcher


class Driver(Protocol):
    """Something that is offered each call as it becomes pending, and may release it."""

    halted: bool

    @property
    def takes_more(self) -> bool: ...

    def offer(self, call: Call) -> None: ...


class Gate:
    """The state of one run. It is changed from one thread, and may be read from any."""

    def __init__(self, settings: Settings, seed: object = None, is_sandboxed: bool = False) -> None:
        self.settings, self.seed, self.is_sandboxed = settings, seed, is_sandboxed
        self.book, self.playback, self.changes = Logbook(), Playback(), Changes()
        self.past = PastEffects()
        self.watcher = Watcher(settings.repeats, self._requires)
        self.request_cache = RequestCache()
        self.closed = False
        self.has_own_process = False
        """Whether the agent is a script, whose memory and folder are this run's alone."""
        self.is_cut_off = False
        """Whether a Stop has ended that process, so that to go on takes a rewind."""
        self.calls: dict[int, Call] = {}
        """The pending and running calls, by step."""
        self._pending: set[Call] = set()
        self.actors: set[Actor] = set()
        self.drivers: list[Driver] = []
        self.pauses = Pauses()
        self.blocked_loops: Counter[object] = Counter()
        """The program's event loops whose threads wait at the gate in a sync call."""
        self.is_concurrent = False
        """Whether the agent has ever had code running that the gate cannot count."""
        self.late_repeat: Event | None = None
        """A detection that was made on an output, with no model call asked for since."""
        self.failures = ModelFailures()
        self.fault: BaseException | None = None
        """The command in progress raises this, because a framework might swallow it."""
        self.refusal: Exception | None = None
        """Why the code was stopped at an effect. It is then no longer the program that it was."""
        self.warnings: dict[str, str] = {}
        """The command in progress gives these. They are keyed by their subject."""
        self.draws: Counter[str] = Counter()
        """How many seeds have been made for `chat.random`, by the call's place."""
        self.asked = AskedCalls()
        self.opening: str | None = None
        """The user's first message."""
        self.ancestors: tuple[str, ...] = ()
        """The `run_id` of each run that this one was forked from, the nearest first."""
        self.made_up: dict[CallKey, tuple[object, Event]] = {}
        """What `played_by` has made up here and in the parent, each with that mock if known."""
        self.mocks_every_tool = False
        """Whether `from_logs` was on for whoever released the latest model call."""
        self._mock_uses: dict[tuple[int, str], tuple[object, int]] = {}
        self._is_settled = self._expects_unannounced = False

    def _requires(self, event: Event, name: str) -> bool:
        """Where neither a schema nor a signature says, no live call is taken for a repeat."""
        asker = self.calls.get(event.model_step or 0)
        requests = {asker.step: asker.request} if isinstance(asker, ModelCall) else {}
        by_schema = required_by_schema(requests, event)
        by_signature = self.settings.catalog.required_by_signature(event.tool or "")
        if by_schema is None and by_signature is None:
            return self.playback.replay is None
        return name in (by_schema or ()) or name in (by_signature or ())

    @property
    def is_repeating(self) -> bool:
        """Whether the agent's code is doing what it has done before, in a playback's log.

        A run that is closed with nothing new in it stays so: to unwind it runs `finally` blocks.
        """
        playback, cut = self.playback, self.playback.cut
        if self.past.has_gone_live:
            return False
        if cut is not None:
            return not (cut.ends_live and playback.is_beyond_the_last_call)
        return playback.following or self.closed or self.past.is_final

    # Calls

    def admit(self, call: Call) -> None:
        """Make `call` pending. A driver may release it before this returns."""
        call.move_to("pending")
        call.plan, self.calls[call.step], self._is_settled = None, call, False
        call.actor.open_calls.add(call)
        self._pending.add(call)
        if call.made_at:
            self.expect_more()
        for driver in self.drivers:
            if not driver.halted and call.plan is None:
                driver.offer(call)
        if call.plan is None:
            self.changed()

    def release(self, call: Call, plan: Plan) -> None:
        call.move_to("running")
        call.plan = plan
        self._pending.discard(call)
        if isinstance(call, ModelCall):
            call.failure = None
            if plan.caller is not None:
                self.mocks_every_tool = plan.caller.mocks_every_tool(self.settings.mocks)
        if not (self.past.has_gone_live or self.playback.cut or plan.source == "replay"):
            recorded = self.playback.following and self.playback.recorded(call.logged)
            has_more = isinstance(recorded, ToolNode) and recorded.inside
            self.past.has_gone_live = not (has_more or (recorded and has_ended(recorded)))
        self.changed()

    def retire(self, call: Call) -> None:
        call.move_to("done")
        self.calls.pop(call.step, None)
        others = call.actor.open_calls
        others.discard(call)
        self._pending.discard(call)
        self._is_settled = False
        # The calls of one reply are awaited together. After any other, the code goes on at once.
        if call.made_at or (others and not all(_of_one_reply(call, o) for o in others)):
            self.expect_more()
        self.changed()

    def announce_again(self, call: FunctionCall) -> None:
        """Hand a call that was decided back to its loop, which brings it or answers it itself."""
        call.move_to("announced")
        call.needs_approval, call.actor.announced[call.step] = False, call
        self.changed()

    def pass_over(self, calls: Iterable[FunctionCall]) -> None:
        """Note that the agent's loop has gone on without bringing these announced calls."""
        for call in list(calls):
            call.actor.announced.pop(call.step, None)
            self.book.mark(call.step, "passed_over")

    def open_calls(self, state: str) -> list[Call]:
        return [call for _, call in sorted(self.calls.copy().items()) if call.state == state]

    def count_use(self, mock: object, tool: str, change: int = 1) -> None:
        uses = self.uses_of(mock, tool) + change
        self._mock_uses[id(mock), tool] = (mock, uses)  # The mock's id stays its own.

    def uses_of(self, mock: object, tool: str) -> int:
        return self._mock_uses.get((id(mock), tool), (mock, 0))[1]

    # A model's failure that comes back out of the agent's code

    def note_let_out(self, call: FunctionCall, error: BaseException) -> None:
        """Note that a tool has failed because a model inside it did. That may end the turn."""
        self.book.mark(call.step, "model_failed")
        self.failures.note_let_out(call, error)
        self.expect_more()
        if self.failures.to_retry:  # It was still running when another failure ended the turn.
            self.offer_retries(error)

    def offer_retries(self, error: BaseException) -> None:
        """Offer to retry the model call that has ended the turn, and any that failed beside it.

        Of several failures in one batch of tool calls, only one comes out.
        """
        for failure in (error, *self.failures.unanswered()):
            if (call := self.failures.call_behind(failure)) is not None and call.state == "done":
                self._offer_retry(call, failure)

    def _offer_retry(self, call: ModelCall, error: BaseException) -> None:
        """Show a failed call as pending. No code waits for it, so to release it takes a rewind."""
        self.book.mark(call.step, "unhandled")
        self.failures.to_retry.add(call.step)
        if self.playback.cut is None:
            self.halt()
        call.move_to("pending")
        call.plan, call.failure, call.logged, self.calls[call.step] = None, error, None, call
        self._pending.add(call)
        self.changed()

    # Pauses

    @property
    def held_by_breakpoints(self) -> dict[int, str]:
        """Why, by step."""
        return self.pauses.held(self.settings.breakpoints, self.open_calls("pending"), self.quiet)

    def hits_breakpoint(self, call: Call) -> bool:
        if is_hit := self.pauses.hits(self.settings.breakpoints, call):
            self.changed()
        return is_hit

    def pass_breakpoints(self, seen: Collection[int]) -> None:
        """End the holds at these steps. A breakpoint that holds nothing yet stays in force."""
        if seen and (steps := self.held_by_breakpoints.keys() & seen):
            self.pauses.let_pass(steps)
            self.changed()

    @property
    def quiet(self) -> bool:
        """Whether nothing can change until a call is released."""
        return not any(map(self.can_go_on, self.calls.copy().values())) and not self.busy

    @property
    def busy(self) -> bool:
        """Whether more calls may be about to be pending."""
        if any(not (actor.open_calls or actor.branches) for actor in self.actors.copy()):
            return True  # An agent's own code is between two calls.
        tools = (call for call in self.calls.copy().values() if isinstance(call, FunctionCall))
        return any(c.had_sub_agent and self.can_go_on(c) for c in tools) or self.is_settling

    @property
    def is_settling(self) -> bool:
        """Whether a call is pending, and others may come that nothing can count."""
        if self._is_settled or not self._pending:
            return False
        announced = (actor.announced for actor in self.actors.copy() if not actor.is_program)
        return self._expects_unannounced or any(announced)

    def expect_more(self) -> None:
        """Note that code is running beside the calls, as a new thread is, and may bring one."""
        self._is_settled, self._expects_unannounced, self.is_concurrent = False, True, True

    def settle(self) -> None:
        """Stop waiting for calls that may come. One that does is pending from then on."""
        self._is_settled, self._expects_unannounced = True, False
        self.changed()

    def can_go_on(self, call: Call) -> bool:
        """Return False also for a call whose event loop is blocked until another is released."""
        return call.is_working and not (self.blocked_loops[call.event_loop] and self._pending)

    def may_yet_come(self, node: Node) -> bool:
        """Return whether a playback is to wait for a logged call that has not reached the gate."""
        playback, cut = self.playback, self.playback.cut
        if not playback.is_matching or playback.has_strayed or playback.is_settled(node):
            return False
        if node.step in playback.index.marked("passed_over") or (cut and not cut.owes(node)):
            return False
        if isinstance(node, ToolNode) and node.request.model_step is not None:
            # One with no outcome to give may well wait its turn behind another that is pending.
            is_announced = any(node.step in actor.announced for actor in self.actors)
            return is_announced and (cut is None or node.step in cut.kept)
        parent = playback.index.parent_of(node)
        is_open = parent is None or (parent in self.calls and self.calls[parent].state == "running")
        return is_open and node.step not in playback.came_up

    def halt(self) -> None:
        """Make every driver stop releasing calls."""
        for driver in self.drivers:
            driver.halted = True
        self.changed()

    def fail(self, error: BaseException) -> None:
        self.fault = self.fault or error
        self.halt()

    def changed(self) -> None:
        self.settings.listeners.notify()


def _of_one_reply(call: Call, other: Call) -> bool:
    if not (isinstance(call, FunctionCall) and isinstance(other, FunctionCall)):
        return False
    return call.model_step is not None and call.model_step == other.model_step
