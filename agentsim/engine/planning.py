"""Who answers a call when it is released: the guard, a mock, a recording or the real thing."""

from typing import Any

from agentsim.engine.calls import Call, Plan
from agentsim.engine.gate import Gate
from agentsim.errors import ToolError
from agentsim.log.events import origin
from agentsim.log.tree import ToolNode
from agentsim.log.values import capture, shorten
from agentsim.mocks.scopes import Caller, Found


def plan(gate: Gate, call: Call, caller: Caller) -> Plan | str:
    """The plan for releasing `call` now, or else why it has to stay pending."""
    if call.tool is not None:
        return _plan_tool(gate, call, caller)
    if call.recorded is not None:
        return Plan("replay", caller.context, node=call.recorded)
    if gate.replay is not None and gate.replay.script.real_tools:
        return "the recording has no reply for it"
    if call.ask is None:
        return "you are the model, so answer it by hand"
    if not gate.settings.allow_real and (gap := gate.settings.catalog.gap()):
        return gap  # The tool has turned up during the run, and asking the model might run it.
    return Plan("real", caller.context, runs_body=True)


def _plan_tool(gate: Gate, call: Call, caller: Caller) -> Plan | str:
    context, target, replay = caller.context, call.target, gate.replay
    node = call.recorded if isinstance(call.recorded, ToolNode) else None
    if call.verdict is not None:
        return Plan("guard", context)
    # What the guard answered in the recording, it answers again: a mock comes after it.
    blocked = node and node.output and origin(node.output) == "guard" and not node.inside
    found = None if blocked else _find_mock(gate, call, caller)
    if found is None and replay is not None:
        if node is None and target.run is None:
            node = replay.recall(call.tool, call.arguments)
        if node is not None and (recorded := _plan_recorded(gate, call, node, caller)):
            return recorded
        if replay.script.real_tools and not (node and (node.output or node.inside)):
            return "the recording has no output for it"
    try:
        validate(call)
    except Exception as error:
        return Plan("real", context, value=error)
    if found is not None:
        return Plan("mock", context, found.mock, found.scope)
    if target.run is None:
        return "there is no real tool behind it, so mock it or answer it by hand"
    if not gate.settings.allow_real and not target.delegates:
        return "it has no mock and allow_real is off, so mock it or answer it by hand"
    return Plan("real", context, runs_body=True)


def _plan_recorded(gate: Gate, call: Call, node: ToolNode, caller: Caller) -> Plan | None:
    assert gate.replay is not None
    script, output = gate.replay.script, node.output
    enters = call.target.delegates and bool(node.inside)
    if output is None:
        # An agent resumes a call that the recording ends with. Any other has no output, as then.
        resumes = script.has_agent and not gate.replay.more_turns
        return None if enters or resumes else Plan("replay", caller.context, node=node)
    if script.has_agent and node.inside and _was_cut_off(node):
        return Plan("replay", caller.context, node=node)  # Its calls would go on live.
    if script.real_tools and (origin(output) == "real" or node.inside):
        return None
    runs_body = enters or runs_again(gate, call, node, caller)
    return Plan("replay", caller.context, node=node, runs_body=runs_body)


def _was_cut_off(node: ToolNode) -> bool:
    """Whether a sub-agent's call failed before the sub-agent had finished, as by a timeout."""
    return node.output is not None and node.output.is_error and origin(node.output) != "guard"


def runs_again(gate: Gate, call: Call, node: object, caller: Caller) -> bool:
    """Whether the tool asked to, its body did run the first time, and it may run now."""
    target, settings = call.target, gate.settings
    if not (target.rerun and isinstance(node, ToolNode) and node.output):
        return False
    return origin(node.output) == "real" and (
        target.delegates or (settings.allow_real and _find_mock(gate, call, caller) is None)
    )


def _find_mock(gate: Gate, call: Call, caller: Caller) -> Found | None:
    return caller.find(gate.settings.mocks, call.agent, call.target.owner, call.tool or "")


def validate(call: Call) -> dict[str, Any]:
    """The arguments that the tool or its mock gets: never the log's own copy."""
    if call.validated is None:
        arguments = capture(call.arguments)
        if call.target.validate is not None:
            call.validated = call.target.validate(arguments)
        else:
            call.validated = require_object(call.tool, arguments)
    return call.validated


def require_object(tool: str | None, arguments: Any) -> dict[str, Any]:
    if not isinstance(arguments, dict):
        raise ToolError(
            f"the arguments for {tool} must be one JSON object, but were: {shorten(arguments, 200)}"
        )
    return arguments
