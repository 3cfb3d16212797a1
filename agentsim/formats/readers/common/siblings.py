"""Opens the files next to a transcript, where some formats keep their sub-agents."""

import contextlib
import fnmatch
import os
from pathlib import Path

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse
from agentsim.formats.input.sources import display_name, read_path
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.log.values import parse_or_text

_LONGEST_FIRST_LINE = 2**22


class SiblingFiles:
    """The files next to a transcript, where some formats keep their sub-agents.

    A source that was not given as a path has none. Nothing outside its folder is opened.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path and Path(os.path.realpath(path))
        self.stem = path.name.partition(".")[0] if path else ""
        self.opened: set[Path] = set()

    def open(self, relative: str, run: RunBuilder) -> Node | None:
        """Return a file's data, or None if it is missing or was opened before, so cycles end.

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
        run.further_sources.append(root)
        return root

    def first_record(self, relative: str) -> Node:
        """Return only a file's first line, to tell whose it is. The node is null on failure."""
        line = b""
        if path := self._unopened(relative):
            with contextlib.suppress(OSError), path.open("rb") as file:
                line = file.readline(_LONGEST_FIRST_LINE)
        return Node(parse_or_text(line.decode("utf-8-sig", "replace")) or None, relative)

    def names(self, folder: str, pattern: str) -> list[str]:
        """Return the unopened files in `folder` whose names match, as `open` takes them."""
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
