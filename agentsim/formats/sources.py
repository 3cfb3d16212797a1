"""Where a transcript comes from: a path, a folder, an open file, or objects in memory."""

import contextlib
import fnmatch
import io
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agentsim.errors import FormatError, UsageError
from agentsim.formats.builder import RunBuilder
from agentsim.formats.decoding import OWN_START, Content, check_size, read_content
from agentsim.formats.nodes import Node
from agentsim.formats.parsing import parse
from agentsim.log.values import capture, parse_or_text, shorten

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval", ".yaml", ".yml")
_LONGEST_FIRST_LINE = 2**22


def read_path(path: Path) -> Content:
    name = display_name(path)
    try:
        with path.open("rb") as file:
            if not file.peek().startswith(OWN_START):
                check_size(os.fstat(file.fileno()).st_size, name)
            return read_content(file, name)
    except FormatError:
        raise
    except (OSError, ValueError) as error:
        is_text = str(path).lstrip().startswith(("{", "["))
        hint = " A string is always a path: give JSON text as io.StringIO(text)." if is_text else ""
        cause = getattr(error, "strerror", None) or error
        raise FormatError(f"Cannot read {name}: {cause}.{hint}") from None


def read_file(source: Any) -> tuple[Content, str]:
    """The text of an open file or of bytes, and its name. The name is never opened."""
    file = source if hasattr(source, "read") else io.BytesIO(source)
    name = getattr(file, "name", None)
    name = display_name(name) if isinstance(name, str | os.PathLike) and name else "<file>"
    return read_content(file, name), name


def display_name(path: str | os.PathLike[str]) -> str:
    return shorten(str(path), 400)


def files_in(folder: Path) -> list[Path]:
    """The files that may be transcripts, at any depth, in the order of their names."""

    def refuse(error: OSError) -> None:
        raise FormatError(f"Cannot read {display_name(error.filename)}: {error.strerror}.")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [
            Path(parent, name)
            for name in names
            if not name.startswith(".")
            and name.lower().removesuffix(".gz").endswith(SUFFIXES)
            and not fnmatch.fnmatch(name, "agent-*.meta.json")  # Claude Code's note on a file
        ]
    return sorted(filter(os.path.isfile, found))


def as_data(source: Any) -> Node:
    """Objects in memory as JSON data, through a framework's own export where it has one."""
    data = capture(_exported(source))
    if not isinstance(data, dict | list):
        raise UsageError(
            "Expected a path, an open file, bytes, or a transcript in memory such as a list of "
            f"messages, not {type(source).__name__}."
        )
    return Node(data, f"<{type(source).__name__}>")


def _exported(source: Any, levels: int = 2) -> Any:
    if hasattr(source, "all_messages"):  # Pydantic AI
        return source.all_messages()
    if hasattr(source, "to_input_list"):  # OpenAI Agents
        return source.to_input_list()
    if hasattr(source, "to_provider_format"):  # LiveKit
        return source.to_dict(exclude_timestamp=False)
    if hasattr(source, "get_span_context") and hasattr(source, "to_json"):  # OpenTelemetry
        return json.loads(source.to_json())
    if hasattr(source, "_asdict"):  # a LangGraph snapshot is a named tuple
        return source._asdict()
    if hasattr(source, "columns") or hasattr(source, "model_dump"):  # `capture` knows these
        return source
    if levels and isinstance(source, Iterable) and not isinstance(source, Mapping | str | bytes):
        return [_exported(item, levels - 1) for item in source]
    return source


class Beside:
    """The files next to a transcript, where some formats keep their sub-agents.

    A source that was not given as a path has none. Nothing outside its folder is opened.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path and Path(os.path.realpath(path))
        self.stem = path.name.partition(".")[0] if path else ""
        self.opened: set[Path] = set()

    def open(self, relative: str, run: RunBuilder) -> Node | None:
        """The file's data. None if it is not there or was opened before, so references end.

        A damaged file is `run`'s loss, and does not keep the rest of it from loading.
        """
        if (path := self._unopened(relative)) is None:
            return None
        self.opened.add(path)
        name = display_name(path)
        try:
            root, torn_line = parse(read_path(path), name)
        except FormatError as error:
            run.lose("damaged files", Node(None, str(error).removesuffix(".")))
            return Node([], name)
        if torn_line is not None:
            run.lose("broken last lines", Node(None, f"{name}, line {torn_line}"))
        return root

    def first_record(self, relative: str) -> Node:
        """A file's first line, to tell whose file it is at little cost. Null if unreadable."""
        line = b""
        if path := self._unopened(relative):
            with contextlib.suppress(OSError), path.open("rb") as file:
                line = file.readline(_LONGEST_FIRST_LINE)
        return Node(parse_or_text(line.decode("utf-8-sig", "replace")) or None, relative)

    def names(self, folder: str, pattern: str) -> list[str]:
        """The unopened files in `folder` whose names match, as `open` takes them."""
        path = self._inside(folder)
        try:
            found = fnmatch.filter(os.listdir(path), pattern) if path else []
        except OSError:
            return []
        return sorted(filter(self._unopened, (f"{folder}/{name}" for name in found)))

    def _unopened(self, relative: str) -> Path | None:
        path = self._inside(relative)
        if path is None or path == self._path or path in self.opened:
            return None
        return path if os.path.isfile(path) else None

    def _inside(self, relative: str) -> Path | None:
        if self._path is None or not relative.isprintable():
            return None
        path = Path(os.path.realpath(self._path.parent / relative))
        return path if path.is_relative_to(self._path.parent) else None
