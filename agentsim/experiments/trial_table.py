"""The table that `trials` returns, with its statistics and its assertions."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from agentsim.display import Page
from agentsim.errors import ExpectationError, UsageError, logger
from agentsim.experiments.comparison import Comparison, compared, describe_pass_k, pass_k_bounds
from agentsim.experiments.departures import calls_of, departure
from agentsim.experiments.endings import NOT_COUNTED
from agentsim.experiments.judging import Judge, Success, judge_for, yes_or_no
from agentsim.experiments.plans import DEFAULT, LABELS
from agentsim.experiments.run_table import RunTable, columns_of, with_made_up
from agentsim.experiments.tally import Tally, describe_missing
from agentsim.log.events import USER
from agentsim.log.names import name_of, suggest
from agentsim.recording import Readable, Recordings, name_of_run, write_page
from agentsim.views.model_calls import totals
from agentsim.views.rows import as_lines
from agentsim.views.styled import NO_MATHS
from agentsim.views.summary import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__tracebackhide__ = True

_COLUMNS = {
    "variant": "text",
    "task": "object",
    "trial": "int64",
    "success": "boolean",
    "outcome": "text",
    "calls": "int64",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "cost": "float64",
    "recording": "object",
}
_FULL_REWARD = 1 - 1e-6  # This is tau-bench's threshold.
_TAU2_ENDINGS = {"infrastructure_error": "outage", "user_error": "user_failed"}


class Trials(RunTable):
    """A DataFrame with a row for each run.

    `success` is NA for one that says nothing of the agent.
    """

    @classmethod
    def from_runs(
        cls,
        runs: Iterable[Readable],
        *,
        success: Success | None = None,
        task: str | Callable[[Readable], Any] | None = None,
    ) -> "Trials":
        """The same table over loaded runs.

        By default, from the `reward` and `task_id` in their metadata.

        `task` is another field of the metadata, or a function of the run.
        """
        rows, seen = [], Counter[Any]()
        for position, run in enumerate(Recordings(runs)):
            about, name = run.metadata, name_of_run(run) or f"Run {position}"
            if isinstance(task, str) and task not in about:
                raise UsageError(f"{name} has no {task!r}. {suggest(task, about, 'fields')}")
            own = task(run) if callable(task) else about.get(task or "task_id", DEFAULT)
            if not isinstance(own, str | int | float):
                raise UsageError(f"A task is named by text or a number, not {own!r:.60}.")
            place = str(about.get("variant", DEFAULT)), own
            judge = None if success is None else judge_for(success, own)
            rows.append(_row(run, *place, seen[place], *_judge_loaded(run, name, judge)))
            seen[place] += 1
        return with_made_up(Trials(columns_of(rows, _COLUMNS)))

    @property
    def failures(self) -> Recordings:
        """The recordings of the failed runs."""
        return Recordings(self.loc[~self["success"].fillna(True), "recording"])

    def to_html(self, path: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """One file with the rates, above a read-only panel of each run, the failures first.

        With no path, it is the DataFrame's own method.
        """
        if options or not isinstance(path, str | os.PathLike):
            return pd.DataFrame(self).to_html(options.pop("buf", path), **options)
        if self.empty:
            raise UsageError("No trial has finished, so there is nothing to write.")
        runs = [
            (
                f"{r['outcome']} · {r['variant']} · task {r['task']} · trial {r['trial']}",
                r["recording"],
                (),
            )
            for r in self.sort_values("success", kind="stable").to_dict("records")
        ]
        picture, tables = self.plot()._repr_png_(), [rates_html(self.summary())]  # type: ignore[attr-defined]
        return write_page(path, Page(counted(len(runs), "trial"), runs, (), picture, tables))

    def summary(self) -> pd.DataFrame:
        """Each variant's rate of success, with its interval.

        Runs that say nothing of the agent are in `not_counted`, and those in which a model played
        a tool in `made_up`, if there are any.
        """
        from agentsim.experiments.statistics import rate

        rows = {}
        for variant, tasks in tallies_of(self).items():
            counts = [tally.known for tally in tasks.values() if tally.counted]
            totalled = sum(runs for _, runs in counts), sum(passed for passed, _ in counts)
            rows[variant] = (*totalled, *rate(counts))
        names = ["runs", "successes", "rate", "low", "high"]
        frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="variant"), names)
        if (unknown := self["success"].isna()).any():
            frame["not_counted"] = unknown.groupby(self["variant"]).sum()
        if "made_up" in self:
            frame["made_up"] = self["made_up"].groupby(self["variant"]).sum()
        return frame

    def pass_k(self) -> pd.DataFrame:
        """The chance that k trials of a task all succeed: variants down, and k across.

        A figure that the uncounted runs could change is NaN, and a warning gives its range.
        """
        chances = {}
        for variant, tasks in tallies_of(self).items():
            bounds = pass_k_bounds(tasks.values())
            chances[variant] = {k: low if low == high else math.nan for k, (low, high) in bounds}
            if any(low != high for _, (low, high) in bounds):
                missing, ranges = describe_missing(tasks.values()), describe_pass_k(bounds)
                logger.warning("For %r, %s, so only this is known: %s", variant, missing, ranges)
        frame = pd.DataFrame(list(chances.values()), list(chances), dtype=float)
        return frame.rename_axis(index="variant", columns="k")

    def compare(self, a: str, b: str) -> Comparison:  # type: ignore[override]
        """Variant `b` against `a`, paired by task where there are several."""
        before, after = self._tallies_of(a), self._tallies_of(b)
        if not (tasks := [task for task in before if task in after]):
            raise UsageError(f"{a!r} and {b!r} have no task in common.")
        return compared(a, b, [before[t] for t in tasks], [after[t] for t in tasks])

    def paths(self) -> pd.DataFrame:
        """Each distinct sequence of tool calls, the commonest of a variant first."""
        found: dict[str, dict[str, list[bool]]] = {}
        for variant, passed, run in zip(
            self["variant"], self["success"], self["recording"], strict=True
        ):
            if not pd.isna(passed):
                found.setdefault(variant, {}).setdefault(path_of(run), []).append(bool(passed))
        rows = [
            (variant, path, len(runs), sum(runs) / len(runs))
            for variant, paths in found.items()
            for path, runs in sorted(paths.items(), key=lambda pair: -len(pair[1]))
        ]
        return pd.DataFrame(rows, columns=["variant", "path", "runs", "rate"])

    def departures(self, tools: Iterable[object] | None = None) -> pd.DataFrame:
        """For each failed run, its first call that leaves every successful run of its task.

        That is a hint, and no experiment. With `tools`, such as those that write, only they count.
        """
        names = (
            None if tools is None else {*map(name_of, [tools] if isinstance(tools, str) else tools)}
        )
        went_right: dict[Any, list[Any]] = {}
        for run in self[self["success"].fillna(False)].to_dict("records"):
            went_right.setdefault(run["task"], []).append(calls_of(run["recording"], names))
        rows = [
            (
                run["variant"],
                run["task"],
                run["trial"],
                *departure(calls_of(run["recording"], names), went_right.get(run["task"], ())),
            )
            for run in self[~self["success"].fillna(True)].to_dict("records")
        ]
        columns = ["variant", "task", "trial", "step", "action", "instead"]
        return pd.DataFrame(rows, columns=columns).astype({"step": "Int64"})

    def plot(self) -> "Figure":  # type: ignore[override]
        """Each variant's rate, with its interval."""
        from agentsim.views.rates import rates

        return rates(self.summary())

    def expect_rate(self, at_least: float) -> None:
        """Fail a test if any variant's rate is lower, or would be had its uncounted runs failed."""
        from agentsim.experiments.statistics import rate

        if not isinstance(at_least, int | float) or not 0 <= at_least <= 1:
            raise UsageError(f"at_least is a rate from 0 to 1, not {at_least!r:.40}.")
        if self.empty:
            raise ExpectationError("No trial has finished.")
        tallies = tallies_of(self)
        for variant, row in self.summary().iterrows():
            tasks = tallies[str(variant)].values()
            missing = describe_missing(tasks)
            if not row["runs"]:
                raise ExpectationError(f"No trial of {variant!r} could be counted: {missing}.")
            if (worst := rate([task.worst for task in tasks]).value) < at_least <= row["rate"]:
                raise ExpectationError(
                    f"Expected a rate of at least {at_least:.0%}. {variant!r} has {in_words(row)}, "
                    f"but {missing}. If those had failed, it would have {worst:.1%}."
                )
            if row["rate"] < at_least:
                also = f" {missing}." if missing else ""
                failures = Trials(self[self["variant"] == variant]).failures
                (path, times), *_ = Counter(map(path_of, failures)).most_common()
                example = next(run for run in failures if path_of(run) == path)
                raise ExpectationError(
                    f"Expected a rate of at least {at_least:.0%}, but {variant!r} has "
                    f"{in_words(row)}.{also}\nThe commonest failing path, {times} of "
                    f"{len(failures)}: {path}\n\n{as_lines(example.events, most=40)}"
                )

    def _tallies_of(self, variant: str) -> dict[Any, Tally]:
        if variant not in (tallies := tallies_of(self)):
            hint = suggest(str(variant), tallies, "variants")
            raise UsageError(f"There is no variant {variant!r}. {hint}")
        return tallies[variant]


