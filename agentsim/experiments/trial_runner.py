"""Runs each plan a number of times. `trials`, `sweep` and the panel's rates are built on this."""

import dataclasses
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Executor

from agentsim.experiments.cases import RunResult
from agentsim.experiments.endings import OVER_BUDGET, STOPPED, Ending
from agentsim.experiments.plans import RunPlan, Setup, TrialKey, VariantAndTask
from agentsim.experiments.scheduler import Scheduler
from agentsim.experiments.tally import Tally


class TrialRunner:
    """Keeps the result of each trial, and a running tally of them.

    The arguments are those of `Scheduler`. `on_result` is called after the tally is updated.
    """

    def __init__(
        self,
        setup: Setup,
        on_progress: Callable[[], object],
        on_result: Callable[[TrialKey, RunResult], None] | None = None,
        executor: Executor | None = None,
        concurrency: int | None = None,
        budget: int | None = None,
    ) -> None:
        self.scheduler = Scheduler(setup, self._take, on_progress, executor, concurrency, budget)
        self._on_result = on_result
        self.results: dict[TrialKey, RunResult] = {}
        """A caller may put in earlier results. `run` carries on those that are not counted."""
        self.tally = Tally()

    def run(
        self, plans: Mapping[VariantAndTask, RunPlan], n: int = 1, seed: object = None
    ) -> Ending | None:
        """Run `n` trials of each plan. Return what ended them early, if anything did."""
        work = []
        for key in trial_keys(plans, n):
            earlier = self.results.get(key)
            if earlier is not None and earlier.success is not None:
                self.tally = self.tally.plus(earlier.success, earlier.outcome)
            else:
                work.append((key, _work_for(key, plans[key[:2]], seed, earlier)))
        from_before = {key[0] for key, result in self.results.items() if result.success is not None}
        try:
            early_end = None if self.scheduler.run(work) else OVER_BUDGET
        except KeyboardInterrupt:
            early_end = STOPPED
        self.scheduler.check_variants(unknown=from_before)
        return early_end

    def _take(self, key: TrialKey, result: RunResult) -> None:
        if result.outcome == "lost" and key in self.results:
            return  # The replies that an earlier attempt drew must not be forgotten.
        self.results[key] = result
        self.tally = self.tally.plus(result.success, result.outcome, result.reason)
        if self._on_result is not None:
            self._on_result(key, result)


def trial_keys(plans: Mapping[VariantAndTask, RunPlan], n: int) -> list[TrialKey]:
    """List the trials round by round, so that a budget gives each plan about as many."""
    return [(variant, task, trial) for trial in range(n) for variant, task in plans]


def _work_for(
    key: TrialKey, plan: RunPlan, seed: object, earlier: RunResult | None
) -> RunPlan | RunResult:
    """Return the plan of one trial, or its result if it has ended and only waits to be counted."""
    if earlier is not None and earlier.deferred is not None:
        return earlier.deferred
    if seed is not None:
        trial_seed = repr((seed, *key))
    elif earlier is not None and earlier.seed is not None:
        trial_seed = earlier.seed
    else:
        trial_seed = uuid.uuid4().hex
    return dataclasses.replace(
        plan,
        seed=trial_seed,
        labels={**plan.labels, "trial": key[2]},
        earlier=None if earlier is None else earlier.recording,
    )
