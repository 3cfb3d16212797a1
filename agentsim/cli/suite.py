"""`agentsim suite`: check, compare or accept a folder of conversations."""

import argparse
import contextlib
import os
import sys
from pkgutil import resolve_name
from typing import Any

from agentsim.cli.terminal import EXIT_ERROR, EXIT_FINDINGS
from agentsim.errors import UsageError, describe
from agentsim.log.asides import EFFECT_KINDS
from agentsim.log.values import shorten

NAME = "suite"
HELP = (
    "Check a folder of conversations against today's agent, compare its model's decisions, or "
    "record them again. The exit code is 1 if something has changed or was kept, and 2 if it is "
    "not known. A script's arguments go after --."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action")
    check = actions.add_parser("check", help="replay each conversation, with no model")
    compare = actions.add_parser("compare", help="ask the model where its request has changed")
    accept = actions.add_parser("accept", help="record again those that are not the same")
    many: Any = {"action": "append", "default": []}
    for each in (check, compare, accept):
        each.add_argument("folder", metavar="FOLDER")
        each.add_argument("agent", metavar="AGENT", help="module:name, file.py:name, or a script")
        each.add_argument("--ignore", metavar="PATTERN", help="text that may differ", **many)
        each.add_argument("--allow-effect", choices=sorted(EFFECT_KINDS), **many)
    for each in (check, accept):
        each.add_argument("--real-tool", metavar="TOOL", help="a tool that is to run", **many)
    for each in (compare, accept):
        each.add_argument("--budget", type=int, help="the most model calls to spend")
    accept.add_argument("--name", help="only this conversation", **many)
    compare.add_argument("-n", type=int, default=5, help="the most answers for a step (default 5)")
    compare.add_argument("--model", help="the name of another model")
    compare.add_argument("--instructions", metavar="TEXT")
    compare.add_argument("--replace", nargs=2, metavar=("OLD", "NEW"), **many)


def run(options: argparse.Namespace) -> int:
    from agentsim.testing.suite.keys import key_missed_in, with_made_up_keys

    keys: list[str] = []
    with contextlib.ExitStack() as stack:
        while True:  # A module may make its client as it is imported.
            try:
                agent = _agent(options.agent, options.passed_on)
            except UsageError as error:
                if options.action != "check" or not (key := key_missed_in(str(error), None, keys)):
                    raise
                keys.append(key)
                stack.enter_context(with_made_up_keys(None, [key]))
            else:
                return _act(options, agent)


def _act(options: argparse.Namespace, agent: object) -> int:
    from agentsim.testing.suite.suite import Suite

    progress = sys.stderr.isatty()
    suite = Suite(options.folder, agent, ignore=options.ignore, allow_effects=options.allow_effect)
    table: Any
    if options.action == "check":
        table = suite.check(options.real_tool, progress=progress)
    elif options.action == "accept":
        names = options.name or None
        table = suite.accept(names, options.real_tool, budget=options.budget, progress=progress)
    else:
        change = {"model": options.model, "instructions": options.instructions}
        change["replace"] = dict(options.replace)
        table = suite.compare(options.n, options.budget, progress=progress, **change)
    outcomes = table["verdict" if options.action == "compare" else "status"]
    for row, outcome in zip(table.to_dict("records"), outcomes, strict=True):
        if outcome != "same":
            _print(row, outcome)
    print(table.in_a_line())
    if {"unreadable", "unknown"} & set(outcomes):
        return EXIT_ERROR
    return EXIT_FINDINGS if set(outcomes) - {"same", "unsteady", "accepted"} else 0


def _print(row: dict[str, Any], outcome: str) -> None:
    step = f" at step {row['step']}" if row.get("step") else ""
    print(f"{shorten(row['run'], 200)}: {outcome}{step}")
    for name in ("difference", "note", "was", "now"):
        label = f"{name}: " if name in ("was", "now") else ""
        for line in row[name].split("\n") if isinstance(row.get(name), str) else ():
            print(f"    {label}{shorten(line, 1000)}")


def _agent(reference: str, arguments: list[str]) -> object:
    from agentsim.adapters.script.script import Script
    from agentsim.experiments.sweeps import makes_an_agent

    if reference.endswith(".py"):
        return Script(reference, args=arguments)
    module, _, name = reference.rpartition(":")
    if not module or arguments:
        raise UsageError(
            f"AGENT is module:name, file.py:name, or a script, not {reference!r:.80}. Only a "
            "script takes arguments after --."
        )
    folder = ""
    if module.endswith(".py"):
        folder, module = os.path.split(module.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    try:
        found = resolve_name(f"{module}:{name}")
        return found() if makes_an_agent(found) else found
    except Exception as error:
        raise UsageError(f"Cannot import {reference!r:.80}: {describe(error)}") from error
