"""What is remembered of one agent, in the main conversation or inside one tool call."""

from collections import Counter, deque
from dataclasses import dataclass

from agentsim.log.events import Event
from agentsim.log.failures import reads_as_error
from agentsim.repeats.guard import Streak
from agentsim.repeats.rules.interface import WINDOW, Finding, SeenCall


@dataclass(slots=True)
class RuleHold:
    """How a rule that learns from outputs blocks later calls.

    It stops the tool's next call, so that the model is told, and then any call of the loop.
    """

    finding: Finding
    keys: set[tuple[str, str]]
    tool: str | None

    def stops(self, call: SeenCall) -> bool:
        if call.tool == self.tool:
            self.tool = None
            return True
        return call.key in self.keys


class CallHistory:
    def __init__(self) -> None:
        self.recent: deque[SeenCall] = deque(maxlen=WINDOW)
        self._last_answered: dict[tuple[str, str], SeenCall] = {}
        self.streak: Streak | None = None
        self.holds: dict[str, RuleHold] = {}
        self.blocked: Counter[str] = Counter()
        """How many calls each enforcing rule has stopped in this turn."""

    def start_turn(self) -> None:
        self.streak = None
        self.holds.clear()
        self.blocked.clear()

    def add_call(self, call: Event, key: tuple[str, str], streak: int) -> SeenCall:
        seen = SeenCall(call.step, call.turn, call.model_step, key[0], call.arguments, key, streak)
        if len(self.recent) == WINDOW:
            oldest = self.recent[0]
            if self._last_answered.get(oldest.key) is oldest:
                del self._last_answered[oldest.key]
        self.recent.append(seen)
        return seen

    def add_output(self, output: Event, allow_progress: bool) -> SeenCall | None:
        """Record an output that is not the guard's, and return its call, or None if too old."""
        for call in reversed(self.recent):
            if call.step == output.step:
                break
        else:
            return None
        call.answered, call.output = True, output.output
        call.failed = output.is_error or reads_as_error(output.output)
        earlier = self._last_answered.get(call.key)
        if earlier is not None and earlier.turn == call.turn:
            if earlier.output == call.output:
                call.repeats = earlier.step
            elif allow_progress:
                call.progressed = True
                self._count_again_from(call)
        self._last_answered[call.key] = call
        if call.repeats is None and not call.failed:
            self.holds.clear()  # Something new has worked, so an old call may work now.
        return call

    def _count_again_from(self, call: SeenCall) -> None:
        streak = self.streak
        if streak is not None and streak.key == call.key and streak.first_step <= call.step:
            streak.first_step, call.streak = call.step, 1
            streak.count = sum(seen.step >= call.step for seen in self.recent)

    def hold(self, rule: str, finding: Finding, tool: str) -> None:
        keys = {seen.key for seen in self.recent if seen.step in finding.steps}
        self.holds[rule] = RuleHold(finding, keys, tool)
