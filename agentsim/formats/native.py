"""Our own format: JSON Lines, a header and then one event a line. A file may hold several runs."""

import dataclasses
import functools
import json
import os
import secrets
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agentsim.errors import FormatError, TranscriptWarning
from agentsim.log.events import Event
from agentsim.log.values import capture

FORMAT = "agentsim"
VERSION = 1
MAX_AGENT_DEPTH = 100

_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Event)}
_HEADER_START = f'{{"format": "{FORMAT}"'
_LARGEST = {"time": 2.5e11}  # the year 9892; any other number must fit a float exactly

Run = tuple[list[Event], dict[str, Any]]


def header_line(metadata: Mapping[str, Any]) -> bytes:
    return _line({"format": FORMAT, "version": VERSION, "metadata": capture(metadata)})


def event_line(event: Event) -> bytes:
    return _line(
        {
            name: value
            for name, default in _DEFAULTS.items()
            if (value := getattr(event, name)) is not default
        }
    )


def _line(data: dict[str, Any]) -> bytes:
    # A lone surrogate has no UTF-8, and its backslash form is its JSON escape.
    return json.dumps(data, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"


def save(
    path: str | os.PathLike[str], events: Sequence[Event], metadata: Mapping[str, Any]
) -> None:
    write_atomically(path, [header_line(metadata), *map(event_line, events)])


def resolve(path: str | os.PathLike[str]) -> Path:
    try:
        target = Path(os.path.realpath(Path(path).expanduser()))
        target.exists()
    except (TypeError, ValueError, OSError) as error:
        raise FormatError(f"Cannot write to {path!r:.200}: {error}.") from None
    return target


def write_atomically(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """Afterwards the file has all of the new content, or all of the old."""
    target = resolve(path)
    if target.exists() and not target.is_file():
        raise FormatError(f"Cannot write {path}: it is not a regular file.")
    draft = target.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FormatError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was changed."
        ) from error


def is_header(data: object) -> bool:
    return isinstance(data, dict) and data.get("format") == FORMAT


def recognises(text: str) -> bool:
    """Whether the first line of `text` is our header."""
    try:
        return is_header(json.loads(text[:20_000_000].lstrip().partition("\n")[0]))
    except (ValueError, RecursionError):
        return False


def read_text(text: str, name: str) -> list[Run]:
    """The runs in a file's text. A run's last line may be torn: its writer was killed."""
    # Only "\n" ends a line: JSON text may hold other line separators as they are.
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    records = []
    for index, (number, line) in enumerate(lines):
        try:
            records.append((number, json.loads(line)))
        except (ValueError, RecursionError) as error:
            if index + 1 < len(lines) and not lines[index + 1][1].startswith(_HEADER_START):
                raise FormatError(f"{name}, line {number}: not valid JSON ({error}).") from None
            message = f"{name}, line {number}: the line is cut short, and was left out."
            warnings.warn(message, TranscriptWarning, stacklevel=2)
    return read_records(records, name)


def read_records(records: Iterable[tuple[int, Any]], name: str) -> list[Run]:
    """The runs in parsed lines, each given with its line number."""
    runs: list[Run] = []
    depths: dict[int, int] = {}
    for number, record in records:
        try:
            if is_header(record):
                runs.append(([], _read_header(record)))
                depths = {}
            elif not runs:
                raise FormatError("the header is missing")
            else:
                runs[-1][0].append(_read_event(record, depths))
        except FormatError as error:
            raise FormatError(f"{name}, line {number}: {error}.") from None
    return runs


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
def _validator() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Event)


def _read_event(record: object, depths: dict[int, int]) -> Event:
    """`depths` has the depth of each tool call so far, by step."""
    from pydantic import ValidationError

    if not isinstance(record, dict):
        raise FormatError("an event must be an object")
    if unknown := record.keys() - _DEFAULTS.keys():
        raise FormatError(f"unknown field {min(unknown)!r:.60}")
    try:
        event: Event = _validator().validate_python({k: capture(v) for k, v in record.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        raise FormatError(f"field {problem['loc'][0]!r}: {problem['msg']}") from None
    for field in record.keys() - {"arguments", "output"}:
        value = getattr(event, field)
        if isinstance(value, int | float) and not abs(value) <= _LARGEST.get(field, 2**53):
            raise FormatError(f"field {field!r} is out of range")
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
