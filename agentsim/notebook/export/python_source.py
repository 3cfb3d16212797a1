"""The Python that sets a cell's toggles as they are now. Text only ever appears as a literal."""

from pprint import pformat
from textwrap import indent
from typing import Any

from agentsim.errors import ToolError
from agentsim.log.values import NotPlainError, copy_plain
from agentsim.notebook.export.handles import handle_for
from agentsim.notebook.screen.typed_text import ERRORS
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy
from agentsim.secrets import hide
from agentsim.simulator.cell import Cell, mocks_of

_WIDTH = 88
_POLICY_FIELDS = ("threshold", "soft_warnings", "enforce")


def python_for(cell: Cell) -> str:
    imports: set[str] = set()
    handle = handle_for(cell)
    own = handle.free_name
    lines = [f"{own} = {hide(handle.source)}.cell({repr(cell.name) if cell.name else ''})"]
    for tool in mocks_of(cell).every_key():
        name = cell.mocks.chosen(tool)
        if name is None:
            lines.append(f"{own}.mocks.choose({tool!r}, None)")
        elif (literal := _literal(cell.mocks[tool], imports)) is None:
            lines.append(f"{own}.mocks.choose({tool!r}, {name!r})  # defined in your own code")
        else:
            lines.append(_call(f"{own}.mocks.add", repr(tool), repr(name), literal))
    lines += _policy(handle.source if handle.is_a_variable else own, cell.repeats, imports)
    return "\n".join(
        [*sorted(imports, reverse=True), *([""] if imports else []), *lines, f"{own}\n"]
    )


def _call(function: str, *arguments: str) -> str:
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= _WIDTH and "\n" not in line:
        return line
    return f"{function}(\n" + "".join(indent(a, "    ") + ",\n" for a in arguments) + ")"


def _literal(mock: Any, imports: set[str]) -> str | None:
    if type(mock) in ERRORS.values() and all(type(argument) is str for argument in mock.args):
        if type(mock) is ToolError:
            imports.add("from agentsim import ToolError")
        return f"{type(mock).__name__}({', '.join(map(repr, hide(mock.args)))})"
    try:
        data = hide(copy_plain(mock))
    except NotPlainError:
        return None
    return repr(data) if isinstance(data, str) else pformat(data, width=_WIDTH, sort_dicts=False)


def _policy(sim: str, policy: RepeatPolicy | None, imports: set[str]) -> list[str]:
    if policy is None:
        return [f"{sim}.repeats = None"]
    if all(getattr(policy, dial) == getattr(DEFAULT_POLICY, dial) for dial in _POLICY_FIELDS):
        return []
    # replace() keeps the rules and per-tool policies that the notebook's own code gave.
    imports.update(("from dataclasses import replace", "from agentsim import RepeatPolicy"))
    dials = [f"{dial}={getattr(policy, dial)!r}" for dial in _POLICY_FIELDS]
    return [_call(f"{sim}.repeats = replace", f"{sim}.repeats or RepeatPolicy()", *dials)]
