"""Where a transcript comes from: a path, a folder, an open file, or objects in memory."""

import fnmatch
import io
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agentsim.errors import FormatError, UsageError
from agentsim.formats.input.decoding import OWN_START, Content, check_size, read_content
from agentsim.formats.input.nodes import Node
from agentsim.log.values import capture, shorten

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval", ".har", ".yaml", ".yml")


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
    """Return the text of an open file or of bytes, and its name. The name is never opened."""
    file = source if hasattr(source, "read") else io.BytesIO(source)
    name = getattr(file, "name", None)
    name = display_name(name) if isinstance(name, str | os.PathLike) and name else "<file>"
    return read_content(file, name), name


def display_name(path: str | os.PathLike[str]) -> str:
    return shorten(str(path), 400)


def files_in(folder: Path) -> list[Path]:
    """Return the files that may be transcripts, at any depth, in the order of their names."""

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
    """Return objects in memory as JSON data, through a framework's own export where it has one."""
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
