"""Other instructions or another model, from some step of a run on."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentsim.errors import UsageError
from agentsim.log.events import USER
from agentsim.log.messages import Messages, Said, Stretch
from agentsim.log.names import without_role
from agentsim.log.requests import Request
from agentsim.log.values import as_text

Rewrite = str | Callable[[str], str]
_NAMED_IN = ("model_name", "model", "name")


class WholeInstructions(str):
    """Instructions in place of all the system text, with what a framework adds to the agent's."""


@dataclass(frozen=True)
class Change:
    """It holds for `agent`'s model calls from step `at` on, and for those that were `pending`."""

    agent: str | None
    """With None, it is for whichever agent asks first."""
    instructions: Rewrite | None
    model: Any
    at: int = 0
    pending: frozenset[int] = frozenset()
    is_known: bool = False
    """Whether the run has had an agent of that name."""
    is_for_whoever_acts: bool = False
    """Whether `agent` is only what the log calls the one that acts at `at`."""

    def takes_name_from(self, request: Request) -> bool:
        if self.agent is None:
            return request.agent != USER
        # A log may have all the roles of a program under the program's name.
        is_its_role = request.step == self.at and self.agent == without_role(request.agent)
        return self.is_for_whoever_acts and is_its_role


class Override(NamedTuple):
    """What an adapter is to send in place of the agent's own. None leaves that as it is."""

    instructions: str | None = None
    model: Any = None


UNCHANGED = Override()


def changes_from(instructions: Any, model: Any, acting: str | None) -> list[Change]:
    texts, models = (g if isinstance(g, Mapping) else {acting: g} for g in (instructions, model))
    for text in texts.values():
        if not (text is None or isinstance(text, str) or callable(text)):
            raise UsageError(
                "instructions is text, a function from the old text to the new, or a dict of "
                f"those by agent, not {text!r:.60}."
            )
    names = [n for n in {**texts, **models} if (texts.get(n), models.get(n)) != (None, None)]
    is_unnamed = not any(isinstance(given, Mapping) for given in (instructions, model))
    return [
        Change(getattr(n, "name", n), texts.get(n), models.get(n), is_for_whoever_acts=is_unnamed)
        for n in names
    ]


class Changes:
    """The changes of one run, oldest first."""

    def __init__(self, changes: Sequence[Change] = ()) -> None:
        self.all = list(changes)
        self.unused = {change.agent for change in changes if change.agent and not change.is_known}
        self.applied: set[int] = set()
        """The places in `all` of those that have reached a request."""

    def apply(self, request: Request, own_text: str | None) -> Override | None:
        """Change `request`. `own_text` is the agent's part of it, if its framework adds more."""
        whole = text = system_text(request.messages)
        is_a_part = bool(own_text) and str(own_text) in whole
        text, model, found = str(own_text) if is_a_part else text, None, False
        self.unused.discard(request.agent)
        for index, change in enumerate(self.all):
            if request.step < change.at and request.step not in change.pending:
                continue
            if change.takes_name_from(request):
                change = self.all[index] = dataclasses.replace(change, agent=request.agent)
            if change.agent == request.agent:
                old, text, found = text, _rewritten(change.instructions, text), True
                if text != old or not callable(change.instructions) or change.model is not None:
                    self.applied.add(index)
                is_a_part &= not isinstance(change.instructions, WholeInstructions)
                model = model if change.model is None else change.model
        if not found:
            return None
        text = whole.replace(str(own_text), text, 1) if is_a_part else text
        request.unchanged = dataclasses.replace(request)
        if text != whole:
            request.messages = _with_text(request.messages, text)
        if model is not None:
            request.model = name_of_model(model)
        return Override(None if text == whole else text, model)


def _rewritten(rewrite: Rewrite | None, old: str) -> str:
    new = old if rewrite is None else rewrite if isinstance(rewrite, str) else rewrite(old)
    if not isinstance(new, str):
        raise UsageError(f"The function given as instructions= must return text, not {new!r:.60}.")
    return str.__str__(new)


def name_of_model(model: Any) -> str | None:
    names = (model, *(getattr(model, field, None) for field in _NAMED_IN))
    return next((name for name in names if isinstance(name, str)), None)


def system_text(messages: Messages) -> str:
    if messages.instructions or not _opens_with_instructions(messages):
        return messages.instructions
    content = messages[0]["content"]
    parts = content if isinstance(content, list) else [{"text": content}]
    return "".join(as_text(part.get("text", "")) for part in parts)


def _opens_with_instructions(messages: Messages) -> bool:
    first = messages.entry(0) if messages.size else None
    role = first.role if isinstance(first, Said) else isinstance(first, dict) and first.get("role")
    return role in ("system", "developer")


def _with_text(messages: Messages, text: str) -> Messages:
    if messages.instructions or not _opens_with_instructions(messages):
        return Messages(text, messages.stretch, messages.size)
    stretch = Stretch()
    stretch.entries += messages.entries(1)
    return Messages(text, stretch)
