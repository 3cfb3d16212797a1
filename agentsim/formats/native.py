"""Our own format: JSON Lines, a header and then an event or a request a line.

A file may hold several runs, each with a header of its own.

`metadata`, in the header, is an object with whatever is known of the run as a whole. A header with
`"branch": true` starts a branch of the run before it. An event's fields are those of `Event`. The
first four fields are required. Any other is left out when it is null, or for `depth` 0, or for a
boolean false. `migrations` says how earlier versions differ.

In a journal, a header has an id in `journal`, and its run takes the place of an earlier one with
that id. With `"continues": true` and no metadata, the lines after it carry on that run instead, so
that several can be written at once. Runs are read in the order of their last lines.

A secret is written as a placeholder: see `agentsim.secrets`.

A line whose `kind` is one of those in `log/asides.py` stands among the events, but is none of them.
It has an `agent`, a `value`, and the `step` of the next call, or with `inside`, of the tool call
that it comes from. A `mark` has the step of the call that it marks.

Requests are described in `request_lines`.
"""

import dataclasses
import functools
import json
import uuid
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from agentsim.errors import FormatError, TranscriptWarning
from agentsim.formats import migrations, request_lines
from agentsim.formats.request_lines import RequestReader, RequestWriter
from agentsim.log.asides import SHOWN_KINDS, Aside, AsideKind, Mark, with_secrets_whole
from agentsim.log.events import Event
from agentsim.log.requests import Log, Request, asides_of, requests_of
from agentsim.log.rewriting import learn_from
from agentsim.log.values import MAX_DEPTH, capture, is_deeper_than, parse_or_text
from agentsim.providers.in_sight import with_secrets_in_sight
from agentsim.secrets import hide

FORMAT = "agentsim"
VERSION = 3
MAX_AGENT_DEPTH = 100
LONGEST_HEADER = 20_000_000

_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Event)}
_ASIDE_FIELDS = ("kind", "step", "agent", "inside", "node", "incidental", "value")
_MARK_FIELDS = ("kind", "step", "value")
_HEADER_START = f'{{"format": "{FORMAT}"'
_OWN_WORDS = {"format", "journal", "kind"}
_LARGEST = {"time": 2.5e11}  # the year 9892; any other number must fit a float exactly


class Run(NamedTuple):
    events: Sequence[Event]
    metadata: dict[str, Any]
    branches: Sequence["Run"] = ()


def lines(run: Run, in_journal: bool = False) -> Iterator[bytes]:
    """Yield a run, and then its branches. `in_journal` marks the file as one not to save over."""
    for part in (run, *run.branches):
        learn_from(part.events, part.metadata)
    for part in (run, *run.branches):
        journal = new_id() if in_journal and part is run else None
        yield header_line(part.metadata, part is not run, journal)
        writer = Writer(requests_of(part.events), asides_of(part.events))
        yield from writer.lines(part.events)
        yield from writer.unanswered()


def new_id() -> str:
    return uuid.uuid4().hex[:16]


def header_line(
    metadata: Mapping[str, Any], is_branch: bool = False, journal: str | None = None
) -> bytes:
    header = {"format": FORMAT, "version": VERSION, "metadata": capture(metadata)}
    marks = {"branch": is_branch, "journal": journal}
    return _line(header | {name: mark for name, mark in marks.items() if mark})


def continuation_line(journal: str) -> bytes:
    return _line({"format": FORMAT, "version": VERSION, "journal": journal, "continues": True})


class Writer:
    """Makes the lines of one run. A request goes just before the first event of its call."""

    def __init__(self, requests: Mapping[int, Request], asides: Sequence[Aside]) -> None:
        self._requests, self._asides, self._changes = requests, asides, RequestWriter()
        self._written: set[int] = set()
        self._rows = self._asides_written = 0

    def lines(self, events: Iterable[Event]) -> Iterator[bytes]:
        for event in events:
            yield from self._aside_lines()
            self._rows += 1
            step = event.step if event.exception else event.model_step
            if step and step in self._requests and step not in self._written:
                yield self._request_line(step)
            self._changes.saw(event)
            yield _line(
                {
                    name: value
                    for name, default in _DEFAULTS.items()
                    if (value := getattr(event, name)) is not default
                }
            )
        if any(a.kind not in SHOWN_KINDS for a in self._asides[self._asides_written :]):
            yield from self._aside_lines()  # At its end, a journal gets no further event.

    def unanswered(self) -> Iterator[bytes]:
        yield from self._aside_lines()
        yield from map(self._request_line, sorted(self._requests.keys() - self._written))

    def _aside_lines(self) -> Iterator[bytes]:
        asides, due = self._asides, []
        while (at := self._asides_written) < len(asides) and asides[at].row <= self._rows:
            self._asides_written += 1
            due.append(asides[at])
        for aside in with_secrets_whole(due):
            fields = _MARK_FIELDS if aside.kind == "mark" else _ASIDE_FIELDS
            named = (name for name in fields if name != "incidental" or aside.incidental)
            yield _line({name: getattr(aside, name) for name in named})

    def _request_line(self, step: int) -> bytes:
        self._written.add(step)
        return _line(self._changes.record(self._requests[step]))


