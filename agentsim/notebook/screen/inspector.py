"""One row of the timeline in full, and what else there is to read of a run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agentsim.errors import StateError, users_frames
from agentsim.log.asides import Aside, is_a_file_change
from agentsim.log.events import Event, origin, starts_turn
from agentsim.log.likeness import differences
from agentsim.log.requests import Request
from agentsim.notebook.screen.cards import repeat_notice
from agentsim.notebook.screen.paging import timeline_row
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.requests import about_request, earlier_requests, message_line
from agentsim.notebook.screen.trees import SizeBudget, clip
from agentsim.repeats.findings import findings
from agentsim.repeats.policy import RepeatPolicy
from agentsim.secrets import hide
from agentsim.views.rows import aside_row, row_of

CHARACTERS = {False: 20_000, True: 400_000}
_MESSAGES = {False: 30, True: 500}
_PRINTS, _FILES = 2000, 50


@dataclass
class Inspector:
    events: Sequence[Event]
    requests: Mapping[int, Request]
    policy: RepeatPolicy | None = None
    blocked: Collection[int] = ()
    """The pending calls that the guard will answer."""
    errors: Mapping[int, BaseException] = field(default_factory=dict)
    asides: Sequence[Aside] = ()

    @cached_property
    def _file_changes(self) -> dict[int, list[Data]]:
        changes: dict[int, list[Data]] = {}
        for aside in filter(is_a_file_change, self.asides):
            changes.setdefault(aside.step, []).append(aside.value)
        return changes

    @cached_property
    def _calls(self) -> dict[tuple[int, str], Event]:
        return {(event.step, event.kind): event for event in self.events if event.tool is not None}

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
            values["Text"] = event.text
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

    def row_details(self, row: int, more: bool) -> Data:
        event, (request, output) = self.event_at(row), self.call_of(row)
        values = self.row_values(row)
        budgets = {title: SizeBudget(CHARACTERS[more]) for title in values}
        model_step = event.step if event.kind == "error" and not event.tool else event.model_step
        asked, error = self.requests.get(model_step or 0), self.errors.get(event.step)
        is_blocked = origin(output) == "guard" if output else event.step in self.blocked
        return {
            "row": timeline_row(row_of(event, self.requests)),
            "facts": _facts(event, output),
            "values": [[title, budgets[title].node(value)] for title, value in values.items()],
            "files": files_details(self._file_changes.get(event.step, ()) if output else (), more),
            "cut": any(budget.exceeded for budget in budgets.values()),
            "model_step": asked and asked.step,
            "stale": [*differences(asked, asked.recorded)] if asked and asked.recorded else None,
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


def _facts(event: Event, output: Event | None) -> list[str]:
    facts = [f"turn {event.turn}", clip(event.agent, 80)]
    if event.parent is not None:
        facts.append(f"inside step {event.parent}")
    if output is not None and origin(output):
        scope = f" ({clip(output.mock_scope, 40)})" if output.mock_scope else ""
        facts.append(f"source: {origin(output)}{scope}")
    if output is not None and output.from_log:
        facts.append(clip(f"step {output.from_log.get('step')} of {output.from_run}", 200))
    if output is not None and output.made_up:
        facts.append("made up by a model")
    if event.model:
        facts.append(clip(event.model, 80))
    if event.reply_source == "manual":
        facts.append("written by hand")
    timed = output if event.tool else event
    if timed is not None and (seconds := timed.duration) is not None:
        facts.append(f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms")
    for tokens, way in ((event.input_tokens, "in"), (event.output_tokens, "out")):
        if tokens is not None:
            facts.append(f"{tokens:,} tokens {way}")
    return facts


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
