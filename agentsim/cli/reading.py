"""Loading the runs that a subcommand is pointed at."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from agentsim.cli.terminal import complain
from agentsim.errors import FormatError, TranscriptWarning
from agentsim.loading import DamagedFileWarning, load_all
from agentsim.recording import Recording, hidden_copies, name_of_run
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy
from agentsim.repeats.watcher import marked

PATH_HELP = "a transcript, a folder of them, or - for standard input"


class LoadedRuns(NamedTuple):
    runs: list[Recording]
    all_read: bool
    """Whether every file could be read."""


def add_policy_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what counts as a repeat")
    group.add_argument(
        "--threshold", type=int, metavar="N", help="identical calls in a row that warn (default 3)"
    )
    group.add_argument(
        "--soft-warnings", type=int, metavar="N", help="warnings before an abort (default 4)"
    )
    group.add_argument(
        "--exempt", action="append", metavar="TOOL", help="never report this tool (repeatable)"
    )
    group.add_argument(
        "--ignore",
        action="append",
        metavar="FIELD",
        help="an argument that does not count, besides message (repeatable)",
    )
    group.add_argument(
        "--allow-progress",
        action="store_true",
        default=None,
        help="a call whose result has changed is no repeat",
    )


def read_runs(paths: Sequence[str], options: argparse.Namespace | None = None) -> LoadedRuns:
    """Load the runs at `paths`. A bad path is reported on stderr, and the others still load."""
    policy = None if options is None else _policy(options)
    runs, all_read = [], True
    for path in paths:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TranscriptWarning)
            try:
                found = load_all(
                    sys.stdin.buffer if path == "-" else path, progress=sys.stderr.isatty()
                )
            except FormatError as error:
                complain("error", error)
                all_read = False
                continue
        for warning in caught:
            complain("warning", warning.message)
            all_read &= warning.category is not DamagedFileWarning
        for run in found:
            # Options that were asked for apply to our own files too, in place of their marks.
            events = run.events if policy is None else marked(run.events, policy)
            runs.append(Recording(events, run.metadata, name=name_of_run(run)))
    return LoadedRuns(hidden_copies(runs), all_read)


def _policy(options: argparse.Namespace) -> RepeatPolicy | None:
    given = {
        "threshold": options.threshold,
        "soft_warnings": options.soft_warnings,
        "tools": options.exempt and dict.fromkeys(options.exempt),
        "ignore": options.ignore and (*DEFAULT_POLICY.ignore, *options.ignore),
        "allow_progress": options.allow_progress,
    }
    given = {name: value for name, value in given.items() if value is not None}
    return RepeatPolicy(**given) if given else None