def _line(data: dict[str, Any]) -> bytes:
    """Every line of every file is made here. The format's own words are never taken for secrets."""
    content = [
        name
        for name in data
        if name not in _OWN_WORDS and isinstance(data[name], str | dict | list)
    ]
    hidden = hide([with_secrets_in_sight(data[name]) for name in content])
    data = data | dict(zip(content, hidden, strict=True))
    # A lone surrogate has no UTF-8, and its backslash form is its JSON escape.
    return json.dumps(data, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"


def hidden_line(line: bytes) -> bytes:
    """Return a line that was written earlier, less the secrets that are known by now."""
    if isinstance(data := parse_or_text(text := line.decode(errors="replace")), dict):
        return _line(data)
    return str(hide(text)).encode()  # It was cut short.


def header_in(line: bytes) -> dict[str, Any] | None:
    data = parse_or_text(line.decode(errors="replace")) if b'"format"' in line[:1000] else None
    return data if is_header(data) else None


def is_header(data: object) -> bool:
    return isinstance(data, dict) and data.get("format") == FORMAT


def recognises(text: str) -> bool:
    """Return whether the first line of `text` is our header."""
    try:
        return is_header(json.loads(text[:LONGEST_HEADER].lstrip().partition("\n")[0]))
    except (ValueError, RecursionError):
        return False


def read_text(text: str, name: str) -> list[Run]:
    """Return the runs in a file's text. A run's last line may be torn: its writer was killed."""
    # Only "\n" ends a line: JSON text may hold other line separators as they are.
    found = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    records = []
    for index, (number, line) in enumerate(found):
        try:
            records.append((number, json.loads(line)))
        except (ValueError, RecursionError) as error:
            following = found[index + 1][1][: len(_HEADER_START)] if index + 1 < len(found) else ""
            if not _HEADER_START.startswith(following):
                raise FormatError(f"{name}, line {number}: not valid JSON ({error}).") from None
            message = f"{name}, line {number}: the line is cut short, and was left out."
            warnings.warn(message, TranscriptWarning, stacklevel=2)
    return read_records(records, name)


def read_records(records: Iterable[tuple[int, Any]], name: str) -> list[Run]:
    """Return the runs in parsed lines, each given with its line number."""
    runs: dict[object, list[_Part]] = {}
    """Each with its branches, by its id or else its first line."""
    part: _Part | None = None
    version = VERSION
    for number, record in records:
        try:
            if is_header(record):
                part, version = _part_after(record, number, runs), record["version"]
            elif part is None:
                raise FormatError("the header is missing")
            else:
                for migrated in migrations.migrated(record, version):
                    part.read(migrated)
                if _is_cut(record):
                    message = f"what is nested deeper than {MAX_DEPTH} levels was left out."
                    warnings.warn(f"{name}, line {number}: {message}", TranscriptWarning, 2)
        except FormatError as error:
            raise FormatError(f"{name}, line {number}: {error}.") from None
    return [first.run([branch.run() for branch in left]) for first, *left in runs.values()]


def _part_after(header: dict[str, Any], number: int, runs: dict[object, list["_Part"]]) -> "_Part":
    part, journal = _Part(_read_header(header)), header.get("journal")
    if runs and header.get("branch") is True:
        runs[next(reversed(runs))].append(part)
        return part
    key = journal if isinstance(journal, str) else number
    earlier = runs.pop(key, None)
    if header.get("continues") is not True:
        runs[key] = [part]
    elif earlier is None:
        raise FormatError("it continues a run that the file does not have")
    else:
        runs[key] = earlier
    return runs[key][0]


class _Part:
    """What follows one header."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        self.metadata = metadata
        self.events: list[Event] = []
        self.requests = RequestReader()
        self.asides: list[Aside] = []
        self._depths: dict[int, int] = {}

    def run(self, branches: Sequence[Run] = ()) -> Run:
        return Run(Log(self.events, self.requests.requests, self.asides), self.metadata, branches)

    def read(self, record: object) -> None:
        if isinstance(record, dict) and record.get("kind") == request_lines.KIND:
            request = self.requests.read(_captured(record, levels=4))
            if request.parent is not None and request.parent not in self._depths:
                raise FormatError(f"its parent, step {request.parent}, is no earlier tool call")
        elif isinstance(record, dict) and record.get("kind") in get_args(AsideKind):
            aside = _validated(Aside, {"agent": ""} | record, _ASIDE_FIELDS)
            _check_value(aside)
            self.asides.append(dataclasses.replace(aside, row=len(self.events)))
        else:
            self.events.append(event := _read_event(record, self._depths))
            self.requests.saw(event)


_NO_ID = {"id": "", "digests": []}
_EFFECT = {"kind": str, "target": str, "where": str, "path": str, "id": str, "digests": list}


def _check_value(aside: Aside) -> None:
    kind, value = aside.kind, aside.value
    if kind in ("print", "result") and not isinstance(value, str):
        raise FormatError(f"field 'value' of a {kind} must be text")
    if kind == "mark" and value not in get_args(Mark):
        raise FormatError(f"unknown mark {value!r:.60}")
    if kind in ("effect", "response", "program", "readings") and not isinstance(value, dict):
        raise FormatError(f"field 'value' of this {kind} must be an object")
    if kind == "response" and not isinstance(value.get("id"), str):
        raise FormatError("a response needs an 'id'")
    if kind == "readings" and not all(isinstance(each, list) for each in value.values()):
        raise FormatError("a script's readings must be lists")
    if kind == "effect":
        whole = value if "id" in value else _NO_ID | value
        for name, expected in _EFFECT.items():
            if not isinstance(whole.get(name), expected):
                raise FormatError(f"an effect's {name!r} is missing, or of the wrong type")
        if not all(isinstance(digest, str) for digest in whole["digests"]):
            raise FormatError("an effect's 'digests' must be texts")


def _is_cut(record: dict[str, Any]) -> bool:
    levels = 4 if record["kind"] == request_lines.KIND else 1
    return is_deeper_than(record, MAX_DEPTH + levels)


def _captured(data: Any, levels: int) -> Any:
    """The limit on nesting is for each value, and leaves out the `levels` round it."""
    if levels and isinstance(data, dict):
        return {key: _captured(value, levels - 1) for key, value in data.items()}
    if levels and isinstance(data, list):
        return [_captured(item, levels - 1) for item in data]
    return capture(data)


def _read_header(header: dict[str, Any]) -> dict[str, Any]:
    version, metadata = header.get("version"), header.get("metadata", {})
    if type(version) is not int or version < 1 or not isinstance(metadata, dict):
        raise FormatError("the header needs a version from 1 up, and metadata that is an object")
    if version > VERSION:
        raise FormatError(
            f"the file has format version {version}, from a newer agentsim. "
            f"This one reads up to version {VERSION}: upgrade it"
        )
    return metadata


@functools.cache
def _validator(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _validated(kind: type, record: dict[str, Any], fields: Collection[str]) -> Any:
    from pydantic import ValidationError

    if unknown := record.keys() - fields:
        raise FormatError(f"unknown field {min(unknown)!r:.60}")
    try:
        made = _validator(kind).validate_python({k: capture(v) for k, v in record.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        raise FormatError(f"field {problem['loc'][0]!r}: {problem['msg']}") from None
    for field in record.keys() - {"arguments", "output", "value"}:
        value = getattr(made, field)
        if isinstance(value, int | float) and not abs(value) <= _LARGEST.get(field, 2**53):
            raise FormatError(f"field {field!r} is out of range")
    return made


def _read_event(record: object, depths: dict[int, int]) -> Event:
    """`depths` has the depth of each tool call so far, by step."""
    if not isinstance(record, dict):
        raise FormatError("an event must be an object")
    event: Event = _validated(Event, record, _DEFAULTS)
    changed, removed = (event.state or {}).get("set", {}), (event.state or {}).get("removed", [])
    if not (isinstance(changed, dict) and isinstance(removed, list)) or {*map(type, removed)} - {
        str
    }:
        raise FormatError("field 'state' has an object in 'set' and a list of keys in 'removed'")
    if event.parent is not None and event.parent not in depths:
        raise FormatError(f"its parent, step {event.parent}, is no earlier tool call")
    depth = 0 if event.parent is None else depths[event.parent] + 1
    if event.depth != depth or depth > MAX_AGENT_DEPTH:
        raise FormatError(f"its depth must be {depth}, and at most {MAX_AGENT_DEPTH}")
    if event.kind == "function_call":
        if event.step in depths or event.tool is None:
            raise FormatError("a function_call needs a tool, and a step of its own")
        depths[event.step] = depth
    return event
