"""Describes what a search has found, in a few sentences that claim no more than that."""

from operator import truediv
from typing import NamedTuple

from agentsim.experiments.tally import Counts, Tally, describe_missing
from agentsim.log.tree import Tree, describe_call, describe_reply
from agentsim.log.values import shorten
from agentsim.recording import Recording

_LIKELY = 0.9
_TRY_BLAME = (
    "No step is the cause. Find the words behind a wrong call with blame(run, step), or try "
    "changes with fixes=."
)


class Evidence(NamedTuple):
    run: Recording
    step: int | None
    confidence: float
    """This and `no_drop` are the least that they could be, however missing forks had ended."""
    likeliest: int
    tried: dict[int, Counts]
    """The counts of the forks, by the step that they were paused before."""
    no_drop: float
    drops: list[int]
    """The steps at which the chance of success very likely drops."""
    several: float
    """The chance that there is more than one drop."""
    stopped: str | None
    tallies: list[Tally]
    first_uncounted: str | None
    """Why the first fork that is not counted ended."""
    fixes: dict[str, Tally]
    never_varies: bool
    """Whether enough forks from the start have all taken the failed run's own path."""
    made_up: int = 0
    """The forks in which a model played a tool."""


def describe_evidence(found: Evidence) -> str:
    sentences = (
        _describe_no_step(found) if found.step is None else _describe_step(found, found.step)
    )
    is_whole = found.step is not None or not describe_missing(found.tallies)
    if is_whole and len(found.drops) > 1:
        steps = ", ".join(map(str, found.drops))
        sentences.append(f"The chance falls in several places: at steps {steps}.")
    elif is_whole and found.several >= _LIKELY:
        sentences.append("The chance falls in several places, not all of which were found.")
    if missing := describe_missing([*found.tallies, *found.fixes.values()]):
        sentences.append(f"{missing}. The first: {shorten(found.first_uncounted, 200)}")
    if found.made_up:
        sentences.append(f"In {found.made_up} of the forks, a model made up a tool's result.")
    return " ".join([*sentences, *_describe_fixes(found.fixes)])


def _describe_fixes(fixes: dict[str, Tally]) -> list[str]:
    tried = {name: tally for name, tally in fixes.items() if tally.counted}
    sentences = ["Not every fix could be tried."] if len(tried) < len(fixes) else []
    if not tried:
        return sentences
    best = max(tried, key=lambda name: truediv(*tried[name].known))
    rivals = (tally for name, tally in fixes.items() if name != best and tally.runs)
    if any(truediv(*rival.best) > truediv(*tried[best].worst) for rival in rivals):
        return ["The missing runs could change which fix did best.", *sentences]
    return [f"Of the fixes, {best!r} did best: {_of(tried[best].known)} went right.", *sentences]


def _describe_step(found: Evidence, step: int) -> list[str]:
    after = next((counts for at, counts in found.tried.items() if at > step), None)
    counted = f"Of the forks from just before it, {_of(found.tried[step])} went right"
    return [
        f"The cause is step {step}, where {_what_happened(found.run, step)}.",
        f"{counted}, and of the next ones after it, {_of(after)}." if after else f"{counted}.",
        f"The confidence in that step is {min(found.confidence, 0.99):.0%}.",
    ]


def _describe_no_step(found: Evidence) -> list[str]:
    passed = sum(tally.passed for tally in found.tallies)
    runs = sum(tally.counted for tally in found.tallies)
    total = passed, runs
    missing = sum(len(tally.missing) for tally in found.tallies)
    if found.never_varies:
        return [
            f"It fails from the start: {_of(total)} forks went right, and all took the same path.",
            _TRY_BLAME,
        ]
    if found.no_drop < _LIKELY:
        why = f"{found.stopped} before the evidence named a step." if found.stopped else None
        if why is None and missing:
            why = "No step can be named that the missing runs could not overturn."
        sentences = [why or "No one step stands out."]
        if passed:
            likeliest, confidence = found.likeliest, found.confidence
            sentences.append(f"The likeliest is step {likeliest}, at only {confidence:.0%}.")
        return [*sentences, f"{_of(total)} forks went right."]
    if passed + missing < 0.1 * (runs + missing):
        return [
            f"It fails from the start, whatever is drawn: {_of(total)} forks went right.",
            _TRY_BLAME,
        ]
    if passed > 0.9 * (runs + missing):
        return [
            f"It does not fail again: {_of(total)} forks went right, even from its end.",
            "What made it fail is not in its calls.",
        ]
    return [
        f"Its chance is about the same at every step, and at its end: {_of(total)} went right.",
        "Is it success=, or something outside the calls, that varies?",
    ]


def _what_happened(run: Recording, step: int) -> str:
    tree = Tree(run.events)
    if (tool := tree.tools.get(step)) is not None and tool.output is not None:
        asked = describe_call(tool.request.tool, tool.request.arguments, 80)
        return f"{asked} gave {shorten(tool.output.output, 120)}"
    if (model := tree.models.get(step)) is not None:
        said = describe_reply(model.reply)
        said = said if model.reply.calls or not model.reply.text else f'"{said}"'
        return f"the model of {model.first.agent!r} answered {said}"
    event = next(e for e in reversed(run.events) if e.step == step)
    what = "the user said" if event.kind == "message" else "the model failed with"
    return f"{what} {shorten(event.text, 120)}"


def _of(counts: Counts) -> str:
    return f"{counts[0]} of {counts[1]}"
