"""Finished trials in a file of our format, so that a call after a crash does only the rest."""

import os
import warnings
from pathlib import Path
from typing import Any

from agentsim.errors import FormatError, TranscriptWarning, UsageError
from agentsim.formats import native
from agentsim.formats.files import write_atomically
from agentsim.loading import load_all
from agentsim.recording import Recording

Key = tuple[str, Any, int]
"""The variant, the task and the trial."""


class TrialJournal:
    """`asked` has, by variant and task, what would make a trial there another experiment."""

    def __init__(self, path: str | os.PathLike[str], asked: dict[tuple[str, Any], str]) -> None:
        self._path, self._asked = Path(path).expanduser(), asked

    def read(self) -> dict[Key, Recording]:
        try:
            with self._path.open("a+b") as file:
                file.seek(0)
                first = file.readline(20_000_000)
        except OSError as error:
            raise FormatError(f"Cannot open {self._path}: {error.strerror}.") from error
        if not first.endswith(b"\n") and native.header_line({}).startswith(first[:20]):
            self._path.write_bytes(b"")  # It was cut in its very first line.
            return {}
        if not native.recognises(first.decode(errors="replace")):
            raise FormatError(f"{self._path} is not an agentsim file, so it was left alone.")
        found = {}
        with warnings.catch_warnings(record=True) as cut:
            warnings.simplefilter("always", TranscriptWarning)
            runs = load_all(self._path, progress=False)
        for run in runs:
            about = run.metadata
            if not isinstance(run, Recording) or "experiment" not in about:
                raise UsageError(f"{self._path} holds other runs than trials. Give a new file.")
            if self._asked.get((about["variant"], about["task_id"])) not in (
                None,
                about["experiment"],
            ):
                raise UsageError(
                    f"{self._path} is from other trials: the variant {about['variant']!r}, its "
                    "messages, mocks or seed have changed. Give a new file."
                )
            if about["events"] == len(run.events):  # Otherwise it was cut while being written.
                found[about["variant"], about["task_id"], about["trial"]] = run
        if cut or len(found) < len(runs):
            whole = (native.Run(run.events, run.metadata) for run in found.values())
            write_atomically(self._path, (line for run in whole for line in native.lines(run)))
        return found

    def add(self, key: Key, run: Recording) -> None:
        about = run.metadata | {"experiment": self._asked[key[:2]], "events": len(run.events)}
        data = b"".join(native.lines(native.Run(run.events, about)))
        try:
            with self._path.open("a+b") as file:
                if file.tell():
                    file.seek(-1, os.SEEK_END)
                    data = data if file.read(1) == b"\n" else b"\n" + data
                file.write(data)
        except OSError as error:
            raise FormatError(f"Cannot append to {self._path}: {error.strerror}.") from error
