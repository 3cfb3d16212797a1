"""Write docs/api.md from the public names' signatures and docstrings."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import agentsim

PAGE = Path(__file__).parents[1] / "docs/api.md"
OPENING = """# API reference

This page lists every public name. Use `help()` on a name to see its defaults and details.

Later releases will keep these names working, along with `agentsim.demos`,
`agentsim.notebook.panel`, the tables' columns, the `simulate` fixture and the command line.
Everything else is internal. `python scripts/api_reference.py` generates this page."""
MEMBERS = {
    "Recording": "Simulators and cells also have these members.",
    "Simulator": "Cells also have these members, except `replay` and `resume`.",
    "Recordings": "",
    "Trials": "",
    "Cause": "",
    "Blame": "",
    "Suite": "",
}
# Users get these, and do not make them.
GIVEN = (
    "Blame",
    "Cause",
    "Cell",
    "Divergence",
    "Event",
    "PendingCall",
    "SeenCall",
    "Sweep",
    "Trials",
)
STARS = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def is_error(thing: Any) -> bool:
    return inspect.isclass(thing) and issubclass(thing, Exception)


def line(name: str, thing: Any) -> str:
    opening = " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())
    if not opening:
        raise ValueError(f"{name} has no docstring.")
    if callable(thing) and not is_error(thing) and name not in GIVEN:
        given = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
        name += f"({', '.join(STARS.get(p.kind, '') + p.name for p in given)})"
    return f"`{name}`: {opening.partition('. ')[0].rstrip('.')}."


def members(kind: type, without: set[str]) -> Iterator[str]:
    ours = [owner for owner in kind.__mro__[::-1] if owner.__module__.startswith("agentsim")]
    for name in dict.fromkeys(name for owner in ours for name in vars(owner)):
        if not name.startswith("_") and name not in without:
            yield line(name, getattr(kind, name))


def page() -> str:
    things = {name: getattr(agentsim, name) for name in sorted(agentsim.__all__, key=str.lower)}
    sections = {
        "Functions": [line(n, t) for n, t in things.items() if not inspect.isclass(t)],
        "Classes": [
            line(n, t) for n, t in things.items() if inspect.isclass(t) and not is_error(t)
        ],
        "Errors": [line(n, t) for n, t in things.items() if is_error(t)],
    }
    for name in MEMBERS:
        shared = set(dir(agentsim.Recording)) if name == "Simulator" else set()
        sections[name] = list(members(things[name], shared))
    parts = [OPENING]
    for title, lines in sections.items():
        parts += [f"## {title}", MEMBERS.get(title, ""), "\n".join(f"- {each}" for each in lines)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
