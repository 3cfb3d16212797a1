"""The calls that are pending or running, and a repeat on its way to the abort."""

from typing import Any

from agentsim.log.chat import ToolSpec
from agentsim.log.events import Event
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip, preview
from agentsim.repeats.guard import CONSECUTIVE
from agentsim.repeats.policy import RepeatPolicy, policy_for
from agentsim.secrets import hide_stream
from agentsim.simulator.view import OpenCall, Outlook

MOST_CARDS = 20
OTHER_SCOPES = {"simulator": "shared by all cells", "context": "set by the calling code"}
_STREAM_TAIL = 2000
_BLANKS: dict[str, Any] = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


def card(call: OpenCall, outlook: Outlook | None = None) -> Data:
    described: Data = {"state": call.state, "agent": clip(call.agent, 40), "depth": call.depth}
    if call.tool is not None:
        described |= {"tool": clip(call.tool, 80), "arguments": preview(call.arguments, 300)}
    if outlook is not None:
        described["by"], described["outlook"] = _style_and_label(call, outlook)
        described["failed"] = call.has_failed
        if call.breakpoint is not None:
            described["breakpoint"] = clip(call.breakpoint, 200)
        return described | ({"approval": True} if call.needs_approval else {})
    if call.seconds is not None:  # The page counts on from here by itself.
        described |= {"seconds": int(call.seconds), "retries": call.retries}
    if streamed := call.streamed:
        cut = "…" if len(streamed) > _STREAM_TAIL else ""
        described["streamed"] = cut + hide_stream(streamed, _STREAM_TAIL)
    return described


def _style_and_label(call: OpenCall, outlook: Outlook) -> tuple[str, str]:
    by_hand = "waits for you" if call.tool else "you are the model"
    return {
        "person": ("hand", "needs approval" if call.needs_approval else by_hand),
        "mock": (
            "mock",
            f"◆ mock: {clip(outlook.mock_name, 40)}" if outlook.mock_name else "◆ mock",
        ),
        "guard": ("guard", "⊘ the guard answers"),
        "replay": ("replay", "recorded"),
        "real": ("real", "real tool" if call.tool else ""),
        "refused": ("error", "✖ will be refused"),
        "no_secret": ("error", "✖ a secret is hidden"),
    }[outlook.by]


def mock_in_words(name: str | None, scope: str | None) -> str:
    """A cell's own mock is the usual one, so only another says where it is from."""
    mock = f"the mock “{clip(name, 40)}”" if name else "a mock"
    return f"{mock} ({OTHER_SCOPES[scope]})" if scope in OTHER_SCOPES else mock


def blank_arguments(spec: ToolSpec) -> Data:
    """Return arguments of the right types, for a person who plays the model to fill in."""
    properties = spec.parameters.get("properties")
    if not isinstance(properties, dict):
        return {}
    schemas = {name: s if isinstance(s, dict) else {} for name, s in properties.items()}
    return {
        name: schema.get("default", _BLANKS.get(str(schema.get("type")), ""))
        for name, schema in schemas.items()
    }


def repeat_notice(detection: Event, policy: RepeatPolicy | None, is_blocked: bool) -> Data:
    """Describe a repeat. `is_blocked` is what happened then, whatever the policy is now."""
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
