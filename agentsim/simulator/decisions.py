"""The approvals that a person has given or refused, for experiments to decide alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from agentsim.engine.targets import Decision, PendingCall
from agentsim.log.events import Event
from agentsim.log.values import canonical


@dataclass(frozen=True)
class Decisions:
    latest: Mapping[tuple[str | None, str], Decision] = field(default_factory=dict)
    """By the tool and its arguments."""

    def with_those_in(self, events: Sequence[Event]) -> "Decisions":
        arguments = {e.step: e.arguments for e in events if e.kind == "function_call"}
        made = {
            (e.tool, canonical(arguments.get(e.step))): Decision(bool(e.output), e.text or "")
            for e in events
            if e.kind == "approval"
        }
        return Decisions({**self.latest, **made})

    def for_call(self, call: PendingCall) -> Decision | None:
        """Return the decision on the same call, or else the tool's, if all of those agree."""
        if (same := self.latest.get((call.tool, canonical(call.arguments)))) is not None:
            return same
        made = [decision for (tool, _), decision in self.latest.items() if tool == call.tool]
        return made[-1] if len({decision.approved for decision in made}) == 1 else None