def tallies_of(table: Trials) -> dict[str, dict[Any, Tally]]:
    """Count the table's runs by variant and then by task."""
    tallies: dict[str, dict[Any, Tally]] = {}
    columns = (table[name] for name in ("variant", "task", "success", "outcome"))
    for variant, task, passed, outcome in zip(*columns, strict=True):
        tasks, success = tallies.setdefault(variant, {}), None if pd.isna(passed) else bool(passed)
        tasks[task] = tasks.get(task, Tally()).plus(success, outcome)
    return tallies


def uncounted_outcome(run: Readable) -> str | None:
    """Return how a loaded run ended, if that says nothing of the agent."""
    ending = _outcome_in_trials(run) or _TAU2_ENDINGS.get(
        str(run.metadata.get("termination_reason"))
    )
    return ending if ending in NOT_COUNTED else None


def _outcome_in_trials(run: Readable) -> str | None:
    """Return the outcome that `trials` stored. In another tool's log the field may differ."""
    is_a_trial = {*LABELS, "outcome", "reason"} <= run.metadata.keys()
    return str(run.metadata["outcome"]) if is_a_trial else None


def _judge_loaded(run: Readable, name: str, judge: Judge | None) -> tuple[bool | None, str]:
    """Return the `success` and the `outcome` of a loaded run."""
    if (outcome := uncounted_outcome(run)) is not None:
        return None, outcome
    if judge is not None:
        passed = yes_or_no("success", judge, run)
        return passed, "passed" if passed else "failed"
    if not isinstance(reward := run.metadata.get("reward"), int | float):
        raise UsageError(f"{name} has no reward. Give success=, to say which runs passed.")
    passed = reward >= _FULL_REWARD
    return passed, _outcome_in_trials(run) or ("passed" if passed else "failed")


def rates_html(frame: pd.DataFrame) -> str:
    return frame.to_html(float_format="{:.0%}".format, na_rep="", border=0, classes=NO_MATHS)


def in_words(row: Any) -> str:
    """Describe a row of `summary()`."""
    share = f"{row['successes']:.0f} of {row['runs']:.0f}"
    return f"{share}: {row['rate']:.1%}, from {row['low']:.1%} to {row['high']:.1%}"


def path_of(run: Readable) -> str:
    return " → ".join(call.tool or "" for call in calls_of(run)) or "(no tool)"


def as_trials(runs: Sequence[Readable]) -> Trials:
    """Make the table from runs of `trials`, whose metadata have their results."""
    rows = []
    for run in runs:
        about = run.metadata
        passed = None if about["reward"] is None else bool(about["reward"])
        rows.append(
            _row(run, about["variant"], about["task_id"], about["trial"], passed, about["outcome"])
        )
    return with_made_up(Trials(columns_of(rows, _COLUMNS)))


def _row(run: Readable, *labels: Any) -> tuple[Any, ...]:
    calls = sum(event.kind == "function_call" and event.agent != USER for event in run.events)
    return (*labels, calls, *totals(run.events), run)
