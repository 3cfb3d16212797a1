"""When a repeated call is warned about, and when it is stopped."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentsim.errors import UsageError
from agentsim.log.names import name_of
from agentsim.repeats.rules import Cycle, NoProgress, Rule, SameError


class UnlessRequired(str):
    """The name of an argument that a policy passes over only if the tool does not require it."""


@dataclass(frozen=True)
class RepeatPolicy:
    """When to warn an agent that repeats a call, and when to end its turn.

    Warnings start at call number `threshold`. After `soft_warnings` of them, the turn ends.

    `ignore` names top-level arguments that do not count. Left unsaid, it is `message`, unless the
    tool requires that.

    `tools` maps a tool's name to its own policy, or to None to exempt it. With `enforce=False`
    repeats are reported and none is blocked. `rules` look for other loops; those of a tool's own
    policy are not used. With `allow_progress`, a call whose result differs from the same call's
    last one is no repeat.

    A name in `tools` that nearly matches a tool's logs a warning, if all of the agent's tools are
    known beforehand. Fields in `ignore` do count if nothing else would be left.
    """

    threshold: int = 3
    soft_warnings: int = 4
    ignore: Sequence[str] = (UnlessRequired("message"),)
    enforce: bool = True
    tools: "Mapping[Any, RepeatPolicy | None]" = field(default_factory=dict, hash=False)
    rules: Sequence[Rule] = (Cycle(), SameError(), NoProgress())
    allow_progress: bool = False

    def __post_init__(self) -> None:
        for name, least in (("threshold", 2), ("soft_warnings", 0)):
            value = getattr(self, name)
            if type(value) is not int or value < least:
                raise UsageError(f"{name} must be a whole number from {least} up, not {value!r}.")
        if not isinstance(self.tools, Mapping) or not all(
            isinstance(policy, RepeatPolicy | None) for policy in self.tools.values()
        ):
            raise UsageError("tools must map tool names to a RepeatPolicy, or to None to exempt.")
        rules = tuple(self.rules) if isinstance(self.rules, Iterable) else (self.rules,)
        for rule in rules:
            if not isinstance(rule, Rule) or not isinstance(rule.name, str):
                raise UsageError(f"rules must be Rule objects such as Cycle(), not {rule!r:.80}.")
        object.__setattr__(self, "rules", rules)
        ignore = (self.ignore,) if isinstance(self.ignore, str) else tuple(self.ignore)
        object.__setattr__(self, "ignore", ignore)
        object.__setattr__(self, "tools", {name_of(tool): own for tool, own in self.tools.items()})

    @property
    def abort_at(self) -> int:
        """The number of the call that ends the turn."""
        return self.threshold + self.soft_warnings


class AbortsOnly(RepeatPolicy):
    """A policy whose warnings are only reported, so that the model never hears of them."""


DEFAULT_POLICY = RepeatPolicy()
REPORTING_POLICY = AbortsOnly(soft_warnings=25 - DEFAULT_POLICY.threshold)
"""For experiments on an agent that has no guard in production. It only ends a hopeless loop."""


def policy_for(policy: RepeatPolicy, tool: str) -> RepeatPolicy | None:
    return policy.tools.get(tool, policy)


def check_policy(repeats: object) -> None:
    if not isinstance(repeats, RepeatPolicy | None):
        raise UsageError(f"repeats must be a RepeatPolicy or None, not {repeats!r}.")
