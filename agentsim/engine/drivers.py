"""Two things that release calls as they come: a run, and a fork that is catching up."""

from collections.abc import Callable

from agentsim.engine.calls import Call, Plan
from agentsim.engine.gate import Gate
from agentsim.engine.planning import plan, runs_again
from agentsim.engine.prefix import Prefix
from agentsim.mocks.scopes import Caller


class Run:
    """Releases every call that it can, until a breakpoint or its cap."""

    def __init__(
        self, gate: Gate, caller: Caller, until: Callable[[Call], object] | None, cap: int | None
    ) -> None:
        self._gate, self._caller, self._until, self._cap = gate, caller, until, cap
        self._released = 0
        self.halted = False
        self.reason: str | None = None
        """Why a call was left pending."""

    def offer(self, call: Call) -> None:
        if self._cap is not None and self._released >= self._cap:
            self.halted, self.reason = True, f"Paused after max_steps={self._cap} calls."
        elif self._until is None or not self._breaks_at(call, self._until):
            planned = plan(self._gate, call, self._caller)
            if isinstance(planned, str):
                self.reason = held(call, planned)
                return
            planned.released_by = self
            self._released += 1
            self._gate.release(call, planned)

    def _breaks_at(self, call: Call, until: Callable[[Call], object]) -> bool:
        if call.stopped_at:
            return False
        try:
            if until(call):
                call.stopped_at = self.halted = True
        except Exception as error:
            self._gate.fail(error)
        return self.halted


def held(call: Call, why: str) -> str:
    return f"Step {call.step} ({call.tool or 'the model'}) stays pending: {why}."


class CatchUp:
    """Answers the calls of a prefix from it, in their recorded order, and no others."""

    def __init__(self, gate: Gate, prefix: Prefix, caller: Caller) -> None:
        self._gate, self._prefix, self._caller = gate, prefix, caller
        self.halted = False

    def offer(self, call: Call) -> None:
        node, prefix = call.original, self._prefix
        if node is not None and (
            node is prefix.next_due()
            or prefix.enters(node, call.target.delegates)
            or prefix.drops(node)
        ):
            self._release(call)

    async def run(self) -> None:
        """Return when the turn is over, or all that is pending is beyond the prefix."""
        gate = self._gate
        while True:
            await gate.until(lambda: self._due() or gate.quiet)
            waiting = [c for c in gate.open_calls("pending") if self._prefix.answers(c.original)]
            if not waiting or self.halted:
                await gate.until(lambda: gate.quiet)
                return
            self._release(min(waiting, key=lambda c: c.original.ended if c.original else 0))

    def _due(self) -> bool:
        due = self._prefix.next_due()
        call = self._gate.calls.get(due.step) if due else None
        return call is not None and call.state == "pending" and call.original is due

    def _release(self, call: Call) -> None:
        node, context = call.original, self._caller.context
        enters = self._prefix.enters(node, call.target.delegates)
        if self._prefix.answers(node) or not enters:
            runs_body = enters or runs_again(self._gate, call, node, self._caller)
            planned = Plan("replay", context, node=node, runs_body=runs_body)
        else:
            # The call goes on beyond the prefix; in a replay, its recording still has the output.
            replay = self._gate.replay
            recorded = call.recorded if replay and not replay.script.real_tools else None
            planned = Plan("real", context, node=recorded, runs_body=True)
        self._gate.release(call, planned)
