"""The calls that are pending or running, and a repeat on its way to the abort."""

from typing import Any

from agentsim.engine.calls import Call
from agentsim.engine.gate import Gate
from agentsim.engine.planning import plan
from agentsim.log.chat import ToolSpec
from agentsim.log.events import Event
from agentsim.mocks.scopes import Caller
from agentsim.notebook.patches import Data
from agentsim.notebook.trees import clip, preview
from agentsim.repeats.guard import CONSECUTIVE
from agentsim.repeats.policy import RepeatPolicy, policy_for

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
    elif streamed := call.streamed:
        cut = len(streamed) > _STREAM_TAIL
        described["streamed"] = "…" + streamed[-_STREAM_TAIL:] if cut else streamed
    return described


def _outlook(gate: Gate, call: Call, caller: Caller) -> tuple[str, str]:
    """Who would answer the call if this panel released it now, as a style and in words."""
    planned = plan(gate, call, caller)
    if isinstance(planned, str):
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


def repeat_notice(detection: Event, policy: RepeatPolicy | None, replaying: bool) -> Data:
    own = policy and policy_for(policy, detection.tool or "")
    enforced = bool(policy and own and policy.enforce and own.enforce and not replaying)
    notice: Data = {
        "text": clip(detection.text or "", 400),
        "level": detection.repeat_level,
        "count": detection.repeat_count,
        "first": min(detection.repeat_steps or (detection.step,)),
        "blocks": enforced and detection.repeat_level != "notice",
    }
    if own and detection.repeat_rule == CONSECUTIVE:
        notice |= {"threshold": own.threshold, "abort": own.abort_at}
    return notice
