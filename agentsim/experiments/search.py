"""Finding the step that made a run fail, by forking it and counting."""

import contextlib
import dataclasses
import itertools
import zlib
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from agentsim.engine.past import Snapshot
from agentsim.engine.script import Script, has_ended
from agentsim.engine.users import SimulatedUser
from agentsim.errors import UsageError
from agentsim.experiments.cases import (
    BadVerdict,
    Plan,
    Result,
    Setup,
    Success,
    simulator_for,
    verdict_of,
)
from agentsim.experiments.cause import Cause
from agentsim.experiments.endings import NOT_COUNTED, ending_of
from agentsim.experiments.posterior import Posterior
from agentsim.experiments.running import Runs
from agentsim.experiments.trials import AS_IT_IS, plans_for, setup_for
from agentsim.experiments.verdict import Evidence, in_words
from agentsim.log.events import USER
from agentsim.mocks.table import keyed
from agentsim.recording import Readable, Recording, check_success, events_of, finished
from agentsim.repeats.policy import RepeatPolicy
from agentsim.simulator.controls import Controls
from agentsim.simulator.resuming import snapshot_of
from agentsim.simulator.sandbox import Sandbox

_Limits = tuple[Any, Any, int | None, float | None]
_SURE, _NAMED = 0.97, 0.9
_BATCH = 4
MOST_FORKS = 240
_AFTER_SEVERAL = 60  # Past so many forks, two drops that are both found are taken to be alike.
_FORKS_OF_A_FIX, _FORKS_AT_THE_END = 20, 24
_LOOKS = 3  # `success` may be a judge that errs.


def find_cause(
    run: Readable,
    success: Success,
    *,
    agent: object = None,
    fixes: Mapping[str, Mapping[str, Any]] | None = None,
    model: Any = None,
    budget: int | None = None,
    seed: int | str | None = None,
    executor: Executor | None = None,
    allow_real: bool | None = None,
    user: SimulatedUser | None = None,
    mocks: Mapping[Any, Any] | None = None,
    concurrency: int | None = None,
    repeats: RepeatPolicy | None = AS_IT_IS,
    max_steps: int | None = 1000,
    timeout: float | None = 300,
    progress: bool = True,
) -> Cause:
    """The step of a failed run after which its chance of success has dropped.

    It forks where the next runs tell most, lets each play on, and stops when it is sure. A
    recording needs its `agent`. `fixes` are tried from that step, as the `variants` of `trials`
    are. With `model`, that plays on. Real tools run in every fork, so outside a Sandbox,
    `allow_real` must be given. An interrupt returns what is known by then.
    """
    events_of(run)
    check_success(success)
    limits = repeats, AS_IT_IS if allow_real is None else allow_real, max_steps, timeout
    setup, own = _setup(run, agent, limits, success)
    if allow_real is None and not isinstance(setup.agent, Sandbox):
        raise UsageError(
            "Real tools run in every fork, dozens of times. Give a Sandbox as the agent, or say "
            "allow_real=True, or allow_real=False with mocks."
        )
    assert setup.past is not None
    own = dataclasses.replace(own, user=user or own.user, mocks={**own.mocks, **keyed(mocks or {})})
    changes = {} if fixes is None else plans_for(None, fixes, own, {})
    with tqdm(unit="fork", disable=not progress) as bar:
        search = Search(setup, setup.past, own, model, seed, bar)
        search.check(run, success)
        runs = Runs(setup, search.take, executor, concurrency, budget)
        try:
            search.locate(runs, concurrency or _BATCH)
            search.try_fixes(runs, {name: plan for (name, _), plan in changes.items()})
        except KeyboardInterrupt:
            search.stopped = "It was interrupted"
    return search.cause(finished(run), runs.spent)


def _setup(run: Readable, agent: object, limits: _Limits, success: Success) -> tuple[Setup, Plan]:
    if isinstance(run, Controls):
        return setup_for(run, *limits, success, agent)
    if agent is None:
        raise UsageError("A recording cannot be run again by itself. Give agent=, or its Sandbox.")
    setup, own = setup_for(agent, *limits, success)
    return dataclasses.replace(setup, past=snapshot_of(run)), own


def _steps_of(past: Snapshot, has_user: bool) -> list[int]:
    """Those at which something was decided. A call with others inside only passes theirs on."""
    script = Script(past.events)
    models = [step for step, node in script.models.items() if has_ended(node)]
    tools = [
        step
        for step, node in script.tree.tools.items()
        if node.output and not node.inside and step not in past.unlogged.unheld
    ]
    said = [e.step for e in past.events if has_user and e.agent == USER and e.model_step]
    return sorted([*models, *tools, *said])


def refuse_if_stuck(result: Result) -> None:
    if result.ending == "unfinished" and "stays pending" in (result.reason or ""):
        raise UsageError(f"A fork cannot play on by itself. {result.reason}")


