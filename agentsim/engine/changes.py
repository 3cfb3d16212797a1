"""Other text, settings or another model, from some step of a run on."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from agentsim.engine.edits import Editor, passages_of, system_text
from agentsim.engine.imported import Unwrapper
from agentsim.errors import UsageError
from agentsim.log.events import USER
from agentsim.log.names import without_role
from agentsim.log.replacing import Replacement, stands_in
from agentsim.log.requests import Request
from agentsim.log.values import NotPlainError, copy_plain, shorten
from agentsim.providers.editing import TextEdit, edited_text

Rewrite = str | Callable[[str], str]
EVERY_AGENT = "*"
_NAMED_IN = ("model_name", "model", "name")
_NO_SETTINGS = (
    "model",
    "messages",
    "input",
    "contents",
    "system",
    "instructions",
    "tools",
    "stream",
)


class WholeInstructions(str):
    """Instructions in place of all the system text, with what a framework adds to the agent's."""


@dataclass(frozen=True)
class Change:
    """It holds for `agent`'s model calls from step `at` on, and for those that were `pending`."""

    agent: str | None
    """With None, it is for whichever agent asks first."""
    instructions: Rewrite | None
    model: Any
    replace: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    at: int = 0
    pending: frozenset[int] = frozenset()
    is_known: bool = False
    """Whether the run has had an agent of that name."""
    is_for_whoever_acts: bool = False
    """Whether `agent` is only what the log calls the one that acts at `at`."""
    unchecked: tuple[str, ...] = ()
    """The old texts of `replace` that have to be in the request at that step."""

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
    message_edit: TextEdit | None = None
    """It is for each message and tool result. `instructions` has had it already."""
    tool_edit: TextEdit | None = None
    """It is for the descriptions of tools and of their parameters."""
    settings: Mapping[str, Any] | None = None
    """These go on top of the agent's own."""

    @property
    def changes_text(self) -> bool:
        return self.instructions is not None or bool(self.message_edit or self.tool_edit)


UNCHANGED = Override()


def changes_from(
    instructions: Any, model: Any, replace: Any, settings: Any, acting: str | None
) -> list[Change]:
    texts, models = (g if isinstance(g, Mapping) else {acting: g} for g in (instructions, model))
    for text in texts.values():
        if not (text is None or isinstance(text, str) or callable(text)):
            raise UsageError(
                "instructions is text, a function from the old text to the new, or a dict of "
                f"those by agent, not {text!r:.60}."
            )
    names = [n for n in {**texts, **models} if (texts.get(n), models.get(n)) != (None, None)]
    is_unnamed = not any(isinstance(given, Mapping) for given in (instructions, model))
    changes = [
        Change(getattr(n, "name", n), texts.get(n), models.get(n), is_for_whoever_acts=is_unnamed)
        for n in names
    ]
    pairs, settings = _checked_pairs(replace), _checked_settings(settings)
    if pairs or settings:
        changes.append(Change(acting, None, None, pairs, settings, is_for_whoever_acts=True))
    return changes


def _checked_pairs(given: Any) -> dict[str, str]:
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(
        isinstance(old, str) and old and isinstance(new, str) for old, new in given.items()
    ):
        return dict(given)
    raise UsageError(
        f'replace is a dict from old text to new, such as {{"Be brief.": ""}}, not {given!r:.60}.'
    )


def _checked_settings(given: Any) -> dict[str, Any]:
    try:
        if not isinstance(given, Mapping | None):
            raise NotPlainError
        settings: dict[str, Any] = copy_plain(dict(given or {}))
    except NotPlainError:
        raise UsageError(
            f'settings is a dict of JSON data, such as {{"temperature": 0}}, not {given!r:.60}.'
        ) from None
    for name in settings.keys() & _NO_SETTINGS:
        raise UsageError(
            f"settings cannot change {name!r}. For the model or the text, use model=, "
            "instructions= or replace=."
        )
    return settings


def not_in(request: Request, olds: Iterable[str]) -> tuple[str, ...]:
    texts = [passage.text for passage in passages_of(request)]
    return tuple(old for old in olds if not any(stands_in(old, text) for text in texts))


