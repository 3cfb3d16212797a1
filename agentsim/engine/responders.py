"""Who answers a call when it is released. A person's `answer` comes before all of these.

Each responder gives a plan, or the reason why the call has to stay pending, or None to leave the
call to the next. The lists are at the end of the module.
"""

from collections.abc import Callable
from typing import Any

from agentsim.engine.calls import Decision
from agentsim.engine.gate import Gate
from agentsim.engine.revealing import check_request, missing, reveal_outcome
from agentsim.engine.script import has_ended
from agentsim.engine.state import Call, Plan
from agentsim.errors import MockError, StateError, ToolError
from agentsim.log.events import Event, origin
from agentsim.log.tree import ToolNode
from agentsim.log.values import capture, shorten
from agentsim.mocks.scopes import Caller, Found
from agentsim.secrets import has_placeholder

Response = Plan | str | None
Responder = Callable[[Gate, Call, Caller], Response]

_NO_OUTPUT = "the recording has no output for it"


class RerunRefused(StateError):
    """A point inside a tool call could be reached only by running a tool that must not run."""

    def __init__(self, text: str, step: int = 0) -> None:
        super().__init__(text)
        self.step = step


def respond(gate: Gate, call: Call, caller: Caller) -> Plan | str:
    if call.needs_approval:
        responders = FOR_AN_APPROVAL
    elif gate.past is None and gate.replay is None:
        responders = _FOR_A_LIVE_MODEL if call.tool is None else _FOR_A_LIVE_TOOL
    else:
        responders = FOR_A_MODEL if call.tool is None else FOR_A_TOOL
    for responder in responders:
        if (response := responder(gate, call, caller)) is not None:
            if gate.past is not None or gate.replay is not None:
                _reveal_secrets(gate, call, response)
            return response
    raise AssertionError("The last responder always responds.")


def _reveal_secrets(gate: Gate, call: Call, response: Plan | str) -> None:
    """A recording that is only retold reaches nobody, unless a live model is then asked."""
    if isinstance(response, str):
        return
    past, replay, node = gate.past, gate.replay, response.node
    if past is not None and node is not None and node is call.past:
        if past.unlogged.hidden:
            reveal_outcome(past.script, node, past.unlogged.hidden)
    elif replay is not None and replay.options.has_agent:
        if node is not None and replay.options.hidden:
            reveal_outcome(replay.script, node, replay.options.hidden)
    elif replay is not None and response.source == "real" and call.request is not None:
        check_request(call.request, replay.options.hidden)


def _the_past(gate: Gate, call: Call, caller: Caller) -> Response:
    """While a fork catches up, nothing else answers."""
    if (past := gate.past) is None:
        return None
    node = call.past
    is_free = call.target.delegates or (gate.is_sandboxed and _ran(node))
    enters = past.enters(node, is_free)
    if is_free and not call.target.delegates and call.step in past.kept:
        _check_sandbox(gate, call)
    if node is not None and (past.gives(node) or (past.drops(node) and not enters)):
        runs_body = enters or _asks_to_run_again(gate, call, caller, node)
        return Plan("replay", caller.context, node=node, runs_body=runs_body)
    if not enters:
        return "it is beyond the past"
    assert isinstance(node, ToolNode)
    if not call.target.delegates and not (gate.is_sandboxed and gate.settings.allow_real):
        check_rerun(gate, caller, node, call.target.owner)
        call.runs_again = True
    # The call goes on beyond the past. In a replay, its recording still has the output.
    recorded = call.recorded if gate.replay and not gate.replay.options.real_tools else None
    return Plan("real", caller.context, node=recorded, runs_body=True)


def _ran(node: object) -> bool:
    """Whether it is a tool call whose real body ran. An imported one's is taken to have."""
    output = node.output if isinstance(node, ToolNode) else None
    return output is not None and origin(output) in ("real", None)


def _check_sandbox(gate: Gate, call: Call) -> None:
    if not gate.settings.allow_real:
        raise RerunRefused(
            f"To bring the sandbox's new world to that point, {call.tool!r} (step {call.step}) "
            "would have to run on it, but allow_real is off. It was not run.",
            call.step,
        )


def check_rerun(gate: Gate, caller: Caller, node: ToolNode, owner: object) -> None:
    """Only a tool's own body leads to the sub-agent inside it, and the body may have effects."""
    asked, settings = node.request, gate.settings
    if not settings.allow_real:
        why = "allow_real is off"
    elif caller.find(settings.mocks, asked.agent, owner, asked.tool or ""):
        why = "it is mocked"
    elif node.output is not None and origin(node.output) == "mock":
        why = "it was mocked the first time"
    else:
        return
    raise RerunRefused(
        f"That point is inside step {node.step}, and to get there the tool {asked.tool!r} would "
        f"have to run again for real, but {why}. It was not run. Go to step {node.step} instead.",
        node.step,
    )


def _the_recorded_model(gate: Gate, call: Call, caller: Caller) -> Response:
    if (replay := gate.replay) is None:
        return None
    # A call that the recording ends with is asked live. Any other with no reply has none, as then.
    if (node := call.recorded) is not None and (has_ended(node) or replay.more_turns):
        return Plan("replay", caller.context, node=node)
    return "the recording has no reply for it" if replay.options.real_tools else None


def _a_logged_decision(gate: Gate, call: Call, caller: Caller) -> Response:
    node = call.recorded if gate.past is None else call.past
    made = node.approval if isinstance(node, ToolNode) else None
    if made is None or (gate.past is not None and not gate.past.had(made)):
        return None
    if has_placeholder(made.text) and (gate.replay is None or gate.replay.options.has_agent):
        raise missing("The reason for the rejection", made.step)
    return Plan("replay", caller.context, Decision(bool(made.output), made.text or ""))


