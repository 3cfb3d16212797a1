"""One row of the timeline in full, and what else there is to read of a run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agentsim.errors import StateError, users_frames
from agentsim.log.asides import Aside, is_a_file_change
from agentsim.log.events import Event, origin, starts_turn, unedited_origin
from agentsim.log.likeness import differences
from agentsim.log.requests import Request
from agentsim.log.values import as_text
from agentsim.notebook.screen.cards import mock_in_words, repeat_notice
from agentsim.notebook.screen.lines import (
    Lines,
    event_key,
    is_model_line,
    model_step_of,
    reply_from,
    row_at,
)
from agentsim.notebook.screen.paging import timeline_row
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.requests import about_request, earlier_requests, message_line
from agentsim.notebook.screen.trees import SizeBudget, clip
from agentsim.notebook.screen.wording import for_clicks
from agentsim.repeats.findings import findings
from agentsim.repeats.policy import RepeatPolicy
from agentsim.secrets import hide
from agentsim.views.rows import aside_row

CHARACTERS = {False: 20_000, True: 400_000}
_MESSAGES = {False: 30, True: 500}
_PRINTS, _FILES, _EFFECTS = 2000, 50, 50
_ANSWERERS = {"real": "the real tool", "manual": "you", "guard": "the repeat guard"}


@dataclass
class Inspector:
    lines: Lines
    policy: RepeatPolicy | None = None
    blocked: Collection[int] = ()
    """The pending calls that the guard will answer."""
    errors: Mapping[int, BaseException] = field(default_factory=dict)

    @property
    def events(self) -> Sequence[Event]:
        return self.lines.book.events

    @property
    def requests(self) -> Mapping[int, Request]:
        return self.lines.book.requests

    @cached_property
    def _file_changes(self) -> dict[int, list[Data]]:
        changes: dict[int, list[Data]] = {}
        for aside in filter(is_a_file_change, self.lines.book.asides):
            changes.setdefault(aside.step, []).append(aside.value)
        return changes

    @cached_property
    def _calls(self) -> dict[tuple[int, str], Event]:
        return {(event.step, event.kind): event for event in self.events if event.tool is not None}

    @cached_property
    def _call_keys(self) -> dict[int, int]:
        calls = ((row, e) for row, e in enumerate(self.events) if e.kind == "function_call")
        return {event.step: event_key(row) for row, event in calls}

    def event_at(self, row: int) -> Event:
        if not 0 <= row < len(self.events):
            raise StateError("That row is no longer in the timeline.")
        return self.events[row]

    def call_of(self, row: int) -> tuple[Event | None, Event | None]:
        """Return the request and the output of the tool call that a row belongs to."""
        if (event := self.event_at(row)).tool is None:
            return None, None
        calls, step = self._calls, event.step
        return calls.get((step, "function_call")), calls.get((step, "function_call_output"))

    def row_values(self, row: int) -> Data:
        event, (request, output) = self.event_at(row), self.call_of(row)
        values: Data = {}
        if event.text is not None and event.kind != "repeat_detected":
            is_ours = event.kind == "error" or event.not_held
            values["Text"] = for_clicks(event.text) if is_ours else event.text
        if event.reasoning:
            values["Reasoning"] = event.reasoning
        if request is not None:
            values["Arguments"] = request.arguments
        if output is not None:
            values["Error" if output.is_error else "Output"] = output.output
            if output.state:
                values["State changes"] = output.state
        if traceback := event.traceback or (output and output.traceback):
            values["Traceback"] = traceback
        return values

    def step_details(self, step: int, more: bool) -> Data:
        if (key := self.lines.find(step)) is None:
            raise StateError(f"Step {step} is not in the timeline.")
        return self.line_details(key, more)

    def line_details(self, key: int, more: bool) -> Data:
        row = row_at(key)
        event = self.event_at(row)
        asked = self.requests.get(model_step_of(event) or 0)
        # Each row of a tool call tells of the whole call.
        first = self._call_keys.get(event.step, key) if event.tool else key
        places = self.lines.places_of(key if is_model_line(key) else first)
        return {
            "row": self.lines.draw(key),
            "event": row,
            "outside": self.lines.outside.describe(places, _EFFECTS, 400),
            "model_step": asked and asked.step,
            "stale": [*differences(asked, asked.recorded)] if asked and asked.recorded else None,
            **(self._model_details if is_model_line(key) else self._event_details)(row, more),
        }

    def _model_details(self, row: int, more: bool) -> Data:
        event = self.events[row]
        calls = reply_from(self.events, row)
        values: Data = {"Reasoning": event.reasoning} if event.reasoning else {}
        values["Asked for"] = "\n".join(f"{c.tool} {as_text(hide(c.arguments))}" for c in calls)
        facts = [*_whereabouts(event), *_reply_facts(event)]
        return {"facts": facts, "is_reply": True, **_as_nodes(values, more)}

    def _event_details(self, row: int, more: bool) -> Data:
        event, (request, output) = self.events[row], self.call_of(row)
        values, error = self.row_values(row), self.errors.get(event.step)
        is_blocked = origin(output) == "guard" if output else event.step in self.blocked
        facts = _call_facts(request, output) if event.tool else _reply_facts(event)
        return {
            "facts": [*_whereabouts(event), *facts],
            **_as_nodes(values, more),
            "files": files_details(self._file_changes.get(event.step, ()) if output else (), more),
            "is_reply": event.kind == "message" and event.model_step is not None,
            "is_user": starts_turn(event),
            "mockable": output is not None and origin(output) != "guard",
            "debuggable": "Traceback" in values and bool(error and users_frames(error)),
            "awaits_output": request is not None and output is None,
            "repeat": repeat_notice(event, self.policy, is_blocked)
            if event.kind == "repeat_detected"
            else None,
        }

    def request(self, step: int, recorded: bool = False) -> Request:
        """Return a step's request, or with `recorded`, the one that its stale reply answered."""
        if (request := self.requests.get(step)) is None:
            raise StateError(f"Step {step} is no model call of this run.")
        return (recorded and request.recorded) or request

    def chat_details(self, step: int, more: bool, recorded: bool) -> Data:
        request = self.request(step, recorded)
        before = None if recorded else earlier_requests(self.requests)[step]
        budget = SizeBudget(CHARACTERS[more] * 2)
        # From the end: if something must be left out, it is the oldest.
        lines = [message_line(m, budget) for m in reversed(request.messages[-_MESSAGES[more] :])]
        about = about_request(request, before, CHARACTERS[more])
        earlier = len(request.messages) - len(lines)
        is_cut = about["cut"] or budget.exceeded or earlier > 0
        return about | {"messages": lines[::-1], "earlier": earlier, "cut": is_cut}