class Changes:
    """The changes of one run, oldest first."""

    def __init__(self, changes: Sequence[Change] = ()) -> None:
        self.all = list(changes)
        self.unused = {change.agent for change in changes if change.agent and not change.is_known}
        self.applied: set[int] = set()
        """The places in `all` of those that have reached a request."""
        self.unseen = {index: tuple(change.replace) for index, change in enumerate(changes)}
        """By those places, the old texts that no request has had yet."""
        self.unwrapper = Unwrapper()
        self._editors: dict[tuple[object, ...], Editor] = {}

    def apply(self, request: Request, own_text: str | None) -> Override | None:
        """Change `request`'s text and model.

        `own_text` is the agent's part of the instructions, if its framework adds more.
        """
        self.unused.discard(request.agent)
        if not (places := self._places_of_those_for(request)) and not self.unwrapper:
            return None
        whole = text = system_text(request.messages)
        is_a_part = bool(own_text) and str(own_text) in whole
        text, model, settings = str(own_text) if is_a_part else text, None, dict[str, Any]()
        for index in places:
            change, old = self.all[index], text
            text = _rewritten(change.instructions, text)
            if text != old or not callable(change.instructions) or change.model is not None:
                self.applied.add(index)
            is_a_part &= not isinstance(change.instructions, WholeInstructions)
            model = model if change.model is None else change.model
            settings |= change.settings
        text = whole.replace(str(own_text), text, 1) if is_a_part else text
        request.unchanged = dataclasses.replace(request)
        key = request.agent, request.conversation, bool(self.unwrapper), *places
        if key not in self._editors or any(self.unseen[index] for index in places):
            edits = self._edits(places, request, text)
            self._editors.setdefault(key, Editor(partial(_in_turn, edits) if edits else None))
        if model is not None:
            request.model = name_of_model(model)
        override = edit_request(request, self._editors[key], text)
        return override._replace(model=model, settings=settings or None)

    def _places_of_those_for(self, request: Request) -> list[int]:
        places = []
        for index, change in enumerate(self.all):
            if request.step < change.at and request.step not in change.pending:
                continue
            if change.takes_name_from(request):
                change = self.all[index] = dataclasses.replace(change, agent=request.agent)
            if change.agent in (request.agent, EVERY_AGENT):
                places.append(index)
        return places

    def _edits(self, places: list[int], request: Request, text: str) -> list[TextEdit]:
        """Return them, and check each old text against the request as the earlier ones leave it."""
        replacements: list[TextEdit] = [self.unwrapper] if self.unwrapper else []
        for index in (index for index in places if self.all[index].replace):
            if self.unseen[index]:
                so_far = dataclasses.replace(request)
                edit_request(so_far, Editor(partial(_in_turn, replacements[:])), text)
                self.unseen[index] = not_in(so_far, self.unseen[index])
                self._check(index, so_far)
            replacements.append(Replacement(self.all[index].replace))
        return replacements

    def check_against(self, requests: Iterable[Request]) -> None:
        """Check the replacements of a fork that is paused at a tool, whose next request is to come.

        `requests` are those so far, in order.
        """
        latest = {request.agent: request for request in requests}
        for index, change in enumerate(self.all):
            if change.unchecked and change.agent in latest:
                self._check(index, latest[change.agent])

    def _check(self, index: int, request: Request) -> None:
        for old in not_in(request, self.all[index].unchecked):
            raise UsageError(
                f"replace= has {shorten(old)!r}, which is not in the request of step "
                f"{request.step}. Case, spaces and line breaks count: see run.request(step)."
            )
        self.all[index] = dataclasses.replace(self.all[index], unchecked=())


def edit_request(request: Request, editor: Editor, instructions: str) -> Override:
    """Give `request` those instructions and then the edit, and return what that has changed."""
    edit, old_instructions, old_tools = editor.edit, system_text(request.messages), request.tools
    if edit is not None:
        instructions = edited_text(instructions, edit, "")
    request.messages, are_messages_new = editor.messages(request.messages, instructions)
    request.tools = editor.tools(old_tools)
    return Override(
        instructions=None if instructions == old_instructions else instructions,
        message_edit=edit if are_messages_new else None,
        tool_edit=None if request.tools is old_tools else edit,
    )


def _in_turn(edits: Sequence[TextEdit], text: str) -> str:
    for edit in edits:
        text = edit(text)
    return text


def _rewritten(rewrite: Rewrite | None, old: str) -> str:
    new = old if rewrite is None else rewrite if isinstance(rewrite, str) else rewrite(old)
    if not isinstance(new, str):
        raise UsageError(f"The function given as instructions= must return text, not {new!r:.60}.")
    return str.__str__(new)


def name_of_model(model: Any) -> str | None:
    names = (model, *(getattr(model, field, None) for field in _NAMED_IN))
    return next((name for name in names if isinstance(name, str)), None)
