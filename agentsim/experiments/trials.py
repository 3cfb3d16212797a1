"""`trials` runs the same task many times, to measure how often it goes right."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

from tqdm.auto import tqdm

from agentsim.errors import UsageError, logger
from agentsim.experiments.cases import Case, RunResult
from agentsim.experiments.endings import NOT_COUNTED, OVER_BUDGET, STOPPED, Ending
from agentsim.experiments.journal import TrialJournal
from agentsim.experiments.judging import Success, check_judges
from agentsim.experiments.plans import (
    LABELS,
    NOT_GIVEN,
    Approve,
    Setup,
    TrialKey,
    plans_for,
    with_start,
)
from agentsim.experiments.trial_runner import TrialRunner, trial_keys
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
    repeats: RepeatPolicy | None = NOT_GIVEN,
    allow_real: bool = NOT_GIVEN,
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
    setup, base = with_start(
        Setup(start, repeats, allow_real, approve, max_steps, timeout, success)
    )
    plans = plans_for(user, variants, base, keyed(mocks or {}))
    if success is not None:
        check_judges(success, (task for _, task in plans))
    _, first_task = next(iter(plans))
    for (_, task), plan in plans.items():
        if task == first_task:  # One task is enough to check a variant.
            Case(setup, plan).check()
    keys = trial_keys(plans, n)
    store = None if journal is None else TrialJournal(journal, setup, plans, seed)
    stored = {key: _stored_result(store.runs[key]) for key in keys if store and key in store.runs}
    done = sum(result.success is not None for result in stored.values())
    with tqdm(total=len(keys), initial=done, unit="trial", disable=not progress) as bar:

        def take(key: TrialKey, result: RunResult) -> None:
            if store is not None and result.outcome != "lost":
                store.add(key, _labelled(key, result))
            if (tally := runner.tally).counted:
                bar.set_postfix_str(f"{tally.passed / tally.counted:.0%} pass", refresh=False)

        runner = TrialRunner(setup, bar.update, take, executor, concurrency, budget)
        runner.results.update(stored)
        try:
            early_end = runner.run(plans, n, seed)
        finally:
            if store is not None:
                store.close()
    results = runner.results
    if early_end is not None:
        _mark_early_end(results, keys, early_end)
    _warn_of_uncounted(list(results.values()))
    in_order = [(*place, trial) for place in plans for trial in range(n)]
    return as_trials([_labelled(key, results[key]) for key in in_order if key in results])


def _labelled(key: TrialKey, result: RunResult) -> Recording:
    """Return the recording, with the result in its metadata for the table and the journal."""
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
    if (seed := (own or result).seed) is not None:
        about["seed"] = seed
    return result.recording


def _stored_result(run: Recording) -> RunResult:
    """Read back the result that `_labelled` put in a run's metadata."""
    about = run.metadata
    outcome: Any = "finished" if about["outcome"] in ("passed", "failed") else about["outcome"]
    success = None if about["reward"] is None else bool(about["reward"])
    result = RunResult(outcome, about.get("reason"), run, success, seed=about.get("seed"))
    if "deferred" in about:
        outcome, reason, success = about["deferred"]
        result.deferred = RunResult(outcome, reason, Recording(run.events, about), success)
    return result


def _mark_early_end(
    results: dict[TrialKey, RunResult], keys: list[TrialKey], ending: Ending
) -> None:
    """Adjust the results of trials that a budget or an interrupt ended early, and warn of it."""
    if ending is STOPPED:  # The table ends at the last run that has ended.
        for key in reversed([key for key in keys if key in results]):
            if results[key].outcome != "stopped" or results[key].deferred is not None:
                break
            del results[key]
    counted = sum(result.success is not None for result in results.values())
    what = "Interrupted" if ending is STOPPED else "The budget ran out"
    logger.warning("%s: %d of %d trials are counted.", what, counted, len(keys))
    if results or ending is OVER_BUDGET:
        # A variant or a task with no row at all would be missing from every verdict, with no sign.
        tried = {key[:2] for key in results}
        for key in keys:
            if key[2] == 0 and key[:2] not in tried:
                results[key] = RunResult.without_a_run(ending)


def _warn_of_uncounted(results: list[RunResult]) -> None:
    for outcome in NOT_COUNTED:
        if reasons := [result.reason for result in results if result.outcome == outcome]:
            message = "%d of %d trials are not counted (%s). The first: %s"
            logger.warning(message, len(reasons), len(results), outcome, reasons[0])