def files_details(changes: Sequence[Data], more: bool) -> list[Data]:
    """Return what a script's call did to each file. Past the limit, a file has only its name."""
    files, room = [], CHARACTERS[more]
    for change in changes[:_FILES]:
        diff = hide(str(change.get("diff", "")))
        shown, room = clip(diff, room) if room > 0 else "", room - len(diff)
        title = f"{clip(hide(change['target']), 200)} ({clip(str(change['change']), 20)})"
        files.append({"title": title, "lines": shown.splitlines()})
    rest = [{"title": f"and {len(changes) - _FILES:,} more files", "lines": []}]
    return files + rest if changes[_FILES:] else files


def _as_nodes(values: Data, more: bool) -> Data:
    budgets = {title: SizeBudget(CHARACTERS[more]) for title in values}
    nodes = [[title, budgets[title].node(value)] for title, value in values.items()]
    return {"values": nodes, "cut": any(budget.exceeded for budget in budgets.values())}


def _whereabouts(event: Event) -> list[str]:
    inside = [] if event.parent is None else [f"inside step {event.parent}"]
    return [f"turn {event.turn}", clip(event.agent, 80), *inside]


def _call_facts(request: Event | None, output: Event | None) -> list[str]:
    facts = ["arguments edited by you"] if request and request.edited else []
    if output is None:
        return facts
    if (source := origin(output)) == "mock":
        facts.append(f"answered by {mock_in_words(output.mock_name, output.mock_scope)}")
    elif source in _ANSWERERS:
        facts.append(f"answered by {_ANSWERERS[source]}")
    if output.source == "replay":
        facts.append("recorded")
    if output.from_log:
        facts.append(clip(f"step {output.from_log.get('step')} of {output.from_run}", 200))
    if output.made_up:
        facts.append("made up by a model")
    return facts + _duration(output)


def _reply_facts(event: Event) -> list[str]:
    facts = []
    if event.model_step is not None:
        is_typed = unedited_origin(event) == "manual"
        facts.append("written by you" if is_typed else "written by the model")
    if event.reply_source == "replay":
        facts.append("recorded")
    if event.model:
        facts.append(clip(event.model, 80))
    used = ((event.input_tokens, "in"), (event.output_tokens, "out"))
    return facts + _duration(event) + [f"{n:,} tokens {way}" for n, way in used if n is not None]


def _duration(event: Event) -> list[str]:
    if (seconds := event.duration) is None:
        return []
    return [f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"]


def program_details(asides: Sequence[Aside], state: Data, result: object) -> Data:
    printed = "".join(aside.value for aside in asides[-_PRINTS:] if aside.kind == "print")
    updates = [aside for aside in asides if aside.kind == "update"]
    return {
        "printed": hide(printed)[-CHARACTERS[False] :],
        "result": None if result is None else SizeBudget(CHARACTERS[False]).node(result),
        "state": SizeBudget(CHARACTERS[False]).node(state) if state else None,
        "updates": [timeline_row(aside_row(aside)) for aside in updates[-_MESSAGES[False] :]],
        "earlier": max(0, len(updates) - _MESSAGES[False]),
    }


def loops_in(events: Sequence[Event]) -> Data | None:
    if not (loops := findings(events)):
        return None
    return {"count": len(loops), "text": clip(loops[-1].text, 200), "first": min(loops[-1].steps)}
