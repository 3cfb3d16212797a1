"""Releasing calls as they come: for `run`, and for a fork that is catching up."""

from collections.abc import Callable

from agentsim.engine.call import Call, Plan
from agentsim.engine.gate import Gate
from agentsim.engine.playback.index import Node, has_ended
from agentsim.engine.resolve import Hold, resolve
from agentsim.errors import Refusal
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
        self._command, self._accepted = command, 0
        self._queue: dict[Call, Plan] = {}
        self._paused = False
        """Whether a breakpoint or the cap was met. What was accepted before is still released."""
        self.halted = False
        self.reason: str | None = None
        """Why a call was left pending."""

    @property
    def takes_more(self) -> bool:
        return not (self.halted or self._paused)

    @property
    def has_queued(self) -> bool:
        return not self.halted and any(call.state == "pending" for call in self._queue)

    def offer(self, call: Call) -> None:
        if self._paused:
            return
        if self._cap is not None and self._accepted >= self._cap:
            self._paused, self.reason = True, f"Paused after max_steps={self._cap} calls."
            return
        if self._until is not None and self._breaks_at(call, self._until):
            return
        try:
            plan = resolve(self._gate, call, self._caller)
        except Refusal as refusal:
            self._gate.fail(refusal)
            return
        if isinstance(plan, Hold):
            self.reason = plan.explain(call)
            return
        plan.released_by = self._command
        self._accepted += 1
        if plan.node is not None and self._must_wait(call, plan, plan.node):
            self._queue[call] = plan
        else:
            self._release(call, plan)

    def next_in_order(self) -> Call | None:
        """Return the queued call whose outcome is due, if there is one."""
        due = self._gate.playback.due() if self.has_queued else None
        queued = (call for call, plan in self._queue.items() if plan.node is due)
        return next((call for call in queued if call.state == "pending"), None)

    def release_next(self) -> None:
        def row(call: Call) -> tuple[bool, int]:
            node = self._queue[call].node
            assert node is not None
            return not has_ended(node), node.ended

        self._queue = {call: plan for call, plan in self._queue.items() if call.state == "pending"}
        call = self.next_in_order() or min(self._queue, key=row)
        self._release(call, self._queue.pop(call))

    def _must_wait(self, call: Call, plan: Plan, node: Node) -> bool:
        if node is not call.logged:
            return False
        if isinstance(node, ToolNode) and node.inside:
            if plan.runs_body:
                return False  # What is inside it comes first.
            self._gate.playback.pass_over_inside(node)
        return node is not self._gate.playback.due()

    def _release(self, call: Call, plan: Plan) -> None:
        book = self._gate.book
        if self._gate.playback.cut is None:
            # What really runs must find the log whole, and be in it at once.
            book.holds_back = plan.source == "replay"
            if not book.holds_back:
                book.flush()
        self._gate.release(call, plan)

    def _breaks_at(self, call: Call, until: Callable[[Call], object]) -> bool:
        self._gate.book.flush()  # A predicate may read the log.
        try:
            self._paused = bool(until(call))
        except Exception as error:
            self._gate.fail(error)
        return not self.takes_more
