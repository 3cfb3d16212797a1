"""Follows a log event by event, and says which calls are repeats."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from agentsim.errors import UsageError, describe
from agentsim.log.events import USER, Event, Level, origin, starts_turn
from agentsim.repeats.guard import CONSECUTIVE, Streak, call_key
from agentsim.repeats.history import History
from agentsim.repeats.policy import RepeatPolicy, level_at, policy_for
from agentsim.repeats.rules import Finding, Rule, SeenCall


class Watcher:
    """One per run. `policy` may be replaced at any time; None turns detection off."""

    def __init__(self, policy: RepeatPolicy | None) -> None:
        self.policy = policy
        # By the step of the enclosing tool call, then by agent.
        self._histories: dict[int | None, dict[str, History]] = {}

    def observe(self, event: Event) -> Sequence[Event]:
        """The `repeat_detected` events to log right after `event`."""
        if event.kind == "function_call":
            return self._on_call(event) if event.agent != USER else ()
        if event.kind == "function_call_output":
            self._histories.pop(event.step, None)
            return self._on_output(event)
        if starts_turn(event):
            self._histories = {None: self._histories.get(None, {})}
            for history in self._histories[None].values():
                history.start_turn()
        return ()

    def blocks(self, detection: Event) -> bool:
        """Whether a detection made on a `function_call` keeps that call from running."""
        if self.policy is None or not self.policy.enforce or detection.repeat_level == "notice":
            return False
        policy = policy_for(self.policy, detection.tool or "")
        return policy is not None and policy.enforce

    def _history(self, event: Event) -> History:
        try:
            return self._histories[event.parent][event.agent]
        except KeyError:
            return self._histories.setdefault(event.parent, {}).setdefault(event.agent, History())

    def _on_call(self, event: Event) -> Sequence[Event]:
        if (policy := self.policy) is None:
            self._histories.clear()
            return ()
        tool, history = event.tool or "", self._history(event)
        own = policy_for(policy, tool)
        key = call_key(tool, event.arguments, (own or policy).ignore)
        streak = history.streak
        if own is None or streak is None or streak.key != key:
            streak = history.streak = Streak(key, event.step, event.arguments)
        else:
            streak.extend(event.arguments, own.ignore)
        call = history.add_call(event, key, streak.count)
        if own is None:
            return ()
        if level := level_at(own, streak.count):
            call.reported = True
            steps = (streak.first_step, event.step)
            return (_detection(event, CONSECUTIVE, level, streak.explain(), steps, streak.count),)
        detections = []
        for rule in policy.rules:
            if not rule.enforce and getattr(rule.on_call, "__func__", None) is Rule.on_call:
                continue
            finding = _ask(rule, rule.on_call, call, history, policy)
            level = "notice"
            if rule.enforce:
                hold = history.holds.get(rule.name)
                if finding is None and hold is not None and hold.stops(call):
                    cause = hold.finding
                    finding = Finding(cause.text, [*cause.steps, call.step], count=cause.count)
                history.blocked[rule.name] += finding is not None
                level = "abort" if history.blocked[rule.name] > own.soft_warnings else "warn"
            if finding is not None:
                call.reported = True
                detections.append(_report(event, rule, level, finding))
        return detections

    def _on_output(self, event: Event) -> Sequence[Event]:
        policy = self.policy
        if policy is None or not policy.rules or event.agent == USER or origin(event) == "guard":
            return ()
        history = self._history(event)
        if (call := history.add_output(event)) is None:
            return ()
        own = policy_for(policy, call.tool)
        if own is None or call.streak >= own.threshold:
            return ()
        detections = []
        for rule in policy.rules:
            if getattr(rule.on_output, "__func__", None) is Rule.on_output:
                continue
            if (finding := _ask(rule, rule.on_output, call, history, policy)) is not None:
                call.reported = True
                detections.append(_report(event, rule, "notice", finding))
                if rule.enforce:
                    history.hold(rule.name, finding, call.tool)
        return detections


def _ask(
    rule: Rule,
    hook: Callable[[SeenCall, Sequence[SeenCall]], object],
    call: SeenCall,
    history: History,
    policy: RepeatPolicy,
) -> Finding | None:
    try:
        finding = hook(call, history.recent)
    except Exception as error:
        raise UsageError(
            f"The repeat rule {rule.name!r} failed at step {call.step}: {describe(error)}. "
            "Fix it, or take it out of RepeatPolicy(rules=...)."
        ) from error
    if finding is None:
        return None
    if not isinstance(finding, Finding):
        raise UsageError(
            f"The repeat rule {rule.name!r} must return a Finding or None, not {finding!r:.80}."
        )
    return None if policy.tools and _is_allowed(finding, history, policy) else finding


def _is_allowed(finding: Finding, history: History, policy: RepeatPolicy) -> bool:
    """Whether a tool in the loop is exempt, or is called less often than its own policy allows."""
    counts = Counter(seen.tool for seen in history.recent if seen.step in finding.steps)
    return any(
        own is None or (own.threshold > policy.threshold and counts[tool] < own.threshold)
        for tool, own in policy.tools.items()
        if tool in counts
    )


def _report(event: Event, rule: Rule, level: Level, finding: Finding) -> Event:
    count = len(finding.steps) if finding.count is None else finding.count
    return _detection(event, rule.name, level, finding.text, tuple(finding.steps), count)


def _detection(
    event: Event, rule: str, level: Level, text: str, steps: tuple[int, ...], count: int
) -> Event:
    return Event(
        kind="repeat_detected",
        step=event.step,
        turn=event.turn,
        agent=event.agent,
        depth=event.depth,
        parent=event.parent,
        tool=event.tool,
        call_id=event.call_id,
        text=text,
        repeat_rule=rule,
        repeat_count=count,
        repeat_level=level,
        repeat_steps=steps,
        time=event.time,
    )


def with_detections(events: Iterable[Event], policy: RepeatPolicy | None) -> Iterator[Event]:
    """`events` with the detections that `policy` makes, in place of any that they had."""
    watcher = Watcher(policy)
    for event in events:
        if event.kind != "repeat_detected":
            yield event
            yield from watcher.observe(event)
