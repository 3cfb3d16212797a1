"""The texts of a request as the panel offers them, and the change that edited ones amount to."""

import dataclasses
import itertools
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentsim.engine.changes import WholeInstructions
from agentsim.engine.edits import Passage, passages_of
from agentsim.errors import UsageError
from agentsim.experiments.blaming.sources import describe_passage
from agentsim.experiments.plans import RunPlan
from agentsim.log.replacing import Replacement, stands_in
from agentsim.notebook.experiments.study import Study
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip
from agentsim.notebook.screen.typed_text import LONGEST_EDIT
from agentsim.secrets import hide, reveal
from agentsim.views.summary import counted

_MOST_TEXTS = 200
_QUOTED = 120  # characters
_WORDS = re.compile(r"\w+|\W")
_NOT_THE_AGENTS = {
    "user": "This changes what the user asks, so it measures another task and not a better agent.",
    "assistant": "This changes what the model is told that it said, which no program does for it.",
}


class Named(NamedTuple):
    name: str
    value: Any


class OtherMock(NamedTuple):
    tool: str
    name: str
    value: Any


def passages_at(study: Study, step: int) -> list[Passage]:
    """Return each text of that request once. The instructions come first, even if empty."""
    by_text: dict[str, Passage] = {}
    for passage in passages_of(study.request_at(step)):
        by_text.setdefault(passage.text, passage)
    listed = [passage for passage in by_text.values() if passage.text]
    has_instructions = listed and listed[0].role == "instructions"
    return listed if has_instructions else [Passage("", "instructions"), *listed]


def texts_to_edit(study: Study, step: int) -> Data:
    """Where there are too many, those that are marked, the agent's own and the latest are kept."""
    passages, words = passages_at(study, step), study.words_finding or {}
    marks = {mark for each in words.get("passages", ()) for mark in each["parts"][1::2]}
    take_out = Replacement(study.fix) if study.fix else str

    def need(place: int) -> tuple[bool, bool, int]:
        is_marked = any(mark in passages[place].text for mark in marks)
        is_the_agents = passages[place].role in ("instructions", "description")
        return place == 0 or is_marked, is_the_agents, place

    texts, room = [], LONGEST_EDIT
    for place in sorted(range(len(passages)), key=need, reverse=True)[:_MOST_TEXTS]:
        if len(text := passages[place].text) <= room:
            room, without = room - len(text), take_out(text)
            texts.append(
                {
                    "place": place,
                    "where": hide(describe_passage(passages[place])),
                    "text": _as_typed(text),
                    "marks": [_as_typed(mark) for mark in marks if mark in hide(text)],
                    "without": None if without == text else _as_typed(without),
                }
            )
    texts.sort(key=lambda text: text["place"])
    return {"texts": texts, "left_out": len(passages) - len(texts)}


def _as_typed(text: str) -> str:
    """A browser's text box has only one kind of line ending."""
    return re.sub(r"\r\n?", "\n", hide(text))


@dataclass(frozen=True)
class Edit:
    """A change to a study's run, from one of its model calls on."""

    study: Study
    step: int
    texts: Mapping[Passage, str]
    model: Named | None
    mock: OtherMock | None

    @classmethod
    def of(
        cls,
        study: Study,
        step: int,
        typed: Mapping[int, str],
        model: Named | None,
        mock: OtherMock | None,
    ) -> "Edit":
        """`typed` has the edited texts, by their place in `passages_at`."""
        passages, texts = dict(enumerate(passages_at(study, step))), {}
        for place, text in typed.items():
            if (passage := passages.get(place)) is None:
                raise UsageError(f"The request of step {step} does not have that text.")
            if text != _as_typed(passage.text):
                ending = "\r\n" if "\r\n" in passage.text else "\n"
                texts[passage] = reveal(text).replace("\n", ending)
        if not (texts or model or mock):
            raise UsageError(
                "Nothing is changed yet. Under “Change one thing”, edit a text, or choose a model "
                "or a mock."
            )
        return cls(study, step, texts, model, mock)

    @property
    def is_only_a_mock(self) -> bool:
        return not (self.texts or self.model)

    @property
    def changes(self) -> dict[str, Any]:
        """These are keyword arguments of `fork`."""
        agent, changes = self.study.request_at(self.step).agent, dict[str, Any]()
        for passage, text in self.texts.items():
            if passage.role == "instructions":
                changes["instructions"] = {agent: WholeInstructions(text)}
            else:
                changes.setdefault("replace", {})[passage.text] = text
        return changes | ({"model": {agent: self.model.value}} if self.model else {})

    def plan(self, variant: str) -> RunPlan:
        plan = self.study.plan_from(self.step, variant, **self.changes)
        mock = {self.mock.tool: self.mock.value} if self.mock else {}
        return dataclasses.replace(plan, mocks={**plan.mocks, **mock})

    @property
    def sentence(self) -> str:
        parts = [_describe(passage, text) for passage, text in self.texts.items()]
        if self.model:
            parts.append(f"use the model {clip(self.model.name, 60)}")
        if self.mock:
            parts.append(f"answer {clip(self.mock.tool, 60)} with the mock {self.mock.name}")
        sentence = ", and ".join(parts)
        return f"{sentence[0].upper()}{sentence[1:]}."

    @property
    def warnings(self) -> list[str]:
        """Say where a result could be taken for more than it shows."""
        study, step = self.study, self.step
        said = [_NOT_THE_AGENTS[p.role] for p in self.texts if p.role in _NOT_THE_AGENTS]
        if (things := len(self.texts) + bool(self.model) + bool(self.mock)) > 1:
            said.append(f"This changes {things} things at once, so it cannot tell which counts.")
        request = study.request_at(step)
        for old in self.changes.get("replace", ()):
            if others := sum(stands_in(old, each.text) for each in passages_of(request)) - 1:
                said.append(
                    f"“{clip(old, 40)}” also stands in {counted(others, 'other text')} of the "
                    "request, and is replaced there too."
                )
        if (marked := study.marked_step) is not None and marked < step:
            said.append(f"Step {marked} is marked, and step {step} is too late to change it.")
        elif any(each.agent == request.agent for at, each in study.requests.items() if at < step):
            said.append(
                f"The steps before {step} stay as they were, so this does not show what the change "
                "would do to them."
            )
        return list(dict.fromkeys(said))


def _alike_at_the_start(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(operator.eq, old, new)))


def _describe(passage: Passage, text: str) -> str:
    """Quote the stretch from the first word that differs to the last."""
    old, new = _WORDS.findall(hide(passage.text)), _WORDS.findall(hide(text))
    start = _alike_at_the_start(old, new)
    end = _alike_at_the_start(old[start:][::-1], new[start:][::-1])
    gone, added = (
        clip("".join(words[start : len(words) - end]).strip(), _QUOTED) for words in (old, new)
    )
    where = hide(describe_passage(passage))
    if gone and added:
        return f"replace “{gone}” with “{added}” in {where}"
    if gone or added:
        return f"take “{gone}” out of {where}" if gone else f"add “{added}” to {where}"
    return f"change only the spacing of {where}"
