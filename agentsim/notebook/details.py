"""One row of the timeline in full, and what a model saw."""

from collections.abc import Sequence

from agentsim.engine.gate import Gate
from agentsim.errors import StateError
from agentsim.log.chat import Chat
from agentsim.log.events import Event, origin, starts_turn
from agentsim.log.values import capture
from agentsim.notebook.cards import repeat_notice
from agentsim.notebook.patches import Data
from agentsim.notebook.trees import Budget, clip, preview
from agentsim.notebook.windows import timeline_row

_CHARACTERS = {False: 20_000, True: 400_000}
_MESSAGES = {False: 30, True: 500}


def event_at(events: Sequence[Event], row: int) -> Event:
    if not 0 <= row < len(events):
        raise StateError("That row is no longer in the timeline.")
    return events[row]


def call_of(events: Sequence[Event], row: int) -> tuple[Event | None, Event | None]:
    """The request and the output of the tool call that a row belongs to."""
    event = event_at(events, row)
    if event.tool is None:
        return None, None
    found = {e.kind: e for e in events if e.step == event.step}
    return found.get("function_call"), found.get("function_call_output")


def row_values(events: Sequence[Event], row: int) -> Data:
    event, (request, output) = event_at(events, row), call_of(events, row)
    values: Data = {}
    if event.text is not None and event.kind != "repeat_detected":
        values["Text"] = event.text
    if request is not None:
        values["Arguments"] = request.arguments
    if output is not None:
        values["Error" if output.is_error else "Output"] = output.output
        if output.state:
            values["State changes"] = output.state
    if traceback := event.traceback or (output and output.traceback):
        values["Traceback"] = traceback
    return values


def row_details(gate: Gate, row: int, more: bool) -> Data:
    event, (request, output) = event_at(gate.events, row), call_of(gate.events, row)
    values = row_values(gate.events, row)
    budgets = {title: Budget(_CHARACTERS[more]) for title in values}
    model_step = event.step if event.kind == "error" and not event.tool else event.model_step
    is_reply = event.kind == "message" and event.model_step is not None
    replaying = gate.replay is not None and not gate.replay.script.live
    return {
        "row": timeline_row(event),
        "facts": _facts(event, output),
        "values": [[title, budgets[title].node(value)] for title, value in values.items()],
        "cut": any(budget.exceeded for budget in budgets.values()),
        "model_step": model_step if model_step in gate.chats else None,
        "is_reply": is_reply,
        "is_user": starts_turn(event),
        "mockable": output is not None and origin(output) != "guard",
        "awaits_output": request is not None and output is None,
        "repeat": repeat_notice(event, gate.settings.repeats, replaying)
        if event.kind == "repeat_detected"
        else None,
    }


def _facts(event: Event, output: Event | None) -> list[str]:
    facts = [f"turn {event.turn}", clip(event.agent, 80)]
    if event.parent is not None:
        facts.append(f"inside step {event.parent}")
    if output is not None and origin(output):
        scope = f" ({clip(output.mock_scope, 40)})" if output.mock_scope else ""
        facts.append(f"source: {origin(output)}{scope}")
    if event.reply_source == "manual":
        facts.append("written by hand")
    timed = output if event.tool else event
    if timed is not None and (seconds := timed.duration) is not None:
        facts.append(f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms")
    for tokens, way in ((event.input_tokens, "in"), (event.output_tokens, "out")):
        if tokens is not None:
            facts.append(f"{tokens:,} tokens {way}")
    return facts


def chat_at(gate: Gate, step: int) -> Chat:
    if (chat := gate.chats.get(step)) is None:
        raise StateError(f"Step {step} is no model call of this run.")
    return chat


def chat_tools(chat: Chat) -> Data:
    return {t.name: {"description": t.description, "parameters": t.parameters} for t in chat.tools}


def _gist(message: Data) -> str:
    match message:
        case {"tool_calls": [{"function": {"name": str(name)}}, *others]}:
            return f"calls {clip(name, 80)}" + (f" and {len(others)} more" if others else "")
    return preview(message.get("content", message), 160)


def chat_details(chat: Chat, more: bool) -> Data:
    budget, messages = Budget(_CHARACTERS[more] * 2), []
    # From the end: if something must be left out, it is the oldest.
    for message in reversed(chat.messages[-_MESSAGES[more] :]):
        fields = {key: value for key, value in capture(message).items() if value is not None}
        role = clip(str(fields.pop("role", "")), 40)
        shown = fields["content"] if fields.keys() == {"content"} else fields
        messages.append([role, _gist(fields), budget.node(shown, depth=1)])
    tools, earlier = Budget(_CHARACTERS[more]), len(chat.messages) - len(messages)
    return {
        "messages": messages[::-1],
        "earlier": earlier,
        "tools": tools.node(capture(chat_tools(chat))),
        "cut": budget.exceeded or tools.exceeded or earlier > 0,
    }
