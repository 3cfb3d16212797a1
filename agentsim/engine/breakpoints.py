"""Where a run pauses, and which pending calls are held there. Nothing else keeps any of this.

A breakpoint holds a call from when a run or a play comes to it. It also holds a call that is
pending alone with nothing running, however the run got there, so that Run moves on from it.
A hold ends only for a command whose giver has seen it.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from agentsim.engine.call import Call, FunctionCall, ModelCall
from agentsim.log.names import names_tool


@dataclass(frozen=True)
class Breakpoints:
    """Where to pause: before these tools, after a tool's failure, before a repeated call."""

    tools: frozenset[str] = frozenset()
    error: bool = False
    repeat: bool = False

    def reason_to_pause(self, call: Call) -> str | None:
        if isinstance(call, FunctionCall):
            if self.repeat and call.repeat is not None:
                return f"Breakpoint: step {call.step} is a repeat."
            if any(calls_tool(call, name) for name in self.tools):
                return f"Breakpoint: step {call.step} calls {call.tool}."
        elif isinstance(call, ModelCall):
            if self.repeat and call.after_repeat is not None:
                return f"Breakpoint: step {call.after_repeat.step} was a repeat."
            if self.error and call.after_error:
                return f"Breakpoint: a tool failed before step {call.step}."
        return None


def calls_tool(call: Call, name: str) -> bool:
    return isinstance(call, FunctionCall) and names_tool(name, call.agent, call.tool)


class Pauses:
    """The steps at which one run has paused. `held` may be called from any thread."""

    def __init__(self) -> None:
        self._hit: set[int] = set()
        self._passed: set[int] = set()
        self._met_until: set[int] = set()

    def held(
        self, breakpoints: Breakpoints, pending: Sequence[Call], is_quiet: bool
    ) -> dict[int, str]:
        """Return why, by step, for each of the `pending` calls that a breakpoint holds."""
        is_alone = is_quiet and len(pending) == 1
        reached = (call for call in pending if is_alone or call.step in self._hit)
        return {call.step: why for call in reached if (why := self._reason(breakpoints, call))}

    def hits(self, breakpoints: Breakpoints, call: Call) -> bool:
        """Return whether a run or a play that has come to `call` must pause."""
        if self._reason(breakpoints, call) is None:
            return False
        self._hit.add(call.step)
        return True

    def let_pass(self, steps: Iterable[int]) -> None:
        self._passed.update(steps)

    def meets_until(self, until: Callable[[Call], object], call: Call) -> bool:
        """Return whether `run(until=)` must pause. It does so once for each call."""
        if call.step in self._met_until or not until(call):
            return False
        self._met_until.add(call.step)
        return True

    def carry_on_from(self, other: "Pauses", steps: Collection[int]) -> None:
        """Take over what `other` knows of these steps, in a run that is made again as it stood."""
        self._hit |= other._hit.intersection(steps)  # noqa: SLF001
        self._passed |= other._passed.intersection(steps)  # noqa: SLF001
        self._met_until |= other._met_until.intersection(steps)  # noqa: SLF001

    def _reason(self, breakpoints: Breakpoints, call: Call) -> str | None:
        return None if call.step in self._passed else breakpoints.reason_to_pause(call)
