"""Whether today's request is the one that a reply was recorded for, less text that may differ."""

import functools
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import takewhile, zip_longest
from typing import Any

from agentsim.errors import UsageError
from agentsim.log.drift import drift
from agentsim.log.events import Event, has_imported
from agentsim.log.likeness import from_where_they_part
from agentsim.log.masking import MASK
from agentsim.log.messages import Entry, Message, as_message
from agentsim.log.requests import Request, requests_of, tools_as_data
from agentsim.log.values import as_text, parse_arguments, parse_or_text
from agentsim.secrets import filled
from agentsim.secrets.placeholders import map_text

Parts = dict[str, tuple[str, str]]
"""The parts of a request that differ, each as it was and as it is."""
Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]

_SYSTEM_ROLES = ("system", "developer")


class Ignored:
    """Regular expressions for text that may differ, such as a date."""

    def __init__(self, patterns: Patterns = ()) -> None:
        is_a_list = isinstance(patterns, Iterable) and not isinstance(patterns, str)
        listed: list[Any] = list(patterns) if is_a_list else [patterns]  # type: ignore[arg-type]
        self.patterns = list(map(_compiled, listed))

    def masked(self, data: Any) -> Any:
        return map_text(data, self._mask) if self.patterns else data

    def _mask(self, text: str) -> str:
        return functools.reduce(lambda text, each: each.sub(MASK, text), self.patterns, text)

    def unlike(self, was: Any, now: Any) -> tuple[Any, Any] | None:
        """Return the two with their masks, if they differ even so. `was` may be from a file."""
        if was == now:
            return None
        was, now = self.masked(was), self.masked(now)
        return None if (was := filled(was, now)) == now else (was, now)


def _compiled(pattern: Any) -> re.Pattern[str]:
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise UsageError(f"ignore is a list of regular expressions, not {pattern!r:.60}.")
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f"ignore has {pattern!r:.60}, which is no pattern: {error}.") from None


def as_written(pattern: re.Pattern[str]) -> str:
    """Return a pattern as text that has its flags in it."""
    flags = "".join(letter for letter in "aimsx" if pattern.flags & re.RegexFlag[letter.upper()])
    return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern


class RequestDiffer:
    """Compares the requests of one run. The results of the calls in `new_results` are left out."""

    def __init__(
        self, ignored: Ignored, new_results: Container[str | None] = (), is_imported: bool = False
    ) -> None:
        self._ignored, self._new_results, self._is_imported = ignored, new_results, is_imported
        self._alike: dict[tuple[int, int], tuple[Entry, Entry]] = {}
        """Each request repeats the last one's messages. They are kept so that their ids last."""

    def parts(self, new: Request, old: Request) -> Parts:
        pairs = (
            self._all_parts(new, old) if old.exact else _known_parts(new, old, self._new_results)
        )
        unlike = ((part, self._ignored.unlike(*pair)) for part, pair in pairs)
        return {part: from_where_they_part(*pair) for part, pair in unlike if pair is not None}

    def _all_parts(self, new: Request, old: Request) -> Iterator[tuple[str, tuple[Any, Any]]]:
        yield "instructions", (old.messages.instructions, new.messages.instructions)
        yield "messages", self._first_unlike_message(new, old)
        yield "tools", (tools_as_data(old), tools_as_data(new))
        if new.model is not None:  # One with no name is a stand-in, as for a test with no key.
            yield "model", (old.model, new.model)
            yield "settings", (old.settings, new.settings)

    def _first_unlike_message(self, new: Request, old: Request) -> tuple[Any, Any]:
        for theirs, ours in zip_longest(old.messages.entries(), new.messages.entries()):
            if theirs is None or ours is None:
                return theirs and as_message(theirs), ours and as_message(ours)
            if (key := (id(theirs), id(ours))) not in self._alike:
                was, now = as_message(theirs), as_message(ours)
                if self._is_imported and was.get("role") == now.get("role") == "assistant":
                    was, now = _gist(was), _gist(now)
                is_a_new_result = now.get("tool_call_id", "") in self._new_results
                if not is_a_new_result and self._ignored.unlike(was, now):
                    return _contents_if_only_they_differ(was, now)
                self._alike[key] = theirs, ours
        return None, None


def _gist(reply: Message) -> Message:
    """Return what an imported log keeps of a reply, and so all that its replay can send back."""
    functions = (call.get("function", call) for call in reply.get("tool_calls") or ())
    calls = [[each.get("name"), parse_arguments(each.get("arguments"))] for each in functions]
    return {"content": _text(reply), "tool_calls": calls}


def _contents_if_only_they_differ(was: Message, now: Message) -> tuple[Any, Any]:
    is_the_rest_alike = was | {"content": ""} == now | {"content": ""}
    return (was.get("content"), now.get("content")) if is_the_rest_alike else (was, now)


def _known_parts(
    new: Request, old: Request, new_results: Container[str | None]
) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Yield what a log without requests does tell of one."""
    if instructions := _instructions(old):
        yield "instructions", (instructions, _instructions(new))
    latest = _latest(new)
    if not any(message.get("tool_call_id", "") in new_results for message in latest):
        was, now = (sorted(map(_text, each)) for each in (_latest(old), latest))
        unlike = (pair for pair in zip_longest(was, now, fillvalue="") if not _read_alike(*pair))
        yield "messages", next(unlike, ("", ""))
    described = {tool.name: tool.description for tool in old.tools if tool.description}
    both = {tool.name: tool.description for tool in new.tools if tool.name in described}
    yield "tools", ({name: described[name] for name in both}, both)


def _instructions(request: Request) -> str:
    opening = takewhile(lambda m: m.get("role") in _SYSTEM_ROLES, _by_index(request, 1))
    return "\n\n".join(map(_text, opening)).strip()


def _latest(request: Request) -> list[Message]:
    """Return what the model has not replied to yet."""
    since = takewhile(lambda m: m.get("role") != "assistant", _by_index(request, -1))
    return [message for message in since if message.get("role") not in _SYSTEM_ROLES]


def _by_index(request: Request, direction: int) -> Iterator[Message]:
    return (request.messages[index] for index in range(len(request.messages))[::direction])


def _text(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(as_text(p.get("text", "") if isinstance(p, dict) else p) for p in content)
    return as_text(parse_or_text(as_text(content).strip()))


def _read_alike(was: str, now: str) -> bool:
    """For a provider that takes no text as a result, an agent puts it into a field."""
    fields = list(data.values()) if isinstance(data := parse_or_text(now), dict) else []
    return drift(was, now) is None or (len(fields) == 1 and drift(was, fields[0]) is None)


def first_edited_request(events: Sequence[Event], ignored: Ignored) -> tuple[int, Parts] | None:
    """Return the first step of a replay whose request has changed, and not only with a result."""
    outputs = (event for event in events if event.kind == "function_call_output")
    new_results = {output.call_id for output in outputs if output.source != "replay"}
    differ = RequestDiffer(ignored, new_results, has_imported(events))
    for step, request in sorted(requests_of(events).items()):
        if request.recorded is not None and (parts := differ.parts(request, request.recorded)):
            return step, parts
    return None
