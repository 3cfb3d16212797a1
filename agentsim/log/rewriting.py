"""A copy of a log with its content changed, as to hide the secrets in it or to put them back."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from agentsim.log.asides import with_secrets_whole
from agentsim.log.chat import ToolSpec
from agentsim.log.events import Event
from agentsim.log.messages import Entry, Messages, Output, Said, Stretch, as_message
from agentsim.log.requests import Log, Request, asides_of, requests_of
from agentsim.secrets import learn
from agentsim.secrets.known import KNOWN
from agentsim.secrets.placeholders import map_text

Rewrite = Callable[[Any], Any]
"""From JSON data to JSON data. It returns the same object if there is nothing to change."""

_CONTENT = (
    *("agent", "tool", "call_id", "arguments", "arguments_text", "output", "text", "to_agent"),
    *("traceback", "state", "data", "model", "finish_reason", "reasoning", "exception"),
    *("output_text", "from_log"),
)


def rewritten_event(event: Event, change: Rewrite) -> Event:
    content = ((name, getattr(event, name)) for name in _CONTENT)
    changed = {name: new for name, old in content if old and (new := change(old)) is not old}
    return dataclasses.replace(event, **changed) if changed else event


def rewritten(events: Sequence[Event], change: Rewrite) -> Log:
    """The requests share what they shared before, so the cost is in step with the run."""
    rewriter, asides = _RequestRewriter(change), with_secrets_whole(asides_of(events))
    return Log(
        [rewritten_event(event, change) for event in events],
        {step: rewriter.request(request) for step, request in requests_of(events).items()},
        [dataclasses.replace(aside, value=change(aside.value)) for aside in asides],
    )


def learn_from(events: Sequence[Event], metadata: Any = None) -> None:
    """Note every secret that a run names: it may stand unnamed in an earlier event."""

    def note(data: Any) -> Any:
        learn(data)
        return data

    rewritten(events, note)
    learn(metadata)


def secrets_in(events: Sequence[Event], metadata: Any) -> set[str]:
    """The known secrets that stand in a run."""
    found: set[str] = set()

    def note(text: str) -> str:
        found.update(text[start:end] for start, end in KNOWN.spans_in(text))
        return text

    KNOWN.read_environment()
    if KNOWN:
        rewritten(events, lambda data: map_text(data, note))
        map_text(metadata, note)
    return found


class _RequestRewriter:
    def __init__(self, change: Rewrite) -> None:
        self._change = change
        self._stretches: dict[Stretch | None, Stretch | None] = {None: None}
        self._done: dict[int, tuple[Any, Any]] = {}
        """By id, each beside its original, which has to live for the id to stay its own."""

    def request(self, request: Request) -> Request:
        old = request.messages
        instructions = self._once(old.instructions, self._change)
        return dataclasses.replace(
            request,
            agent=self._once(request.agent, self._change),
            messages=Messages(instructions, self._stretch(old.stretch), old.size),
            tools=self._once(request.tools, lambda tools: tuple(map(self._tool, tools))),
            model=self._once(request.model, self._change),
            settings=self._once(request.settings, self._change),
            recorded=request.recorded and self.request(request.recorded),
            unchanged=request.unchanged and self.request(request.unchanged),
        )

    def _once(self, value: Any, change: Rewrite) -> Any:
        if id(value) not in self._done:
            self._done[id(value)] = (value, change(value))
        return self._done[id(value)][1]

    def _tool(self, tool: ToolSpec) -> ToolSpec:
        return ToolSpec(*map(self._change, (tool.name, tool.description, tool.parameters)))

    def _stretch(self, last: Stretch) -> Stretch:
        new: list[Stretch] = []
        stretch: Stretch | None = last
        while stretch is not None and stretch not in self._stretches:
            new.append(stretch)
            stretch = stretch.before
        for old in reversed(new):
            made = self._stretches[old] = Stretch(self._stretches[old.before], old.start)
            made.entries += [self._once(entry, self._entry) for entry in old.entries[:]]
        return self._stretches[last] or last

    def _entry(self, entry: Entry) -> Entry:
        if isinstance(entry, Output):
            data = self._change(entry.data)
            return entry if data is entry.data else entry._replace(data=data, value=None)
        if isinstance(entry, Said) and isinstance(entry.content, str):
            return Said(entry.role, self._change(entry.content))
        message = as_message(entry)
        return entry if (changed := self._change(message)) is message else dict(changed)
