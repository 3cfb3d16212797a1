"""The calls that are pending or running, and a repeat on its way to the abort."""

from collections.abc import Sequence
from typing import Any

from agentsim.engine.gate import Gate
from agentsim.engine.past import Past
from agentsim.engine.responders import respond
from agentsim.engine.revealing import SecretMissing
from agentsim.engine.state import Call
from agentsim.log.chat import ToolSpec
from agentsim.log.events import Event
from agentsim.mocks.scopes import Caller
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip, preview
from agentsim.repeats.guard import CONSECUTIVE
from agentsim.repeats.policy import RepeatPolicy, policy_for
from agentsim.secrets import hide_stream

MOST_CARDS = 20
_STREAM_TAIL = 2000
_BLANKS: dict[str, Any] = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


def card(gate: Gate, call: Call, caller: Caller) -> Data:
    described: Data = {"state": call.state, "agent": clip(call.agent, 40), "depth": call.depth}
    if call.tool is not None:
        described |= {"tool": clip(call.tool, 80), "arguments": preview(call.arguments, 300)}
    if call.state == "pending":
        described["by"], described["outlook"] = _outlook(gate, call, caller)
        described["failed"] = call.failure is not None
        return described | ({"approval": True} if call.needs_approval else {})
    if (watch := call.watch) is not None:  # The page counts on from here by itself.
        described |= {"seconds": int(watch.elapsed), "retries": call.retries}
    if streamed := call.streamed:
        cut = "…" if len(streamed) > _STREAM_TAIL else ""
        described["streamed"] = cut + hide_stream(streamed, _STREAM_TAIL)
    return described


def _outlook(gate: Gate, call: Call, caller: Caller) -> tuple[str, str]:
    """Who would answer the call if this panel released it now, as a style and in words."""
    try:
        planned = respond(gate, call, caller)
    except SecretMissing:
        return "error", "✖ a secret is hidden"
    if isinstance(planned, str):
        if call.needs_approval:
            return "hand", "needs approval"
        return "hand", "waits for you" if call.tool else "you are the model"
    if planned.source == "mock":
        return "mock", f"◆ {planned.scope} mock"
    if planned.source == "guard":
        return "guard", "⊘ the guard answers"
    if planned.source == "replay":
        return "replay", "recorded"
    if not planned.runs_body:
        return "error", "✖ will be refused"
    return "real", "real tool" if call.tool else ""


def blank_arguments(spec: ToolSpec) -> Data:
    """Arguments of the right types, for a person who plays the model to fill in."""
    properties = spec.parameters.get("properties")
    if not isinstance(properties, dict):
        return {}
    schemas = {name: s if isinstance(s, dict) else {} for name, s in properties.items()}
    return {
        name: schema.get("default", _BLANKS.get(str(schema.get("type")), ""))
        for name, schema in schemas.items()
    }


def cards_ahead(past: Past, events: Sequence[Event]) -> tuple[Data, int]:
    """The calls that will be pending once the agent has caught up, and its position then."""
    tools = past.script.tree.tools
    asked = (event for event in events if event.kind == "function_call")
    unended = {event.step: event for event in asked if event.step not in past.kept}
    entered = {step for step in unended if step in past.asked and past.enters(tools[step], True)}
    waiting: dict[int, Data] = {}
    for step in unended.keys() - entered:
        event = unended[step]
        waiting[step] = {"agent": clip(event.agent, 40), "depth": event.depth}
        waiting[step] |= {
            "tool": clip(event.tool or "", 80),
            "arguments": preview(event.arguments, 300),
        }
    is_busy = {event.parent for event in unended.values()}
    for step, request in sorted(past.script.requests.items()):
        is_next = request.parent in entered and request.parent not in is_busy
        if step not in past.kept and (step in past.asked or is_next):
            waiting[step] = {"agent": clip(request.agent, 40)}
            is_busy.add(request.parent)
    cards = {
        str(step): {"state": "pending", **waiting[step]} for step in sorted(waiting)[:MOST_CARDS]
    }
    return cards, max(past.kept | entered, default=0) + 1


def repeat_notice(detection: Event, policy: RepeatPolicy | None, is_blocked: bool) -> Data:
    """`is_blocked` is what became of that call, whatever the policy has been changed to since."""
    own = policy and policy_for(policy, detection.tool or "")
    notice: Data = {
        "text": clip(detection.text or "", 400),
        "level": detection.repeat_level,
        "count": detection.repeat_count,
        "first": min(detection.repeat_steps or (detection.step,)),
        "blocks": is_blocked,
    }
    if policy and own and detection.repeat_rule == CONSECUTIVE:
        notice |= {"threshold": own.threshold, "abort": own.abort_at}
        is_due = (detection.repeat_count or 0) + 1 >= own.threshold
        notice["blocks_next"] = policy.enforce and own.enforce and is_due
    return notice
