"""Why a run failed: the step, by forks, and the words, by asking the model again."""

import itertools

from agentsim.errors import StateError
from agentsim.experiments.blaming.blame import Watcher, word_search
from agentsim.experiments.blaming.marking import Section, split_at_marks
from agentsim.experiments.blaming.result import sections_of
from agentsim.experiments.cases import Case
from agentsim.experiments.plans import Setup
from agentsim.experiments.scheduler import Scheduler
from agentsim.experiments.search import Search
from agentsim.log.replies import Reply
from agentsim.notebook.experiments.measuring import on_the_scale
from agentsim.notebook.experiments.outline import suspect_of, suspects_in
from agentsim.notebook.experiments.progress import Progress
from agentsim.notebook.experiments.study import Study
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.wording import for_clicks
from agentsim.views.summary import counted

_HARDLY_EVER, _ENOUGH_FORKS = 0.1, 12
_AROUND_A_MARK = 160  # characters


def explain(study: Study, setup: Setup, budget: int, progress: Progress) -> None:
    """Look for the step. If the run fails whatever is drawn, go on to the words."""
    found = _find_step(study, setup, budget, progress)
    if found["step"] or not (progress.is_stopped and study.step_finding):
        study.step_finding = found
    progress.changed()
    left, suspect = budget - found["spent"], suspect_of(study)
    if found["always_fails"] and suspect is not None and left > 0 and not progress.is_stopped:
        explain_call(study, setup, suspect, left, progress)


def _find_step(study: Study, setup: Setup, budget: int, progress: Progress) -> Data:
    assert setup.success is not None
    ended = itertools.count(1)

    def count() -> None:
        progress.say(f"Looking for the step: {counted(next(ended), 'run')} so far.")

    search = Search(setup, study.past, study.base, None, None, lambda guess: None)
    search.check(study.run, setup.success)
    scheduler = Scheduler(setup, search.take, count, budget=budget)
    progress.stop_with(scheduler.stop)
    try:
        search.locate(scheduler)
    except KeyboardInterrupt:
        search.stopped = "It was stopped"
    cause = search.cause(study.run, scheduler.spent)
    tried = cause.table[["step", "successes", "runs"]].to_numpy().tolist()
    passed, runs = (sum(row[column] for row in tried) for column in (1, 2))
    is_whole = cause.step is None and search.stopped is None and runs >= _ENOUGH_FORKS
    labels = {study.past.next_step: "From the end"}
    return {
        "text": for_clicks(cause.text),
        "step": cause.step,
        "always_fails": is_whole and passed < _HARDLY_EVER * runs,
        "bars": [
            on_the_scale(labels.get(step, f"From step {step}"), (passed, runs))
            for step, passed, runs in tried
        ],
        "contrast": None if cause.contrast is None else {"run": study.keep(cause.contrast)},
        "spent": cause.model_calls,
    }


def explain_call(study: Study, setup: Setup, step: int, budget: int, progress: Progress) -> None:
    """Find the words behind one of the run's suspects."""
    suspect, check = suspects_in(study).get(step), study.check
    if suspect is None or check is None:
        raise StateError(f"The words behind step {step} cannot be looked for. Choose another call.")
    asked = itertools.count(1)

    def count() -> None:
        progress.say(f"Looking for the words: {counted(next(asked), 'model call')} so far.")

    def has_the_words(reply: Reply) -> bool:
        return check.is_met_by(reply.text or "")

    right = has_the_words if suspect.is_a_reply else None
    watcher = Watcher(count, on_start=progress.stop_with)
    with Case(setup, study.base).simulator() as whole, word_search(whole, step, right) as search:
        found = search.find(watcher, budget)
    passages = [_marked(section) for section in sections_of(found) if section.marked]
    if passages or not (progress.is_stopped and study.words_finding):
        study.fix = found.fix.get("replace", {})
        study.words_finding = {
            "about": f"The words behind step {step}, {suspect.what}:",
            "instead": "".join(f"Without them, it {does}." for does in found.pieces.instead[:1]),
            "text": for_clicks(found.text),
            "step": found.step,
            "call": step,
            "passages": passages,
            "spent": found.model_calls,
        }


def _marked(section: Section) -> Data:
    """Every second part is a mark. What is far from every mark is left out."""
    parts = split_at_marks(section.text, section.marked)
    for place in range(0, len(parts), 2):
        part = parts[place]
        start = part[:_AROUND_A_MARK] if place else ""
        end = part[-_AROUND_A_MARK:] if place < len(parts) - 1 else ""
        if len(part) > len(start) + len(end) + _AROUND_A_MARK:
            parts[place] = f"{start} … {end}".strip()
    return {"where": section.where, "parts": parts, "from": section.source_step}
