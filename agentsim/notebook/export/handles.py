"""How a notebook's code can refer to the simulator that a panel shows."""

import ast
import itertools
import keyword
import re
import sys
from typing import NamedTuple

from agentsim.errors import StateError
from agentsim.simulator.cell import Cell, scope_of
from agentsim.simulator.controls import Controls, core_of

_NO_HANDLE = (
    "No variable holds this simulator, so no line can refer to it. Give it a name, as in "
    "sim = Simulator(agent), and run the cell again."
)


class Handle(NamedTuple):
    source: str
    """An expression for the simulator, or for one of its cells."""
    free_name: str
    """A variable that the lines may assign, as it holds nothing else."""

    @property
    def is_a_variable(self) -> bool:
        return self.source.isidentifier()


def last_expression(code: str) -> str | None:
    """Return the source of the expression that a notebook cell ends with."""
    try:
        last = ast.parse(code).body[-1]
    except (SyntaxError, IndexError, ValueError):
        return None
    if not isinstance(last, ast.Expr):
        return None
    is_atom = isinstance(last.value, ast.Name | ast.Call | ast.Attribute | ast.Subscript)
    return ast.unparse(last) if is_atom else f"({ast.unparse(last.value)})"


def handle_for(cell: Cell) -> Handle:
    """Return what means this cell's simulator when its notebook cell is run again."""
    ipython = sys.modules.get("IPython")
    if (shell := ipython and ipython.get_ipython()) is None:
        return Handle("sim", "cell")
    variables, scope = dict(shell.user_ns), scope_of(cell)
    # type(), as isinstance would ask every proxy in the notebook for its class.
    ours = {
        name: value
        for name, value in variables.items()
        if issubclass(type(value), Controls) and core_of(value) is core_of(cell)
        if name.isidentifier() and not keyword.iskeyword(name)
        if not re.fullmatch(r"_+\d*", name)  # IPython's names for earlier outputs
    }
    names = sorted(ours, key=lambda name: isinstance(ours[name], Cell))
    # If the notebook cell makes its simulator, any other variable will be left with the old one.
    words = set(re.findall(r"\w+", scope.shown_by))
    sources = [*(name for name in names if name in words), scope.shown_as, *names]
    if (source := next(filter(None, sources), None)) is None:
        raise StateError(_NO_HANDLE)

    def is_free(name: str) -> bool:
        held = ours.get(name)
        return name not in variables or (isinstance(held, Cell) and scope_of(held) is scope)

    numbered = (f"cell_{number}" for number in itertools.count(2))
    return Handle(source, next(filter(is_free, itertools.chain(["cell"], numbered))))
