"""`agentsim loops`: the findings of many runs, and an exit code for CI."""

import argparse
import dataclasses
import json

from agentsim.cli.reading import PATH_HELP, add_policy_arguments, read_runs
from agentsim.cli.terminal import EXIT_ERROR, EXIT_FINDINGS, finding_line
from agentsim.repeats.findings import LEVELS
from agentsim.views.overview import worst_first
from agentsim.views.summary import counted

NAME = "loops"
HELP = "List the loops in transcripts."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help=PATH_HELP)
    parser.add_argument(
        "--fail-on", choices=LEVELS, help="exit with 1 if a loop reaches this level or a higher one"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object per loop")
    add_policy_arguments(parser)


def run(options: argparse.Namespace) -> int:
    runs, all_read = read_runs(options.paths, options)
    if not options.json:  # A program that reads the lines may rely on their order.
        order = worst_first([each.events for each in runs], [each.metadata for each in runs])
        runs = [runs[position] for position in order]
    found = [(recording, finding) for recording in runs for finding in recording.findings]
    for recording, finding in found:
        if options.json:
            print(json.dumps({"run": recording.name, **dataclasses.asdict(finding)}))
        else:
            print(f"{recording.name}: {finding_line(finding)}")
    if runs and not options.json:
        looping = len({recording for recording, _ in found})
        print(f"{counted(len(found), 'loop')} in {looping} of {counted(len(runs), 'run')}.")
    if not all_read:
        return EXIT_ERROR
    failing = LEVELS[LEVELS.index(options.fail_on) :] if options.fail_on else ()
    return EXIT_FINDINGS if any(finding.level in failing for _, finding in found) else 0
