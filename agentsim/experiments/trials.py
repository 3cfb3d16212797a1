"""The same task many times, to measure how often it goes right."""

import dataclasses
import hashlib
import inspect
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from tqdm.auto import tqdm

from agentsim.engine.changes import name_of_model
from agentsim.engine.users import SimulatedUser
from agentsim.errors import UsageError, logger
from agentsim.experiments.cases import Plan, Result, Setup, Success, simulator_for
from agentsim.experiments.endings import NOT_COUNTED
from agentsim.experiments.journal import Key, TrialJournal
from agentsim.experiments.running import Runs
from agentsim.experiments.trial_table import DEFAULT, Trials, as_trials
from agentsim.log.names import suggest
from agentsim.mocks.scopes import Caller
from agentsim.mocks.table import keyed
from agentsim.recording import Readable, Recording, check_success
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy
from agentsim.simulator.controls import Controls, cell_mocks_of, core_of

_CHANGES = ("instructions", "model", "agent", "arguments", "message", "mocks")
AS_IT_IS: Any = ...


def trials(
    start: object,
    user: Any = None,
    *,
    n: int = 10,
    success: Success | None = None,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    mocks: Mapping[Any, Any] | None = None,
    seed: int | str | None = None,
    budget: int | None = None,
    executor: Executor | None = None,
    concurrency: int | None = None,
    journal: str | os.PathLike[str] | None = None,
    repeats: RepeatPolicy | None = AS_IT_IS,
    allow_real: bool = AS_IT_IS,
    max_steps: int | None = 1000,
    timeout: float | None = 300,
    progress: bool = True,
) -> Trials:
    """Run each task `n` times in each variant, and return a DataFrame with a row for each run.

    `start` is an agent, a Sandbox, or a simulator of which each trial is a fork. `user` is a
    message, a list of them, a SimulatedUser, or a dict of those by task. `success(run)` returns a
    bool. `variants` maps a name to the changes of `fork`, and `mocks`. `budget` is the most model
    calls to spend. An interrupt returns what has finished, and with `journal`, so does a crash.
    """
    if type(n) is not int or n < 1:
        raise UsageError(f"n is the number of trials, 1 or more, not {n!r:.40}.")
    if success is not None:
        check_success(success)
    setup, inherited = setup_for(start, repeats, allow_real, max_steps, timeout, success)
    plans = plans_for(user, variants, inherited, keyed(mocks or {}))
    for plan in {variant: plan for (variant, _), plan in reversed(plans.items())}.values():
        _check(setup, plan)
    asked = {place: _fingerprint(plan, seed) for place, plan in plans.items()}
    kept = None if journal is None else TrialJournal(journal, asked)
    # Trial by trial, so that when the budget ends, each variant and task has had about as many.
    keys = [(*place, trial) for trial in range(n) for place in plans]
    found = kept.read() if kept else {}
    done = {key: found[key] for key in keys if key in found}
    with tqdm(total=len(keys), initial=len(done), unit="trial", disable=not progress) as bar:
        tally = Counter(run.metadata["reward"] for run in done.values())

        def take(key: Key, result: Result) -> None:
            done[key] = run = _labelled(key, result)
            if kept is not None and result.ending not in NOT_COUNTED:
                kept.add(key, run)
            tally[run.metadata["reward"]] += 1
            if counted := tally[0] + tally[1]:
                bar.set_postfix_str(f"{tally[1] / counted:.0%} pass", refresh=False)
            bar.update()

        to_do = ((key, _seeded(plans[key[:2]], key, seed)) for key in keys if key not in done)
        try:
            if left := Runs(setup, take, executor, concurrency, budget).run(to_do):
                logger.warning("The budget ran out: %d of %d trials were not run.", left, len(keys))
        except KeyboardInterrupt:
            logger.warning("Interrupted: %d of %d trials have finished.", len(done), len(keys))
    _report_the_uncounted(list(done.values()))
    places = {place: index for index, place in enumerate(plans)}
    return as_trials([done[key] for key in sorted(done, key=lambda k: (places[k[:2]], k[2]))])


