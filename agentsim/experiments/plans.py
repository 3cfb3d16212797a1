"""Turns the arguments of an experiment into a setup, and a plan for each variant and task."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentsim.engine.playback.cut import Snapshot
from agentsim.engine.targets import PendingCall
from agentsim.engine.users import SimulatedUser
from agentsim.errors import UsageError
from agentsim.experiments.judging import Success
from agentsim.log.names import suggest
from agentsim.mocks.table import keyed
from agentsim.recording import Readable, Recording
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy, check_policy
from agentsim.simulator.controls import Controls, cell_mocks_of, core_of
from agentsim.simulator.decisions import Decisions
from agentsim.simulator.resuming import snapshot_of

Approve = bool | Callable[[PendingCall], bool] | None
VariantAndTask = tuple[str, Any]
TrialKey = tuple[str, Any, int]
"""A trial's variant, task and number."""

DEFAULT = "default"
NOT_GIVEN: Any = ...
"""The default of an argument whose meaning depends on the agent."""
LABELS = {"variant": DEFAULT, "task_id": DEFAULT, "trial": 0}
"""The labels in every run's metadata, with their defaults."""
_CHANGES = (
    "instructions",
    "replace",
    "settings",
    "model",
    "agent",
    "arguments",
    "message",
    "mocks",
)


@dataclass(frozen=True)
class Setup:
    """The settings that all runs of an experiment share. With `past`, each run is a fork of it."""

    agent: object
    repeats: RepeatPolicy | None = NOT_GIVEN
    allow_real: bool = NOT_GIVEN
    approve: Approve = None
    max_steps: int | None = 1000
    timeout: float | None = 300
    success: Success | None = None
    past: Snapshot | None = None
    decisions: Decisions = field(default_factory=Decisions)
    allow_effects: frozenset[str] = frozenset()
    is_sweep: bool = False
    makes_agent: bool = False

    def __post_init__(self) -> None:
        if self.repeats is not NOT_GIVEN:
            check_policy(self.repeats)
        if self.allow_real is None:
            object.__setattr__(self, "allow_real", NOT_GIVEN)
        if not (isinstance(self.approve, bool | None) or callable(self.approve)):
            raise UsageError(
                f"approve is True, False or a function of the call, not {self.approve!r:.60}."
            )


@dataclass(frozen=True)
class RunPlan:
    """The settings of one run. `changes` are keyword arguments of `fork`."""

    messages: Sequence[str] = ()
    user: SimulatedUser | None = None
    mocks: Mapping[Any, Any] = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=dict)
    seed: str | None = None
    labels: Mapping[str, Any] = field(default_factory=dict)
    """These replace the defaults in `LABELS`."""
    earlier: Recording | None = None
    """An attempt at this same run that was cut off. Its model's replies are used again."""


def labels_of(run: Readable) -> dict[str, Any]:
    return {name: run.metadata[name] for name in LABELS if name in run.metadata}


def with_start(setup: Setup, other_agent: object = None) -> tuple[Setup, RunPlan]:
    """If the setup's agent is a simulator, make each run a fork of it.

    The simulator's settings then hold, unless others were given. The plan that is returned has its
    mocks and its user, and is the base of every run's plan.
    """
    if not isinstance(start := setup.agent, Controls):
        if isinstance(start, Readable):
            raise UsageError(
                "For trials from a recording, give Simulator.resume(recording, agent)."
            )
        return setup, RunPlan()
    core = core_of(start)

    async def on_arrival() -> tuple[Setup, RunPlan]:
        await core.pending_rewind.arrival()
        return at_the_present(setup, start, other_agent)

    return core.portal.block(on_arrival())


def at_the_present(setup: Setup, start: Controls, other_agent: object) -> tuple[Setup, RunPlan]:
    """As `with_start`, for a caller that is on the simulator's loop."""
    core, cell = core_of(start), cell_mocks_of(start)
    if (agent := core.agent if other_agent is None else other_agent) is None:
        raise UsageError("A replay with no agent cannot be tried. Use Simulator.resume.")
    past = core.session.snapshot()
    changes: dict[str, Any] = {"decisions": core.decisions.with_those_in(past.events)}
    changes["allow_effects"] = core.settings.allow_effects
    if setup.repeats is NOT_GIVEN and start.repeats is not DEFAULT_POLICY:
        changes["repeats"] = start.repeats
    if setup.allow_real is NOT_GIVEN and not start.allow_real:
        changes["allow_real"] = False
    mocks = {**core.settings.mocks.on, **(cell.on if cell else {})}
    base = RunPlan(user=core.settings.user, mocks=mocks, labels=labels_of(start))
    return dataclasses.replace(setup, agent=agent, past=past, **changes), base


def with_past(setup: Setup, agent: object) -> tuple[Setup, RunPlan]:
    """Return a setup that forks the failed run, which is `setup.agent`, on `agent`."""
    run: Any = setup.agent
    if isinstance(run, Controls):
        return with_start(setup, agent)
    if agent is None:
        raise UsageError("A recording cannot be run again by itself. Give agent=, or its Sandbox.")
    setup, base = with_start(dataclasses.replace(setup, agent=agent))
    decisions = Decisions().with_those_in(run.events)
    setup = dataclasses.replace(setup, past=snapshot_of(run, agent), decisions=decisions)
    return setup, dataclasses.replace(base, labels=labels_of(run))


def plans_for(user: Any, variants: Any, base: RunPlan, mocks: Any) -> dict[VariantAndTask, RunPlan]:
    tasks = user if isinstance(user, Mapping) else {base.labels.get("task_id", DEFAULT): user}
    variants = {DEFAULT: {}} if variants is None else variants
    if not tasks or not all(type(task) in (str, int) for task in tasks):
        raise UsageError("A dict of tasks has at least one, each named by text or a number.")
    if not isinstance(variants, Mapping) or not variants:
        raise UsageError(
            'variants is a dict such as {"today": {}, "fixed": {"instructions": ...}}.'
        )
    plans = {}
    for name, changes in variants.items():
        if not isinstance(changes, Mapping):
            raise UsageError(f"The variant {name!r} must be a dict of changes.")
        for unknown in changes.keys() - set(_CHANGES):
            hint = suggest(str(unknown), _CHANGES, "changes")
            raise UsageError(f"The variant {name!r} cannot change {unknown!r}. {hint}")
        used = {**base.mocks, **mocks, **keyed(changes.get("mocks") or {})}
        forked = {key: value for key, value in changes.items() if key != "mocks"}
        for task, given in tasks.items():
            messages, player = _messages_or_user(given)
            labels = {"variant": str(name), "task_id": task}
            player = player if given else base.user
            plans[str(name), task] = RunPlan(messages, player, used, forked, labels=labels)
    return plans


def _messages_or_user(given: Any) -> tuple[Sequence[str], SimulatedUser | None]:
    if given is None or isinstance(given, SimulatedUser):
        return (), given
    messages = [given] if isinstance(given, str) else given
    if not isinstance(messages, Sequence) or {type(text) for text in messages} != {str}:
        raise UsageError("user is a message, a list of them, a SimulatedUser, or a dict of those.")
    return tuple(messages), None
