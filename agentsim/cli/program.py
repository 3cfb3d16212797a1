"""Parses the command line, runs a subcommand, and turns errors into exit codes."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Protocol

from agentsim.cli import lab, loops, playground, record, show, suite, trials
from agentsim.cli.terminal import EXIT_ERROR, complain
from agentsim.errors import AgentSimError

_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


class Subcommand(Protocol):
    """The interface of a subcommand's module."""

    NAME: str
    HELP: str

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, options: argparse.Namespace) -> int:
        """Do the work, and give the exit code."""


COMMANDS: tuple[Subcommand, ...] = (record, show, loops, trials, suite, lab, playground)


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Not every terminal has every character.
            stream.reconfigure(errors="backslashreplace")
    own = list(sys.argv[1:] if arguments is None else arguments)
    passes_some_on = own[:1] in ([record.NAME], [suite.NAME]) and "--" in own
    end = own.index("--") if passes_some_on else len(own)
    options = _parser().parse_args(own[:end], argparse.Namespace(passed_on=own[end + 1 :]))
    try:
        code: int = options.command.run(options)
        sys.stdout.flush()
    except AgentSimError as error:
        complain("error", error)
        return EXIT_ERROR
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        # As with `| head`. Python flushes once more on exit, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentsim", description="A step debugger for LLM agents.")
    parser.add_argument("--version", action="version", version=version("jupyter-agentsim"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        own = commands.add_parser(command.NAME, help=command.HELP, description=command.HELP)
        own.set_defaults(command=command)
        command.add_arguments(own)
    return parser
