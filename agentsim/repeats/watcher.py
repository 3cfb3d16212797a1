"""Follows a log event by event, and says which calls are repeats.

An output is compared in full only when its call repeats an earlier one, or when it is an error.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from agentsim.errors import UsageError, describe
from agentsim.log.asides import Aside
from agentsim.log.events import USER, Event, Level, origin, starts_turn
from agentsim.log.requests import Log, Request, asides_of, requests_of
from agentsim.repeats.guard import CONSECUTIVE, Streak, call_key, required_by_schema
from agentsim.repeats.history import CallHistory
from agentsim.repeats.policy import AbortsOnly, RepeatPolicy, UnlessRequired, policy_for
from agentsim.repeats.rules import Finding, Rule, SameError, SeenCall

Placed = TypeVar("Placed", Request, Aside)
Requires = Callable[[Event, str], bool]
"""Says whether the tool of a `function_call` requires the argument of that name."""


class Watcher:
    """Watches one run. Its policy may be replaced at any time; None turns detection off."""

    def __init__(self, policy: RepeatPolicy | None, requires: Requires) -> None:
        self.policy = policy
        self._requires = requires
        # By the step of the enclosing tool call, then by agent and scope.
        self._histories: dict[int | None, dict[tuple[str, object], CallHistory]] = defaultdict(
            lambda: defaultdict(CallHistory)
        )

    def observe(self, event: Event, scope: object = "") -> Sequence[Event]:
        """Return the `repeat_detected` events to log after `event`. `scope` tells runs apart."""
        if (policy := self.policy) is None:
            self._histories.clear()
        elif event.kind == "function_call" and event.agent != USER:
            return self._on_call(event, self._histories[event.parent][event.agent, scope], policy)
        elif event.kind == "function_call_output":
            self._histories.pop(event.step, None)
            if event.agent != USER and origin(event) != "guard":
                history = self._histories[event.parent][event.agent, scope]
                return self._on_output(event, history, policy)
        elif starts_turn(event):
            outermost = self._histories[None]
            self._histories.clear()
            self._histories[None] = outermost
            for history in outermost.values():
                history.start_turn()
        return ()

    def blocks(self, detection: Event) -> bool:
        """Return whether a detection made on a `function_call` keeps that call from running."""
        if self.policy is None or not self.policy.enforce or detection.repeat_level == "notice":
            return False
        if isinstance(self.policy, AbortsOnly):
            return detection.repeat_level == "abort"
        policy = policy_for(self.policy, detection.tool or "")
        return policy is not None and policy.enforce

    def _ignored(self, call: Event, policy: RepeatPolicy) -> list[str]:
        given = call.arguments if isinstance(call.arguments, dict) else ()
        return [
            str(name)
            for name in policy.ignore
            if not (name in given and type(name) is UnlessRequired and self._requires(call, name))
        ]

    def _on_call(self, event: Event, history: CallHistory, policy: RepeatPolicy) -> Sequence[Event]:
        tool = event.tool or ""
        own = policy_for(policy, tool)
        ignored = self._ignored(event, own or policy)
        key = call_key(tool, event.arguments, ignored)
        streak = history.streak
        if own is None or streak is None or streak.key != key:
            streak = history.streak = Streak(key, event.step, event.arguments)
        else:
            streak.extend(event.arguments, ignored)
        call = history.add_call(event, key, streak.count)
        if own is None:
            return ()
        if streak.count >= own.threshold:
            level: Level = "abort" if streak.count >= own.abort_at else "warn"
            call.reported = True
            steps = (streak.first_step, event.step)
            return (_detection(event, CONSECUTIVE, level, streak.explain(), steps, streak.count),)
        detections = []
        for rule in policy.rules:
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

    def _on_output(
        self, event: Event, history: CallHistory, policy: RepeatPolicy
    ) -> Sequence[Event]:
        own = policy_for(policy, event.tool or "")
        call = history.add_output(event, own is not None and own.allow_progress)
        if call is None or own is None:
            return ()
        detections = []
        for rule in policy.rules:
            # The guard has reported this call, but a count of errors must not stop short.
            if call.streak >= own.threshold and not isinstance(rule, SameError):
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
    history: CallHistory,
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
    return None if _is_allowed(finding, history, policy) else finding


def _is_allowed(finding: Finding, history: CallHistory, policy: RepeatPolicy) -> bool:
    """Return whether a tool in the loop is exempt, or is below its own higher threshold."""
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


def marked(events: Sequence[Event], policy: RepeatPolicy | None) -> Log:
    """Return `events` with the detections that `policy` makes, in place of any that they had."""

    def requires(call: Event, name: str) -> bool:
        return name in (required_by_schema(requests_of(events), call) or ())

    watcher, log, rows = Watcher(policy, requires), list[Event](), []
    for event in events:
        rows.append(len(log))
        if event.kind != "repeat_detected":
            log += (event, *watcher.observe(event))

    def moved(entry: Placed) -> Placed:
        return replace(entry, row=rows[entry.row] if entry.row < len(rows) else len(log))

    requests = {step: moved(request) for step, request in requests_of(events).items()}
    return Log(log, requests, [moved(aside) for aside in asides_of(events)])
