"""Releasing calls as they come: for `run`, and for a fork that is catching up."""

from collections.abc import Callable

from agentsim.engine.gate import Gate
from agentsim.engine.responders import RerunRefused, respond
from agentsim.engine.revealing import SecretMissing
from agentsim.engine.script import has_ended
from agentsim.engine.state import Call, Plan
from agentsim.log.tree import ToolNode
from agentsim.mocks.scopes import Caller


class Releaser:
    """Releases every call that it can, until a breakpoint or its cap.

    A call that a playback answers is queued until its turn comes, so that outcomes are given in
    their logged order. If the one that is due cannot come, the earliest in the queue goes first.
    """

    def __init__(
        self,
        gate: Gate,
        caller: Caller,
        until: Callable[[Call], object] | None = None,
        cap: int | None = None,
        command: object = None,
    ) -> None:
        self._gate, self._caller, self._until, self._cap = gate, caller, until, cap
        self._playback, self._command = gate.past or gate.replay, command
        self._accepted = 0
        self._queue: dict[Call, Plan] = {}
        self._paused = False
        """A breakpoint or the cap has been met. What was accepted before it is still released."""
        self.halted = False
        self.reason: str | None = None
        """Why a call was left pending."""

    @property
    def takes_more(self) -> bool:
        return not (self.halted or self._paused)

    def offer(self, call: Call) -> None:
        if self._paused:
            return
        if self._cap is not None and self._accepted >= self._cap:
            self._paused, self.reason = True, f"Paused after max_steps={self._cap} calls."
            return
        if self._until is not None and self._breaks_at(call, self._until):
            return
        try:
            plan = respond(self._gate, call, self._caller)
        except (RerunRefused, SecretMissing) as refusal:
            self._gate.fail(refusal)
            return
        if isinstance(plan, str):
            self.reason = held(call, plan)
            return
        plan.released_by = self._command
        self._accepted += 1
        if self._playback is None:
            self._gate.release(call, plan)
        elif self._waits(call, plan):
            self._queue[call] = plan
        else:
            self._release(call, plan)

    async def drive(self) -> None:
        """Return when the turn is over, or all that is pending has to stay so."""
        gate = self._gate
        while True:
            await gate.until(lambda: self._next_in_order() or gate.quiet or gate.closed)
            self._queue = {c: p for c, p in self._queue.items() if c.state == "pending"}
            if self.halted or not self._queue:
                await gate.until(lambda: gate.quiet or gate.closed)
                if self.halted or not self._queue:
                    return
            call = self._next_in_order() or min(self._queue, key=self._row)
            self._release(call, self._queue.pop(call))

    def _waits(self, call: Call, plan: Plan) -> bool:
        playback, node = self._playback, plan.node
        if playback is None or node is None or node not in (call.past, call.recorded):
            return False
        if isinstance(node, ToolNode) and node.inside:
            if plan.runs_body:
                return False  # What is inside it comes first.
            playback.pass_over_inside(node)
        return node is not playback.due()

    def _next_in_order(self) -> Call | None:
        if self.halted or not self._queue or self._playback is None:
            return None
        due = self._playback.due()
        return next((c for c, p in self._queue.items() if p.node is due), None)

    def _row(self, call: Call) -> tuple[bool, int]:
        node = self._queue[call].node
        assert node is not None
        return not has_ended(node), node.ended

    def _release(self, call: Call, plan: Plan) -> None:
        gate = self._gate
        if gate.past is None:  # What really runs must find the log whole, and be in it at once.
            gate.book.holds_back = plan.source == "replay"
            if not gate.book.holds_back:
                gate.book.flush()
        gate.release(call, plan)

    def _breaks_at(self, call: Call, until: Callable[[Call], object]) -> bool:
        if call.stopped_at:
            return False
        self._gate.book.flush()  # A predicate may read the log.
        try:
            if until(call):
                call.stopped_at = self._paused = True
        except Exception as error:
            self._gate.fail(error)
        return not self.takes_more


def held(call: Call, why: str) -> str:
    return f"Step {call.step} ({call.tool or 'the model'}) stays pending: {why}."
