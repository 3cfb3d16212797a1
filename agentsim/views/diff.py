"""Two runs, aligned call by call.

Calls are compared in the model's order, each sub-agent's under the call that started it, so the
order in which parallel calls happened to finish is no difference. Nor are ids, times or sources.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from agentsim.errors import UsageError
from agentsim.log.events import Event
from agentsim.log.requests import Request, requests_of
from agentsim.log.tree import Item, ModelNode, Tree, events_in
from agentsim.log.values import canonical
from agentsim.secrets import hide, reveal
from agentsim.views.alignment import matches
from agentsim.views.rows import row_of
from agentsim.views.styled import table
from agentsim.views.timeline import data_frame

if TYPE_CHECKING:
    import pandas as pd
    from pandas.io.formats.style import Styler

By = Literal["all", "actions"]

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


class EventPair(NamedTuple):
    change: str
    left: Event | None
    right: Event | None


def align(left: Sequence[Event], right: Sequence[Event], by: By = "all") -> list[EventPair]:
    """Return every compared event of both runs, as "same", "changed", "removed" or "added"."""
    asked = [requests_of(events).values() for events in (left, right)]
    by_request = all(asked) and any(request.conversation.path for each in asked for request in each)
    ours, theirs = (list(_in_call_order(events, by_request)) for events in (left, right))
    if by == "actions":
        ours, theirs = ([e for e in events if e.kind != "message"] for events in (ours, theirs))
    elif by != "all":
        raise UsageError(f'by must be "all" or "actions", not {by!r:.40}.')
    pairs = []
    for unlike, other, same in _stretches(ours, theirs, _identity):
        for removed, added, alike in _stretches(unlike, other, _slot):
            pairs += [EventPair("removed", a, None) for a in removed]
            pairs += [EventPair("added", None, b) for b in added]
            pairs += [
                EventPair("same" if _identity(a) == _identity(b) else "changed", a, b)
                for a, b in alike
            ]
        pairs += [EventPair("same", a, b) for a, b in same]
    return pairs


def _stretches(
    left: list[Event], right: list[Event], key: Callable[[Event], Hashable]
) -> Iterator[tuple[list[Event], list[Event], list[tuple[Event, Event]]]]:
    """Yield the events that each side has alone, and then the match that follows, if any."""
    i = j = 0
    for at, other in matches(list(map(key, left)), list(map(key, right))):
        yield left[i:at], right[j:other], [(left[at], right[other])]
        i, j = at + 1, other + 1
    yield left[i:], right[j:], []


def _in_call_order(events: Sequence[Event], by_request: bool) -> Iterator[Event]:
    tree = Tree(events)
    if by_request:
        for items in (*(t.items for t in tree.turns), *(n.inside for n in tree.tools.values())):
            _group_by_run(items, requests_of(events))
    for turn in tree.turns:
        if turn.message is not None:
            yield turn.message
        # A detection follows from the calls, and an attempt that was retried changes nothing.
        yield from (e for e in events_in(turn.items) if e.kind not in ("repeat_detected", "error"))


def _group_by_run(items: list[Item], requests: Mapping[int, Request]) -> None:
    """Put runs that went side by side one after another, in an order that no timing changes."""
    runs, run = {}, ("", "", "")
    for item in items:
        if isinstance(item, ModelNode) and (request := requests.get(item.step)) is not None:
            run = request.agent, canonical(_opening(request)), request.conversation.path
        runs[id(item)] = run
    items.sort(key=lambda item: runs[id(item)])


def _opening(request: Request) -> Any:
    return next((m for m in request.messages if m.get("role") not in ("system", "developer")), None)


def _value(event: Event | None) -> Any:
    if event is None:
        return None
    if event.kind == "function_call":
        return event.arguments
    has_output = event.kind in ("function_call_output", "approval")
    return event.output if has_output else event.to_agent or event.text


def _slot(event: Event) -> tuple[object, ...]:
    return event.kind, event.depth, event.agent, event.tool


def _identity(event: Event) -> tuple[object, ...]:
    """Return what an event is compared by. Secrets are revealed, so a saved copy is equal."""
    return *_slot(event), event.is_error, canonical(reveal(_value(event)))


def diff(left: Sequence[Event], right: Sequence[Event], by: By = "all") -> "pd.DataFrame":
    rows: list[tuple[Any, ...]] = []
    for change, ours, theirs in align(left, right, by):
        if change != "same" and (event := ours or theirs):
            steps = (ours and ours.step, theirs and theirs.step)
            where = (event.kind, event.agent, event.tool)
            rows.append((change, not rows, *where, *steps, _value(ours), _value(theirs)))
    return data_frame([dict(zip(_COLUMNS, row, strict=True)) for row in hide(rows)], _COLUMNS)


def side_by_side(
    left: Sequence[Event],
    right: Sequence[Event],
    by: By = "all",
    names: tuple[str, str] = ("this run", "the other"),
    near: tuple[int | None, int] | None = None,
) -> "Styler":
    """`near` has a step, or None for the first difference, and how many rows to show each side."""
    import pandas as pd

    def cell(event: Event | None) -> str:
        if event is None:
            return ""
        row = row_of(event)
        return f"{event.step} {'↳ ' * event.depth}{row.look.sign} {row.content(200)}"

    pairs = align(left, right, by)
    first = next((pair for pair in pairs if pair.change != "same"), None)
    if near is not None:
        pairs = _round(pairs, *near)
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
        pd.DataFrame(rows, columns=["change", *names], dtype=object),
        ["repeat" if pair is first else tints[pair.change] for pair in pairs],
        unbroken=["change"],
    )


def _round(pairs: list[EventPair], step: int | None, rows: int) -> list[EventPair]:
    def is_there(pair: EventPair) -> bool:
        if step is None:
            return pair.change != "same"
        return any(event and event.step >= step for event in (pair.left, pair.right))

    middle = next((place for place, pair in enumerate(pairs) if is_there(pair)), len(pairs))
    start = max(0, min(middle - rows, len(pairs) - 2 * rows))
    return pairs[start : start + 2 * rows]
