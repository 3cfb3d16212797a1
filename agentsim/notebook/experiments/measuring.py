"""How often new runs pass their check: as the agent is, and with a change."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from agentsim.engine.changes import Change
from agentsim.experiments.cases import Case, RunResult
from agentsim.experiments.endings import OVER_BUDGET, STOPPED
from agentsim.experiments.plans import RunPlan, Setup, TrialKey
from agentsim.experiments.statistics import bounded_difference, rate
from agentsim.experiments.tally import Counts, Tally
from agentsim.experiments.trial_runner import TrialRunner
from agentsim.log.events import USER, origin
from agentsim.log.names import names_tool
from agentsim.notebook.experiments.edits import Edit
from agentsim.notebook.experiments.progress import Progress
from agentsim.notebook.experiments.study import Study
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import preview
from agentsim.notebook.screen.wording import for_clicks
from agentsim.simulator.view import LiveRun
from agentsim.views.summary import counted

AS_IT_IS, CHANGED = "As it is", "With the change"
_MOST_FAILURES = 8
_EARLY_ENDS = {
    OVER_BUDGET: "It reached its limit of model calls before every run had ended.",
    STOPPED: "It was stopped before every run had ended.",
}


def on_the_scale(label: str, counts: Counts) -> Data:
    """Return a share of runs that pass, with its 95% interval, for the page to draw."""
    bar: Data = {"label": label, "passed": counts[0], "counted": counts[1], "text": "no run yet"}
    if counts[1]:
        bar["rate"], bar["low"], bar["high"] = share, low, high = rate([counts])
        bar["text"] = f"{counts[0]} of {counts[1]} pass: {share:.0%} ({low:.0%} to {high:.0%})"
    return bar


@dataclass
class _Batch:
    """The new runs of one plan."""

    label: str
    plan: RunPlan
    tally: Tally = field(default_factory=Tally)
    failures: list[Data] = field(default_factory=list)
    changes: Sequence[Change] = ()
    mocked_calls: set[tuple[str, str | None]] = field(default_factory=set)
    """The agents and tools for which a mock has answered."""

    def take(self, study: Study, result: RunResult) -> None:
        self.tally = self.tally.plus(result.success, result.outcome, result.reason)
        outputs = (event for event in result.recording.events if origin(event) == "mock")
        self.mocked_calls |= {(output.agent, output.tool) for output in outputs}
        if result.success is False and len(self.failures) < _MOST_FAILURES:
            kept = study.keep(result.recording, self.changes)
            self.failures.append({"run": kept, "ending": _ending_of(result)})

    def describe(self) -> Data:
        return on_the_scale(self.label, self.tally.known) | {"failures": self.failures[:]}

    def uncounted(self) -> list[str]:
        if not (missing := len(self.tally.missing)):
            return []
        first = preview(for_clicks(self.tally.first_reason or ""), 200).rstrip(".")
        return [
            f"{self.label}, {missing} of {counted(self.tally.runs, 'run')} could not be counted, "
            f"as the ending was not the agent's doing. The first: {first}."
        ]


def _ending_of(result: RunResult) -> str:
    said = (e.text or e.output or e.tool for e in result.recording.events[::-1] if e.agent != USER)
    return preview(for_clicks(result.reason or "") or next(said, "") or "", 120)


def measure_rate(study: Study, setup: Setup, runs: int, budget: int, progress: Progress) -> None:
    batch, earlier = _Batch(AS_IT_IS, study.plan_from(1, AS_IT_IS)), study.rate
    about = {"what": f"{counted(runs, 'new run')} from step 1, with no change."}

    def show(result: Data | None) -> None:
        study.rate = earlier if result is None else about | result

    result = _play(study, setup, [batch], runs, budget, progress, show)
    if not batch.tally.runs:
        return show(None)  # It was stopped at once, so an earlier rate is worth more.
    return show(result | {"conclusion": _how_often(batch.tally)})


def _how_often(tally: Tally) -> str:
    failed, runs = tally.counted - tally.passed, tally.counted
    if not runs:
        return "No run could be counted, so it is not known how often it fails."
    if not failed:
        return f"It failed in none of {counted(runs, 'run')}."
    return f"It failed in {failed} of {counted(runs, 'run')}."


def measure_change(
    study: Study, setup: Setup, edit: Edit, runs: int, budget: int, progress: Progress
) -> None:
    """Both batches are new, start at one step and take turns, so only the change differs."""
    before = _Batch(AS_IT_IS, study.plan_from(edit.step, AS_IT_IS))
    after, earlier = _Batch(CHANGED, edit.plan(CHANGED)), study.tests
    about = {
        "number": len(earlier) + 1,
        "from": edit.step,
        "what": f"{edit.sentence} {counted(runs, 'new run')} from step {edit.step} with that "
        "change, and as many without it.",
    }

    def show(result: Data | None) -> None:
        study.tests = earlier if result is None else (*earlier, about | result)

    result = _play(study, setup, [before, after], runs, budget, progress, show)
    outcome, conclusion = _compare(before.tally, after.tally, edit.step)
    if edit.mock and not any(names_tool(edit.mock.tool, *call) for call in after.mocked_calls):
        result["notes"].insert(0, f"No run called {edit.mock.tool}, so its mock never answered.")
        if edit.is_only_a_mock:
            outcome, conclusion = "unknown", "The change was never reached, so it was not tested."
    result["notes"] += [*edit.warnings, *_unlike_starts(edit.step, earlier)]
    if outcome == "better":
        result["notes"].append("Only copies were changed. Make the same change in your program.")
    show(result | {"outcome": outcome, "conclusion": conclusion})


def _compare(before: Tally, after: Tally, step: int) -> tuple[str, str]:
    if not (before.counted and after.counted):
        return "unknown", "Too few runs could be counted to compare the two."
    gain, least, most = (100 * each for each in bounded_difference([before], [after]))
    points = f"{gain:+.0f} percentage points, likely between {least:+.0f} and {most:+.0f}"
    if least > 0:
        left = after.counted - after.passed
        rest = f"It still fails in {left} of" if left else "It failed in none of"
        return "better", f"The change helps: {points}. {rest} {counted(after.counted, 'run')}."
    if most < 0:
        return "worse", f"The change makes it worse: {points}."
    if before.missing or after.missing:
        return "unknown", "The runs that were not counted could tip it either way. Test it again."
    earlier = f" The ending may be settled before step {step}, so start at an earlier step."
    if before.passed == after.passed == 0:
        return "same", "No run passed, with or without the change." + earlier * (step > 1)
    if (before.passed, after.passed) == (before.counted, after.counted):
        return "same", "Every run passed, with or without the change." + earlier * (step > 1)
    return "same", f"No difference is shown: {points}. More runs could show a small one."


def _unlike_starts(step: int, earlier: Sequence[Data]) -> list[str]:
    others = ", ".join(str(test["number"]) for test in earlier if test["from"] != step)
    if not others:
        return []
    return [f"These rates cannot be compared with test {others}, which started at another step."]


def _play(
    study: Study,
    setup: Setup,
    batches: Sequence[_Batch],
    runs: int,
    budget: int,
    progress: Progress,
    show: Callable[[Data | None], None],
) -> Data:
    """`show` is given the result as it grows, or None if it is refused on the way."""
    for batch in batches:  # A refusal that every run would share is no result.
        with Case(setup, batch.plan).simulator() as first:
            batch.changes = LiveRun(first).changes[len(study.past.changes) :]
    by_label, ended = {batch.label: batch for batch in batches}, itertools.count(1)

    def so_far() -> Data:
        return {"bars": [batch.describe() for batch in batches], "notes": []}

    def take(key: TrialKey, result: RunResult) -> None:
        by_label[key[0]].take(study, result)
        show(so_far())
        progress.changed()

    def count() -> None:
        progress.say(f"{next(ended)} of {counted(runs * len(batches), 'run')} have ended.")

    runner = TrialRunner(setup, count, take, budget=budget)
    progress.stop_with(runner.scheduler.stop)
    show(so_far())
    try:
        early_end = runner.run({(batch.label, None): batch.plan for batch in batches}, runs)
    except BaseException:
        show(None)
        raise
    notes = [_EARLY_ENDS[early_end]] if early_end else []
    notes += [note for batch in batches for note in batch.uncounted()]
    return so_far() | {"notes": notes, "spent": runner.scheduler.spent}
