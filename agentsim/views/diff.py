"""Two runs, aligned call by call.

Calls are compared in the model's order, each sub-agent's under the call that started it, so the
order in which parallel calls happened to finish is no difference. Nor are ids, times or sources.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

from agentsim.log.events import Event
from agentsim.log.tree import Tree, events_in
from agentsim.log.values import canonical
from agentsim.views.rows import content, look
from agentsim.views.styled import table
from agentsim.views.timeline import column

if TYPE_CHECKING:
    import pandas as pd
    from pandas.io.formats.style import Styler

_COLUMNS = {
    "change": "text",
    "is_first": "bool",
    "kind": "text",
    "agent": "text",
    "tool": "text",
    "step": "Int64",
    "other_step": "Int64",
    "value": "data",
    "other_value": "data",
}
_SIGNS = {"same": "", "changed": "≠ changed", "removed": "◂ only here", "added": "▸ only there"}


class Pair(NamedTuple):
    change: str
    left: Event | None
    right: Event | None


def align(left: Sequence[Event], right: Sequence[Event]) -> list[Pair]:
    """Every compared event of both runs, as "same", "changed", "removed" or "added"."""
    ours, theirs = list(_in_call_order(left)), list(_in_call_order(right))
    pairs = []
    for same, block, other in _blocks(ours, theirs, _identity):
        if same:
            pairs += [Pair("same", a, b) for a, b in zip(block, other, strict=True)]
            continue
        for alike, lefts, rights in _blocks(block, other, _slot):
            if alike:
                pairs += [
                    Pair("same" if _identity(a) == _identity(b) else "changed", a, b)
                    for a, b in zip_longest(lefts, rights)
                ]
            else:
                pairs += [Pair("removed", a, None) for a in lefts]
                pairs += [Pair("added", None, b) for b in rights]
    return pairs


def _blocks(
    left: list[Event], right: list[Event], key: Any
) -> Iterator[tuple[bool, list[Event], list[Event]]]:
    ours, theirs = list(map(key, left)), list(map(key, right))
    # Matching the common start first keeps a fork's prefix aligned, and long runs quick.
    shortest = min(len(ours), len(theirs))
    start = next((i for i in range(shortest) if ours[i] != theirs[i]), shortest)
    yield True, left[:start], right[:start]
    left, right = left[start:], right[start:]
    matcher = SequenceMatcher(None, ours[start:], theirs[start:], autojunk=len(left) > 1000)
    for tag, i1, i2, j1, j2 in matcher.get_opcodes():
        yield tag == "equal", left[i1:i2], right[j1:j2]


def _in_call_order(events: Sequence[Event]) -> Iterator[Event]:
    for turn in Tree(events).turns:
        if turn.message is not None:
            yield turn.message
        # A detection follows from the calls, and an attempt that was retried changes nothing.
        yield from (e for e in events_in(turn.items) if e.kind not in ("repeat_detected", "error"))


def _value(event: Event | None) -> Any:
    if event is None:
        return None
    if event.kind == "function_call":
        return event.arguments
    return event.output if event.kind == "function_call_output" else event.to_agent or event.text


def _slot(event: Event) -> tuple[object, ...]:
    return event.kind, event.depth, event.agent, event.tool


def _identity(event: Event) -> tuple[object, ...]:
    return *_slot(event), event.is_error, canonical(_value(event))


def diff(left: Sequence[Event], right: Sequence[Event]) -> "pd.DataFrame":
    import pandas as pd

    rows: list[tuple[Any, ...]] = []
    for change, ours, theirs in align(left, right):
        if change != "same" and (event := ours or theirs):
            steps = (ours and ours.step, theirs and theirs.step)
            where = (event.kind, event.agent, event.tool)
            rows.append((change, not rows, *where, *steps, _value(ours), _value(theirs)))
    return pd.DataFrame(
        {
            name: column([row[index] for row in rows], kind)
            for index, (name, kind) in enumerate(_COLUMNS.items())
        }
    )


def side_by_side(left: Sequence[Event], right: Sequence[Event]) -> "Styler":
    import pandas as pd

    def cell(event: Event | None) -> str:
        if event is None:
            return ""
        return f"{event.step} {'↳ ' * event.depth}{look(event).sign} {content(event, 200)}"

    pairs = align(left, right)
    first = next((pair for pair in pairs if pair.change != "same"), None)
    rows = [
        (
            "▶ first difference" if pair is first else _SIGNS[pair.change],
            cell(pair.left),
            cell(pair.right),
        )
        for pair in pairs
    ]
    tints = {"same": "same", "changed": "guard", "removed": "call", "added": "output"}
    return table(
        pd.DataFrame(rows, columns=["change", "this run", "the other"], dtype=object),
        ["repeat" if pair is first else tints[pair.change] for pair in pairs],
        unbroken=["change"],
    )
