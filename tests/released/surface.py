"""The public surface as data. `python tests/released/surface.py` prints that of a release."""

import inspect
import json
import re
import subprocess
import sys

import agentsim
from agentsim import demos, notebook

COMMANDS = ("show", "loops", "lab", "playground")


def parameters(thing):
    """Each as its name, its kind, and whether it may be left out."""
    try:
        given = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return None
    return [f"{p.name} {p.kind.name.lower()} {p.default is not p.empty}" for p in given]


def members(thing):
    owners = [owner for owner in thing.__mro__ if owner.__module__.startswith("agentsim")]
    return sorted({name for owner in owners for name in vars(owner) if not name.startswith("_")})


def names():
    sim = agentsim.Simulator(demos.support_agent())
    sim.run("Where is my order B42?")
    things = {name: getattr(agentsim, name) for name in agentsim.__all__}
    things |= {f"demos.{name}": getattr(demos, name) for name in demos.__all__}
    things |= {"panel": notebook.panel, "mocks": type(sim.mocks), "expect": type(sim.expect)}
    things["expect[0]"] = type(sim.expect[0])
    for name, thing in list(things.items()):
        if inspect.isclass(thing):
            things |= {f"{name}.{member}": getattr(thing, member) for member in members(thing)}
            # A dataclass's field with no default is an attribute of its instances only.
            fields = getattr(thing, "__dataclass_fields__", ())
            things |= {f"{name}.{field}": None for field in fields if not hasattr(thing, field)}
    runs = agentsim.Recordings([sim])
    tables = {
        "timeline": sim.timeline,
        "summary": sim.summary(),
        "diff": sim.diff(sim),
        "runs.timeline": runs.timeline,
        "runs.summary": runs.summary(),
        "sweep": agentsim.sweep(demos.support_agent, "Hello", progress=False),
    }
    return things, tables


def flags(command):
    text = subprocess.check_output([sys.executable, "-m", "agentsim", command, "--help"], text=True)
    return sorted(set(re.findall(r"(?<= )--?[a-z][a-z-]*", text)))


def surface():
    things, tables = names()
    return {
        "names": {name: parameters(thing) for name, thing in things.items()},
        "columns": {name: list(table.columns) for name, table in tables.items()},
        "flags": {command: flags(command) for command in COMMANDS},
    }


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))