def setup_for(
    start: Any,
    repeats: Any,
    allow_real: Any,
    max_steps: Any,
    timeout: Any,
    success: Any,
    other: object = None,
) -> tuple[Setup, Plan]:
    """A simulator's own settings, mocks and user hold unless others are given."""
    agent, past, own = start, None, Plan()
    usual: tuple[RepeatPolicy | None, bool] = DEFAULT_POLICY, True
    if isinstance(start, Controls):
        core, cell = core_of(start), cell_mocks_of(start)
        if (agent := core.agent if other is None else other) is None:
            raise UsageError("A replay with no agent cannot be tried. Use Simulator.resume.")

        async def look() -> Any:
            await core.heading.arrival()
            return core.session.snapshot()

        past, usual = core.runner.block(look()), (start.repeats, start.allow_real)
        own = Plan((), core.settings.user, {**core.settings.mocks.on, **(cell.on if cell else {})})
    elif isinstance(start, Readable):
        raise UsageError("For trials from a recording, give Simulator.resume(recording, agent).")
    repeats = usual[0] if repeats is AS_IT_IS else repeats
    allow_real = usual[1] if allow_real is AS_IT_IS else allow_real
    return Setup(agent, repeats, allow_real, max_steps, timeout, past, False, success), own


def plans_for(user: Any, variants: Any, own: Plan, mocks: Any) -> dict[tuple[str, Any], Plan]:
    tasks = user if isinstance(user, Mapping) else {DEFAULT: user}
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
        used = {**own.mocks, **mocks, **keyed(changes.get("mocks") or {})}
        forked = {key: value for key, value in changes.items() if key != "mocks"}
        for task, given in tasks.items():
            messages, player = _speaker(given)
            plans[str(name), task] = Plan(messages, player if given else own.user, used, forked)
    return plans


def _speaker(given: Any) -> tuple[Sequence[str], SimulatedUser | None]:
    if given is None or isinstance(given, SimulatedUser):
        return (), given
    messages = [given] if isinstance(given, str) else given
    if not isinstance(messages, Sequence) or {type(text) for text in messages} != {str}:
        raise UsageError("user is a message, a list of them, a SimulatedUser, or a dict of those.")
    return tuple(messages), None


def _check(setup: Setup, plan: Plan) -> None:
    """A mistake that every trial of a variant shares is an error, not a row."""
    with simulator_for(setup, plan) as sim:
        core = core_of(sim)
        turns = core.session.turns
        if not (plan.messages or turns.in_progress or turns.awaits_start):
            raise UsageError("There is nothing to try: no call is pending. Give a user's message.")
        if core.settings.catalog.entries or turns.in_progress:  # Else it has yet to show its tools.
            core.runner.block(core.session.check_mocks(Caller()))


def _seeded(plan: Plan, key: Key, seed: object) -> Plan:
    own = None if seed is None else repr((seed, *key))
    return dataclasses.replace(plan, seed=own)


def _fingerprint(plan: Plan, seed: object) -> str:
    """Of what reads the same in another process. Code is known only by its name."""

    def plain(thing: Any) -> Any:
        if isinstance(thing, Mapping):
            return sorted((str(key), plain(value)) for key, value in thing.items())
        if isinstance(thing, list | tuple):
            return [plain(item) for item in thing]
        if isinstance(thing, str | int | float | None):
            return thing
        named = thing.__name__ if inspect.isroutine(thing) else name_of_model(thing)
        return named or type(thing).__name__

    parts = plain([plan.messages, plan.user and plan.user.goal, plan.mocks, plan.changes, seed])
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _labelled(key: Key, result: Result) -> Recording:
    """With what `Trials.from_runs` reads."""
    ending, run = result.ending, result.recording
    outcome = ending if ending != "finished" else "passed" if result.success else "failed"
    reward = None if ending in NOT_COUNTED else int(bool(result.success))
    run.metadata.update(zip(("variant", "task_id", "trial"), key, strict=True))
    run.metadata.update(outcome=outcome, reward=reward, reason=result.reason)
    return run


def _report_the_uncounted(runs: list[Recording]) -> None:
    for outcome in NOT_COUNTED:
        if reasons := [r.metadata["reason"] for r in runs if r.metadata["outcome"] == outcome]:
            message = "%d of %d trials are not counted (%s). The first: %s"
            logger.warning(message, len(reasons), len(runs), outcome, reasons[0])
