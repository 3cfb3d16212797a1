"""`agentsim show`: a timeline in the terminal, or as HTML, CSV or JSON Lines."""

import argparse
import codecs
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

from agentsim.cli.reading import PATH_HELP, add_policy_arguments, read_runs
from agentsim.cli.terminal import EXIT_ERROR, finding_line
from agentsim.errors import UsageError
from agentsim.formats import native
from agentsim.formats.saving import save_file
from agentsim.recording import Recording, as_stored
from agentsim.views.report import ReportedRun, report
from agentsim.views.rows import as_lines
from agentsim.views.spreadsheet import as_csv
from agentsim.views.summary import counted, in_a_line

NAME = "show"
HELP = "Print a transcript's timeline, or write it as an HTML report, CSV or JSON Lines."

Runs = dict[int, Recording]


def _as_text(runs: Runs) -> str:
    sections = []
    for recording in runs.values():
        head = f"{recording.name}: {in_a_line(recording.events, recording.metadata)}"
        lines = [head, as_lines(recording.events), *map(finding_line, recording.findings)]
        sections.append("\n".join(lines) + "\n")
    return "\n".join(sections)


def _as_html(runs: Runs) -> str:
    # A report gets passed on, so it leaves out the folders above the files.
    folders = [os.path.dirname(recording.name) for recording in runs.values()]
    start = len(os.path.join(os.path.commonpath(folders), ""))
    shown = [ReportedRun(run.name[start:], run.events, run.metadata) for run in runs.values()]
    return report(shown, shown[0].name if len(shown) == 1 else counted(len(shown), "run"))


def _as_csv(runs: Runs) -> str:
    return as_csv((position, recording.events) for position, recording in runs.items())


def _as_jsonl(runs: Runs) -> str:
    stored = (as_stored(recording, branches=True) for recording in runs.values())
    return b"".join(line for run in stored for line in native.lines(run)).decode()


_WRITERS: dict[str, Callable[[Runs], str]] = {
    "text": _as_text,
    "html": _as_html,
    "csv": _as_csv,
    "jsonl": _as_jsonl,
}
_SUFFIXES = {".txt": "text", ".htm": "html", ".html": "html", ".csv": "csv", ".jsonl": "jsonl"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="FILE", help=PATH_HELP)
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="write to this file")
    parser.add_argument(
        "--format", choices=list(_WRITERS), help="default: by the ending of OUT, else text"
    )
    parser.add_argument("--run", type=int, metavar="N", help="only this run, counted from 0")
    add_policy_arguments(parser)


def run(options: argparse.Namespace) -> int:
    output: Path | None = options.output
    kind = options.format or ("text" if output is None else _SUFFIXES.get(output.suffix.lower()))
    if kind is None:
        raise UsageError(f"Give --format, or an output that ends in {', '.join(_SUFFIXES)}.")
    if output is not None and os.path.realpath(output) == os.path.realpath(options.path):
        raise UsageError(f"{output} is the transcript itself. Write to another file.")
    found, all_read = read_runs([options.path], options)
    if found:
        _write(_WRITERS[kind](_chosen(found, options.run)), kind, output)
    return 0 if all_read else EXIT_ERROR


def _chosen(found: list[Recording], position: int | None) -> Runs:
    if position is None:
        return dict(enumerate(found))
    if not 0 <= position < len(found):
        raise UsageError(f"There is no run {position}: they go from 0 to {len(found) - 1}.")
    return {position: found[position]}


def _write(text: str, kind: str, output: Path | None) -> None:
    if output is None and kind == "text":
        sys.stdout.write(text)
        return
    data = text.encode("utf-8", "backslashreplace")
    if output is None:
        sys.stdout.buffer.write(data)
    else:
        # Without the mark, Excel reads UTF-8 as a local code page.
        save_file(output, [codecs.BOM_UTF8 if kind == "csv" else b"", data], runs=math.inf)
