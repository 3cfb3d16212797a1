"""`agentsim record`: run a script from a terminal, and save the run."""

import argparse
import sys
from pathlib import Path
from typing import Any

from agentsim.cli.terminal import complain
from agentsim.errors import UsageError, format_traceback
from agentsim.views.summary import counted, in_a_line

NAME = "record"
HELP = "Run a Python script in a copy of its folder, and save the run. Its arguments follow --."
_EXIT_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("script", nargs="?", metavar="SCRIPT", help="the file to run")
    what.add_argument("-m", dest="module", metavar="MODULE", help="a module to run in its place")
    parser.add_argument("-o", "--output", default="run.jsonl", help="default run.jsonl")
    parser.add_argument("--folder", help="what is copied (default the script's own folder)")
    parser.add_argument("--python", help="another interpreter, such as the project's own")
    parser.add_argument(
        "--tool",
        action="append",
        default=[],
        metavar="[NAME=]FUNCTION",
        help="a function to hold besides those that a request declares, such as shop.db:Cart.add",
    )


def run(options: argparse.Namespace) -> int:
    from agentsim.adapters.script.script import Script, named_tools
    from agentsim.repeats.policy import REPORTING_POLICY
    from agentsim.simulator.simulator import Simulator

    output = Path(options.output).expanduser()
    if output.exists():
        raise UsageError(f"{output} exists. Remove it, or name another file with -o.")
    if not output.parent.is_dir():
        raise UsageError(f"There is no folder {output.parent} to save the run in.")
    tools = named_tools([each for each in options.tool if "=" not in each])
    tools |= dict(each.split("=", 1) for each in options.tool if "=" in each)
    path = options.script or f"-m {options.module}"
    script = Script(
        path, args=options.passed_on, tools=tools, folder=options.folder, python=options.python
    )
    with Simulator(script, repeats=REPORTING_POLICY) as sim:
        try:
            _converse(sim)
        finally:
            if sim.events or sim.printed:
                sim.save(output)
                _say_what_was_saved(sim, output)
        return _exit_code(sim)


def _converse(sim: Any) -> None:
    """The terminal's lines are the user's messages, until either side has had enough."""
    from agentsim.simulator.controls import core_of

    turns = core_of(sim).session.turns
    if turns.awaits_start:
        sim.run(max_steps=None)
    while sim.status == "idle" and not turns.refusal:
        sys.stdout.flush()
        if not (line := sys.stdin.readline()):
            return
        sim.run(line.removesuffix("\n"), max_steps=None)


def _say_what_was_saved(sim: Any, output: Path) -> None:
    from agentsim.log.asides import is_a_file_change
    from agentsim.log.requests import asides_of

    sys.stdout.flush()
    complain("saved", f"{output}: {in_a_line(sim.events, sim.metadata)}")
    changed = {a.value["target"] for a in asides_of(sim.events) if is_a_file_change(a)}
    if changed:
        complain("note", f"Its tools changed {counted(len(changed), 'file')}, in the copy only.")


def _exit_code(sim: Any) -> int:
    if sim.status == "idle":
        return 0
    if isinstance(sim.error, SystemExit):  # The script has said why.
        return sim.error.code if isinstance(sim.error.code, int) else _EXIT_FAILED
    if sim.error is not None:
        print(format_traceback(sim.error), end="", file=sys.stderr)
    complain("error", sim.reason or f"The run has ended as {sim.status}.")
    return _EXIT_FAILED