class Search:
    """`bar` has tqdm's `update` and `set_postfix_str`."""

    def __init__(
        self, setup: Setup, past: Snapshot, own: Plan, model: Any, seed: object, bar: Any
    ) -> None:
        self._setup, self._own, self._seed, self._bar = setup, own, seed, bar
        self._steps = _steps_of(past, own.user is not None)
        if not self._steps:
            raise UsageError("No call of this run has ended, so there is no step to find.")
        self._forks_at = [*self._steps, past.next_step]
        agents = {event.agent for event in past.events if event.model_step} - {USER}
        is_for_all = model is not None and not isinstance(model, Mapping) and len(agents) > 1
        self._model = dict.fromkeys(agents, model) if is_for_all else model
        self._chance = np.random.default_rng(
            None if seed is None else zlib.crc32(repr(seed).encode())
        )
        self._numbers = itertools.count()
        self._counts: dict[int | str, tuple[int, int]] = {}
        """By place, or by the name of a fix."""
        self._went_right: dict[int | str, tuple[int, Recording]] = {}
        self._uncounted: list[str] = []
        self._posterior = self._look()
        self._fixes: list[str] = []
        self.stopped: str | None = None

    def check(self, run: Readable, success: Success) -> None:
        """That the run has failed, and that the agent can be brought through it."""
        with simulator_for(self._setup, self._plan(len(self._steps), self._own)) as whole:
            if ending_of(whole, 0, whole.status == "aborted")[0] != "finished":
                return
            verdicts = [verdict_of(success, whole)]
            with contextlib.suppress(BadVerdict):  # It may need a world, which a file has not.
                verdicts.append(verdict_of(success, run))
            if all(verdicts) and all(verdict_of(success, whole) for _ in range(_LOOKS)):
                raise UsageError(
                    "success= says that this run succeeded, so it has no cause to find."
                )

    def _plan(self, place: int, plan: Plan) -> Plan:
        changes = {"at": self._forks_at[place], "later_messages": plan.user is None}
        given = {"model": self._model} if self._model is not None else {}
        seed = None if self._seed is None else repr((self._seed, next(self._numbers)))
        return dataclasses.replace(plan, changes=changes | given | dict(plan.changes), seed=seed)

    def take(self, key: tuple[int | str, int], result: Result) -> None:
        self._bar.update()
        place, number = key
        if result.ending in NOT_COUNTED:
            self._uncounted.append(result.reason or result.ending)
            return
        refuse_if_stuck(result)
        passed, runs = self._counts.get(place, (0, 0))
        self._counts[place] = passed + bool(result.success), runs + 1
        if result.success and number < self._went_right.get(place, (number + 1,))[0]:
            self._went_right[place] = number, result.recording

    def _tried(self) -> dict[int, tuple[int, int]]:
        return {place: counts for place, counts in self._counts.items() if type(place) is int}

    def _look(self) -> Posterior:
        return Posterior(len(self._steps), self._tried(), self._chance)

    def locate(self, runs: Runs[Any], batch: int = _BATCH) -> None:
        end = len(self._steps)
        places, sent = [0, 0, 0, end], 0
        while places:
            lost = len(self._uncounted)
            plans = [((p, sent + n), self._plan(p, self._own)) for n, p in enumerate(places)]
            sent += len(plans)
            if runs.run(plans):
                self.stopped = "The budget ran out"
            elif len(self._uncounted) - lost == len(plans) and len(self._uncounted) >= 2 * _BATCH:
                self.stopped = "Its forks could not be run"
            self._posterior = self._look()
            places = [] if self.stopped else self._next(sent, batch)

    def _next(self, sent: int, batch: int) -> list[int]:
        posterior = self._posterior
        best = int(posterior.cause.argmax())
        self._bar.set_postfix_str(f"step {self._steps[best]}: {posterior.cause[best]:.0%}")
        if sent >= MOST_FORKS or posterior.no_drop >= _SURE:
            return []
        if posterior.cause[best] >= _SURE:
            # A step is named only once it has been seen to go right, and the next to go wrong.
            unseen = [best] * (best not in self._went_right)
            unseen += [best + 1] * (best + 1 not in self._counts)
            return unseen * 2 or [len(self._steps)] * batch * self._may_fall_again(best)
        if (posterior.drop >= _SURE).sum() > 1 and sent >= _AFTER_SEVERAL:
            return []
        return posterior.most_telling(batch)

    def _may_fall_again(self, place: int) -> bool:
        """Later forks went right. Those at the end, which ask no model, tell if that is noise."""
        passed, runs = self._counts.get(len(self._steps), (0, 0))
        is_open = not passed and runs < _FORKS_AT_THE_END and self._posterior.several < _SURE
        return is_open and any(at > place and counts[0] for at, counts in self._tried().items())

    def _named(self) -> int | None:
        best = int(self._posterior.cause.argmax())
        return best if self._posterior.cause[best] >= _NAMED and best in self._went_right else None

    def try_fixes(self, runs: Runs[Any], fixes: dict[str, Plan]) -> None:
        place, self._fixes = self._named() or 0, list(fixes)
        for plan in fixes.values():
            simulator_for(self._setup, self._plan(place, plan)).close()
        numbers = range(_FORKS_OF_A_FIX)
        runs.run(((name, n), self._plan(place, fixes[name])) for n in numbers for name in fixes)

    def cause(self, run: Recording, spent: int) -> Cause:
        posterior, named = self._posterior, self._named()
        tried = {self._forks_at[place]: counts for place, counts in sorted(self._tried().items())}
        chances = dict(zip(self._steps, posterior.drop, strict=True))
        evidence = Evidence(
            run,
            None if named is None else self._steps[named],
            float(posterior.cause.max()),
            self._steps[int(posterior.cause.argmax())],
            tried,
            posterior.no_drop,
            sorted(step for step, chance in chances.items() if chance >= _NAMED),
            posterior.several,
            self.stopped,
            self._uncounted,
            {name: self._counts.get(name, (0, 0)) for name in self._fixes},
        )
        contrast = None if named is None else self._went_right[named][1]
        forks = sum(runs for _, runs in self._counts.values()) + len(self._uncounted)
        figures = evidence.step, evidence.confidence, in_words(evidence), forks, spent
        return Cause(*figures, run, contrast, tried, evidence.fixes)
