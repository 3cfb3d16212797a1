"""Finds the step that made a run fail, by forking it and counting."""

import contextlib
import dataclasses
import functools
import itertools
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from agentsim.engine.playback.cut import Snapshot
from agentsim.engine.playback.index import LogIndex, has_ended
from agentsim.engine.users import SimulatedUser
from agentsim.errors import UsageError
from agentsim.experiments.cases import Case, RunResult
from agentsim.experiments.cause import Cause
from agentsim.experiments.endings import ending_of
from agentsim.experiments.judging import BadExperiment, Success, check_judges, judge_for, yes_or_no
from agentsim.experiments.plans import (
    DEFAULT,
    NOT_GIVEN,
    Approve,
    RunPlan,
    Setup,
    plans_for,
    with_past,
)
from agentsim.experiments.posterior import Posterior
from agentsim.experiments.scheduler import Scheduler
from agentsim.experiments.tally import Counts, Tally
from agentsim.experiments.verdict import Evidence, describe_evidence
from agentsim.log.events import USER, Event, has_made_up
from agentsim.log.tree import Tree
from agentsim.log.values import canonical
from agentsim.mocks.table import keyed
from agentsim.recording import Readable, Recording, events_of, finished
from agentsim.repeats.policy import RepeatPolicy
from agentsim.simulator.stand_ins import from_logs

# The search ends once it is `_SURE`. It names a step whose chance is at least `_NAMED`.
_SURE, _NAMED = 0.97, 0.9
_BATCH = 4
MOST_FORKS = 240
# Past so many forks, two drops that are both found are taken to be alike, and more forks are not
# expected to make up for missing ones.
_ENOUGH = 60
_FORKS_OF_A_FIX, _FORKS_AT_THE_END = 20, 24
# A step that goes otherwise one time in four would show in so many forks, 97 times in 100.
_ALL_ALIKE = 12
_REJUDGINGS = 3  # `success` may be a model that errs, so it is asked again.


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
    allow_real: bool = NOT_GIVEN,
    approve: Approve = None,
    user: SimulatedUser | None = None,
    mocks: Mapping[Any, Any] | None = None,
    concurrency: int | None = None,
    repeats: RepeatPolicy | None = NOT_GIVEN,
    max_steps: int | None = 1000,
    timeout: float | None = 300,
    progress: bool = True,
) -> Cause:
    """The step of a failed run after which its chance of success has dropped.

    It forks where the next runs tell most, lets each play on, and stops when it is sure. A
    recording needs its `agent`. `fixes` are tried from that step, as the `variants` of `trials`
    are. With `model`, that plays on. Outside a Sandbox, a tool with no mock stops the search unless
    `allow_real` is given. If that is False, the run's own log answers, as with `from_logs`. An
    interrupt returns what is known by then.
    """
    events_of(run)
    check_judges(success, [run.metadata.get("task_id", DEFAULT)])
    setup, base = with_past(
        Setup(run, repeats, allow_real, approve, max_steps, timeout, success), agent
    )
    assert setup.past is not None
    logs = from_logs(run) if setup.allow_real is False else {}
    base = dataclasses.replace(
        base, user=user or base.user, mocks={**logs, **base.mocks, **keyed(mocks or {})}
    )
    changes = {} if fixes is None else plans_for(None, fixes, base, {})
    with tqdm(unit="fork", disable=not progress) as bar:
        search = Search(setup, setup.past, base, model, seed, bar.set_postfix_str)
        search.check(run, success)
        scheduler = Scheduler(setup, search.take, bar.update, executor, concurrency, budget)
        try:
            search.locate(scheduler, concurrency or _BATCH)
            search.try_fixes(scheduler, {name: plan for (name, _), plan in changes.items()})
        except KeyboardInterrupt:
            search.stopped = "It was interrupted"
    return search.cause(finished(run), scheduler.spent)


def _steps_of(past: Snapshot, has_user: bool) -> list[int]:
    """Return the steps that decided something. A call with others inside only passes theirs on."""
    index = LogIndex(past.events)
    models = [step for step, node in index.models.items() if has_ended(node)]
    tools = [
        step
        for step, node in index.tools.items()
        if node.output and not node.inside and step not in index.marked("passed_over")
    ]
    said = [e.step for e in past.events if has_user and e.agent == USER and e.model_step]
    return sorted([*models, *tools, *said])


def _path_of(events: Sequence[Event]) -> list[str]:
    """Return the calls with their results, whatever the order of parallel ones."""
    tree = Tree(events)
    calls: list[Any] = [
        [call.request.tool, call.request.arguments, call.output and call.output.output]
        for call in tree.tools.values()
    ]
    # With no call, there are only the words to go by.
    words = [model.first.text for model in tree.models.values()]
    return sorted(map(canonical, calls or words))