def _the_experiment(gate: Gate, call: Call, caller: Caller) -> Response:
    if (experiment := gate.settings.experiment) is None or gate.past is not None:
        return None
    if (decision := experiment.decide(call.view())) is None:
        return "it needs an approval, so give approve="
    return Plan("manual", caller.context, decision)


def _a_person(gate: Gate, call: Call, caller: Caller) -> Response:
    return "it needs approve() or reject()"


def _the_real_model(gate: Gate, call: Call, caller: Caller) -> Response:
    if call.offers_new_tools:  # A mock may have been waiting for one that cannot be held.
        try:
            for key, agent in caller.keys(gate.settings.mocks):
                gate.settings.catalog.check(key, agent)
        except MockError as error:
            return str(error).rstrip(".")
    if call.asking is None or call.asking.run is None:
        return "you are the model, so answer it by hand"
    if not gate.settings.allow_real and (gap := gate.settings.catalog.gap()):
        return gap  # The tool has turned up during the run, and asking the model might run it.
    return Plan("real", caller.context, runs_body=True)


def _the_guard(gate: Gate, call: Call, caller: Caller) -> Response:
    if call.verdict is not None:
        return Plan("guard", caller.context)
    node = call.recorded
    if isinstance(node, ToolNode) and _by_the_guard(node.output) and not node.inside:
        return Plan("replay", caller.context, node=node)  # What it answered then, it does again.
    return None


def _a_mock(gate: Gate, call: Call, caller: Caller) -> Response:
    if (found := _find_mock(gate, call, caller)) is None:
        return None
    return _if_invalid(call, caller) or Plan("mock", caller.context, found.mock, found.scope)


def _the_recorded_tool(gate: Gate, call: Call, caller: Caller) -> Response:
    if (replay := gate.replay) is None:
        return None
    options, context = replay.options, caller.context
    node = call.recorded if isinstance(call.recorded, ToolNode) else None
    if node is None and call.target.run is None:
        node = replay.script.answer_to(call.tool, call.arguments)
    if node is None:
        return _NO_OUTPUT if options.real_tools else None
    is_free = gate.is_sandboxed and gate.settings.allow_real and _ran(node)
    enters = (call.target.delegates or is_free) and bool(node.inside)
    if (output := node.output) is None:
        # An agent resumes a call that the recording ends with. Any other has no output, as then.
        if not enters and (replay.more_turns or not options.has_agent):
            return Plan("replay", context, node=node)
        call.runs_again = bool(node.inside) and not enters and not options.real_tools
        return _NO_OUTPUT if options.real_tools and not node.inside else None
    if options.has_agent and node.inside and output.is_error and not _by_the_guard(output):
        return Plan("replay", context, node=node)  # Cut off, as by a timeout: it would go on live.
    if options.real_tools and (origin(output) == "real" or node.inside):
        return None
    runs_body = enters or _asks_to_run_again(gate, call, caller, node)
    return Plan("replay", context, node=node, runs_body=runs_body)


def _the_real_tool(gate: Gate, call: Call, caller: Caller) -> Response:
    if (invalid := _if_invalid(call, caller)) is not None:
        return invalid
    if call.target.run is None:
        return "there is no real tool behind it, so mock it or answer it by hand"
    if not gate.settings.allow_real and not call.target.delegates:
        return "it has no mock and allow_real is off, so mock it or answer it by hand"
    return Plan("real", caller.context, runs_body=True)


def _by_the_guard(output: Event | None) -> bool:
    return output is not None and origin(output) == "guard"


def _asks_to_run_again(gate: Gate, call: Call, caller: Caller, node: object) -> bool:
    """Whether the tool has `rerun`, its body did run the first time, and it may run now."""
    target = call.target
    if gate.is_sandboxed and target.run is not None and not target.delegates:
        return _ran(node) and gate.settings.allow_real and not getattr(node, "inside", None)
    if not (target.rerun and isinstance(node, ToolNode) and node.output):
        return False
    if origin(node.output) != "real":
        return False
    if target.delegates:
        return True
    if _find_mock(gate, call, caller) is not None:
        return False
    if (experiment := gate.settings.experiment) is not None and experiment.refuses_real_tools:
        raise RerunRefused(f"{call.tool!r} (step {call.step}) has to run again in each fork.")
    return gate.settings.allow_real


def _find_mock(gate: Gate, call: Call, caller: Caller) -> Found | None:
    return caller.find(gate.settings.mocks, call.agent, call.target.owner, call.tool or "")


def _if_invalid(call: Call, caller: Caller) -> Plan | None:
    try:
        validate(call)
    except Exception as error:
        return Plan("real", caller.context, value=error)
    return None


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


FOR_A_MODEL: list[Responder] = [_the_past, _the_recorded_model, _the_real_model]
FOR_AN_APPROVAL: list[Responder] = [_a_logged_decision, _the_experiment, _a_person]
FOR_A_TOOL: list[Responder] = [_the_past, _the_guard, _a_mock, _the_recorded_tool, _the_real_tool]
_FROM_A_LOG = (_the_past, _the_recorded_model, _the_recorded_tool)
_FOR_A_LIVE_MODEL = [responder for responder in FOR_A_MODEL if responder not in _FROM_A_LOG]
_FOR_A_LIVE_TOOL = [responder for responder in FOR_A_TOOL if responder not in _FROM_A_LOG]
