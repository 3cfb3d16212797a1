"""Follows a log event by event, and says which calls are repeats."""

from collections.abc import Iterable, Iterator, Sequence

from agentsim.log.events import USER, Event, starts_turn
from agentsim.repeats.guard import Streak, call_key
from agentsim.repeats.policy import RepeatPolicy, level_at, policy_for


class Watcher:
    """One per run. `policy` may be replaced at any time; None turns detection off."""

    def __init__(self, policy: RepeatPolicy | None) -> None:
        self.policy = policy
        self._streaks: dict[tuple[int | None, str], Streak] = {}

    def observe(self, event: Event) -> Sequence[Event]:
        """The `repeat_detected` events to log right after `event`."""
        if event.kind == "function_call":
            return self._on_call(event) if event.agent != USER else ()
        if starts_turn(event):
            self._streaks.clear()
        return ()

    def blocks(self, detection: Event) -> bool:
        """Whether a detection made on a `function_call` keeps that call from running."""
        if self.policy is None or not self.policy.enforce or detection.repeat_level == "notice":
            return False
        policy = policy_for(self.policy, detection.tool or "")
        return policy is not None and policy.enforce

    def _on_call(self, call: Event) -> Sequence[Event]:
        tool, invocation = call.tool or "", (call.parent, call.agent)
        policy = self.policy and policy_for(self.policy, tool)
        if policy is None:
            self._streaks.pop(invocation, None)
            return ()
        key = call_key(tool, call.arguments, policy.ignore)
        streak = self._streaks.get(invocation)
        if streak is None or streak.key != key:
            self._streaks[invocation] = Streak(key, call.step, call.arguments)
            return ()
        streak.extend(call.arguments, policy.ignore)
        if (level := level_at(policy, streak.count)) is None:
            return ()
        detection = Event(
            kind="repeat_detected",
            step=call.step,
            turn=call.turn,
            agent=call.agent,
            depth=call.depth,
            parent=call.parent,
            tool=tool,
            call_id=call.call_id,
            text=streak.explain(),
            repeat_rule="consecutive",
            repeat_count=streak.count,
            repeat_level=level,
            repeat_steps=(streak.first_step, call.step),
            time=call.time,
        )
        return (detection,)


def with_detections(events: Iterable[Event], policy: RepeatPolicy | None) -> Iterator[Event]:
    """`events` with the detections that `policy` makes, in place of any that they had."""
    watcher = Watcher(policy)
    for event in events:
        if event.kind != "repeat_detected":
            yield event
            yield from watcher.observe(event)