class _LeastChances(NamedTuple):
    """Lower bounds on the chances that the likeliest step is the cause, and that no step is."""

    cause: float
    no_drop: float


class Search:
    """Chooses where to fork a failed run, and weighs the results.

    A place is an index into the run's steps, as in `Posterior`. After each batch of forks,
    `on_guess` is given the likeliest step in words.
    """

    def __init__(
        self,
        setup: Setup,
        past: Snapshot,
        base: RunPlan,
        model: Any,
        seed: object,
        on_guess: Callable[[str], object],
    ) -> None:
        self._setup, self._base, self._seed, self._on_guess = setup, base, seed, on_guess
        self._steps = _steps_of(past, base.user is not None)
        if not self._steps:
            raise UsageError("No call of this run has ended, so there is no step to find.")
        self._forks_at = [*self._steps, past.next_step]
        agents = {event.agent for event in past.events if event.model_step} - {USER}
        is_for_all = model is not None and not isinstance(model, Mapping) and len(agents) > 1
        self._model = dict.fromkeys(agents, model) if is_for_all else model
        self._rng = np.random.default_rng(None if seed is None else zlib.crc32(repr(seed).encode()))
        self._numbers = itertools.count()
        self._tallies: dict[int | str, Tally] = {}
        """The key is a place, or the name of a fix."""
        self._went_right: dict[int | str, tuple[int, Recording]] = {}
        self._total, self._made_up = Tally(), 0
        self._path = _path_of(past.events)
        self._are_all_alike = True
        """Whether every fork has failed, and with the failed run's very calls and results."""
        self._posterior = self._estimate()
        self._fixes: list[str] = []
        self.stopped: str | None = None

    def check(self, run: Readable, success: Success) -> None:
        """Check that the run has failed, and that the agent can be brought through it again."""
        judge = judge_for(success, self._base.labels.get("task_id", DEFAULT))
        with Case(self._setup, self._plan(len(self._steps), self._base)).simulator() as whole:
            if ending_of(whole, 0, whole.status == "aborted").outcome != "finished":
                return
            verdicts = [yes_or_no("success", judge, whole)]
            with contextlib.suppress(BadExperiment):  # It may need a world, which a file lacks.
                verdicts.append(yes_or_no("success", judge, run))
            if all(verdicts) and all(
                yes_or_no("success", judge, whole) for _ in range(_REJUDGINGS)
            ):
                raise UsageError(
                    "success= says that this run succeeded, so it has no cause to find."
                )

    def _plan(self, place: int, plan: RunPlan) -> RunPlan:
        changes: dict[str, Any] = {"at": self._forks_at[place], "later_messages": plan.user is None}
        # Each other fork runs the code after the last call anew, so one at the end may too.
        changes["ends_live"] = place == len(self._steps)
        given = {"model": self._model} if self._model is not None else {}
        number = next(self._numbers)
        seed = None if self._seed is None else repr((self._seed, number))
        changes |= given | dict(plan.changes)
        labels = {"trial": number, **plan.labels}
        return dataclasses.replace(plan, changes=changes, seed=seed, labels=labels)

    def take(self, key: tuple[int | str, int], result: RunResult) -> None:
        place, number = key
        self._tallies[place] = self._tally(place).plus(result.success, result.outcome)
        self._total = self._total.plus(result.success, result.outcome, result.reason)
        self._made_up += has_made_up(result.recording.events)
        if type(place) is int and self._are_all_alike:
            is_alike = result.success is False and _path_of(result.recording.events) == self._path
            self._are_all_alike = is_alike
        if result.success and number < self._went_right.get(place, (number + 1,))[0]:
            self._went_right[place] = number, result.recording

    def _tally(self, place: int | str) -> Tally:
        return self._tallies.get(place, Tally())

    def _at_places(self) -> dict[int, Tally]:
        return {place: tally for place, tally in self._tallies.items() if type(place) is int}

    def _tried(self) -> dict[int, Counts]:
        return {place: tally.known for place, tally in self._at_places().items() if tally.counted}

    def _estimate(self) -> Posterior:
        return Posterior(len(self._steps), self._tried(), self._rng)

    def _least_chances(self) -> _LeastChances:
        """Return the least chances that the likeliest step is the cause, and that none is.

        The missing forks are taken to end alike on each side of that step, in all four ways.
        """
        best, tallies = int(self._posterior.cause.argmax()), self._at_places()
        estimates = [self._posterior]
        if any(tally.missing for tally in tallies.values()):
            for before, after in itertools.product((False, True), repeat=2):
                counts = {
                    place: tally.best if (before if place <= best else after) else tally.worst
                    for place, tally in tallies.items()
                }
                estimates.append(Posterior(len(self._steps), counts, self._rng))
        cause = min(float(each.cause[best]) for each in estimates)
        return _LeastChances(cause, min(each.no_drop for each in estimates))

    def locate(self, scheduler: Scheduler[Any], batch: int = _BATCH) -> None:
        end = len(self._steps)
        places, sent = [0, 0, 0, end], 0
        while places:
            counted = self._total.counted
            plans = [((p, sent + n), self._plan(p, self._base)) for n, p in enumerate(places)]
            sent += len(plans)
            if not scheduler.run(plans):
                self.stopped = "The budget ran out"
            elif self._total.counted == counted and len(self._total.missing) >= 2 * _BATCH:
                self.stopped = "Its forks could not be run"
            self._posterior = self._estimate()
            places = [] if self.stopped else self._next_places(sent, batch)

    def _next_places(self, sent: int, batch: int) -> list[int]:
        """Return where to fork next, or no place if the search is over."""
        posterior = self._posterior
        best = int(posterior.cause.argmax())
        self._on_guess(f"step {self._steps[best]}: {posterior.cause[best]:.0%}")
        if self._are_all_alike:
            return [0] * min(batch, _ALL_ALIKE - self._tally(0).counted)
        if sent >= MOST_FORKS or posterior.no_drop >= _SURE:
            return []
        if posterior.cause[best] >= _SURE:
            # A step is named only once it has been seen to go right, and the next to go wrong.
            unseen = [] if best in self._went_right else [best]
            if not self._tally(best + 1).counted:
                unseen.append(best + 1)
            if unseen:
                return unseen * 2
            if sent < _ENOUGH and self._least_chances().cause < _SURE:
                return [best, best + 1] * 2
            return [len(self._steps)] * batch if self._may_fall_again(best) else []
        if (posterior.drop >= _SURE).sum() > 1 and sent >= _ENOUGH:
            return []
        return posterior.most_informative(batch)

    def _may_fall_again(self, place: int) -> bool:
        """Return whether forks after `place` went right, and that may not be noise in `success`.

        Forks at the run's end ask no model, so they can settle it.
        """
        passed, runs = self._tally(len(self._steps)).worst
        is_open = not passed and runs < _FORKS_AT_THE_END and self._posterior.several < _SURE
        return is_open and any(at > place and counts[0] for at, counts in self._tried().items())

    @functools.cached_property
    def _final_chances(self) -> _LeastChances:
        """The chances once the search is over. They are sampled, so they are worked out once."""
        if self.stopped:
            self._posterior = self._estimate()
        return self._least_chances()

    def _named(self) -> int | None:
        confidence, best = self._final_chances.cause, int(self._posterior.cause.argmax())
        return best if confidence >= _NAMED and best in self._went_right else None

    def try_fixes(self, scheduler: Scheduler[Any], fixes: dict[str, RunPlan]) -> None:
        place, self._fixes = self._named() or 0, list(fixes)
        for plan in fixes.values():
            Case(self._setup, self._plan(place, plan)).simulator().close()
        numbers = range(_FORKS_OF_A_FIX)
        scheduler.run(
            ((name, n), self._plan(place, fixes[name])) for n in numbers for name in fixes
        )
        scheduler.check_variants(unknown=[self._base.labels.get("variant", DEFAULT)])

    def cause(self, run: Recording, spent: int) -> Cause:
        named, posterior = self._named(), self._posterior
        tried = {self._forks_at[place]: counts for place, counts in sorted(self._tried().items())}
        chances = dict(zip(self._steps, posterior.drop, strict=True))
        evidence = Evidence(
            run,
            None if named is None else self._steps[named],
            self._final_chances.cause,
            self._steps[int(posterior.cause.argmax())],
            tried,
            self._final_chances.no_drop,
            sorted(step for step, chance in chances.items() if chance >= _NAMED),
            posterior.several,
            self.stopped,
            list(self._at_places().values()),
            self._total.first_reason,
            {name: self._tally(name) for name in self._fixes},
            self._are_all_alike and self._tally(0).counted >= _ALL_ALIKE,
            self._made_up,
        )
        contrast = None if named is None else self._went_right[named][1]
        figures = (
            evidence.step,
            evidence.confidence,
            describe_evidence(evidence),
            self._total.runs,
            spent,
        )
        fixes = {name: tally.known for name, tally in evidence.fixes.items()}
        return Cause(*figures, run, contrast, tried, fixes)
