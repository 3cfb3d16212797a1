"""The same task many times, to measure how often it goes right."""

import dataclasses
import os
import uuid
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

from tqdm.auto import tqdm

from agentsim.errors import UsageError, logger
from agentsim.experiments.cases import Case, Result
from agentsim.experiments.endings import NOT_COUNTED, OVER_BUDGET, STOPPED, Ending
from agentsim.experiments.journal import Key, TrialJournal
from agentsim.experiments.judging import Success, check_judges
from agentsim.experiments.plans import LABELS, UNSAID, Approve, Plan, Setup, plans_for, with_start
from agentsim.experiments.running import Runs
from agentsim.experiments.trial_table import Trials, as_trials
from agentsim.mocks.table import keyed
from agentsim.recording import Recording
from agentsim.repeats.policy import RepeatPolicy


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
    repeats: RepeatPolicy | None = UNSAID,
    allow_real: bool = UNSAID,
    approve: Approve = None,
    max_steps: int | None = 1000,
    timeout: float | None = 300,
    progress: bool = True,
) -> Trials:
    """Run each task `n` times in each variant, and return a DataFrame with a row for each run.

    `start` is an agent, a Sandbox, or a simulator of which each trial is a fork. `user` is a
    message, a list of them, a SimulatedUser, or a dict of those by task. `success(run)` returns a
    bool, and may be a dict by task. `variants` maps a name to the changes of `fork`, and `mocks`.
    `budget` is the most model calls to spend. An interrupt returns what has finished, and with
    `journal`, so does a crash.

    Outside a Sandbox, a tool with no mock stops the experiment unless `allow_real` is given.
    `approve` answers the calls that need an approval: True, False, or a function of the call.
    """
    if type(n) is not int or n < 1:
        raise UsageError(f"n is the number of trials, 1 or more, not {n!r:.40}.")
    setup, own = with_start(Setup(start, repeats, allow_real, approve, max_steps, timeout, success))
    plans = plans_for(user, variants, own, keyed(mocks or {}))
    if success is not None:
        check_judges(success, (task for _, task in plans))
    for plan in {variant: plan for (variant, _), plan in reversed(plans.items())}.values():
        Case(setup, plan).check()
    kept = None if journal is None else TrialJournal(journal, setup, plans, seed)
    # Trial by trial, so that when the budget ends, each variant and task has had about as many.
    keys = [(*place, trial) for trial in range(n) for place in plans]
    table = {key: kept.runs[key] for key in keys if key in kept.runs} if kept else {}
    to_do = {
        key: _to_do(key, plans[key[:2]], seed, table.get(key))
        for key in keys
        if key not in table or table[key].metadata["reward"] is None
    }
    rewards, cut = Counter(run.metadata["reward"] for run in table.values()), None
    done = len(keys) - len(to_do)
    with tqdm(total=len(keys), initial=done, unit="trial", disable=not progress) as bar:

        def take(key: Key, result: Result) -> None:
            if result.outcome == "lost" and key in table:
                return  # What an earlier attempt has drawn must not be forgotten.
            table[key] = run = _labelled(key, result)
            if isinstance(plan := to_do[key], Plan):
                run.metadata["seed"] = plan.seed
            if kept is not None and result.outcome != "lost":
                kept.add(key, run)
            rewards[run.metadata["reward"]] += 1
            if counted := rewards[0] + rewards[1]:
                bar.set_postfix_str(f"{rewards[1] / counted:.0%} pass", refresh=False)

        try:
            if not Runs(setup, take, bar.update, executor, concurrency, budget).run(to_do.items()):
                cut = OVER_BUDGET
        except KeyboardInterrupt:
            cut = STOPPED
        finally:
            if kept is not None:
                kept.close()
    if cut is not None:
        _mark_the_cut(table, keys, cut)
    _report_the_uncounted(list(table.values()))
    places = {place: index for index, place in enumerate(plans)}
    return as_trials([table[key] for key in sorted(table, key=lambda k: (places[k[:2]], k[2]))])


def _to_do(key: Key, plan: Plan, seed: object, earlier: Recording | None) -> Plan | Result:
    """Return what is to be run for a trial, or its result if that was only not yet counted."""
    about = earlier.metadata if earlier else {}
    if earlier is not None and "deferred" in about:
        outcome, reason, success = about["deferred"]
        return Result(outcome, reason, Recording(earlier.events, about), success)
    own = about.get("seed", uuid.uuid4().hex) if seed is None else repr((seed, *key))
    labels = dict(zip(LABELS, key, strict=True))
    return dataclasses.replace(plan, seed=own, labels=labels, earlier=earlier)


def _labelled(key: Key, result: Result) -> Recording:
    """Return its recording, with what `Trials.from_runs` and a later call read."""
    about, outcome = result.recording.metadata, str(result.outcome)
    if outcome == "finished":
        outcome = "passed" if result.success else "failed"
    reward = None if result.success is None else int(result.success)
    about.update(
        zip(LABELS, key, strict=True), outcome=outcome, reward=reward, reason=result.reason
    )
    about.pop("deferred", None)
    if (own := result.deferred) is not None:
        about["deferred"] = [own.outcome, own.reason, own.success]
    return result.recording


def _mark_the_cut(table: dict[Key, Recording], keys: list[Key], cut: Ending) -> None:
    """For an experiment that a budget or a stop has ended early."""
    if cut is STOPPED:  # The table ends at the last run that has ended.
        for key in reversed([key for key in keys if key in table]):
            if table[key].metadata["outcome"] != "stopped" or "deferred" in table[key].metadata:
                break
            del table[key]
    counted = sum(run.metadata["reward"] is not None for run in table.values())
    what = "Interrupted" if cut is STOPPED else "The budget ran out"
    logger.warning("%s: %d of %d trials are counted.", what, counted, len(keys))
    # A variant or a task with no row at all would be missing from every verdict, with no sign.
    tried = {key[:2] for key in table}
    for key in keys if table or cut is OVER_BUDGET else ():
        if key[2] == 0 and key[:2] not in tried:
            table[key] = _labelled(key, Result.without_a_run(cut))


def _report_the_uncounted(runs: list[Recording]) -> None:
    for outcome in NOT_COUNTED:
        if reasons := [r.metadata["reason"] for r in runs if r.metadata["outcome"] == outcome]:
            message = "%d of %d trials are not counted (%s). The first: %s"
            logger.warning(message, len(reasons), len(runs), outcome, reasons[0])
