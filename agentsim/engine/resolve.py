"""Who answers a call when it is released. A person's `answer` comes before all of these.

Each responder returns a plan, or the reason why the call has to stay pending, or None to leave the
call to the next. Their order is at the end of the module. None of them changes the run.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from agentsim.engine.call import Call, FunctionCall, ModelCall, Plan, label
from agentsim.engine.gate import Gate
from agentsim.engine.logged_results import logged_value
from agentsim.engine.picking import pick
from agentsim.engine.playback import secrets
from agentsim.engine.playback.index import has_ended
from agentsim.engine.targets import ByHand, Decision
from agentsim.errors import MockError, Refusal, ToolError
from agentsim.log.events import Event, origin, was_real
from agentsim.log.tree import ToolNode
from agentsim.log.values import capture, shorten
from agentsim.mocks.scopes import Caller, Found
from agentsim.mocks.stand_ins import NO_MOCK, LoggedCall, PlayedBy


class Hold(NamedTuple):
    """Why a call stays pending."""

    needs: Literal[
        "catch_up", "recording", "logs", "approval", "person", "allow_real", "valid_mocks"
    ]
    why: str

    def explain(self, call: Call) -> str:
        return f"{label(call)} stays pending: {self.why}."


Response = Plan | Hold | None

_NO_OUTPUT = Hold("recording", "the recording has no output for it")
_BEYOND_THE_PAST = Hold("catch_up", "it is beyond the past")


class RerunRefused(Refusal):
    """A point inside a tool call could be reached only by running a tool that must not run."""

    def __init__(self, text: str, step: int = 0) -> None:
        super().__init__(text)
        self.step = step


def resolve(gate: Gate, call: Call, caller: Caller) -> Plan | Hold:
    """Return who would answer `call` if `caller` released it now. May raise a `Refusal`."""
    kind = "approval" if isinstance(call, FunctionCall) and call.needs_approval else call.kind
    for responder in RESPONDERS[kind]:
        if (response := responder(gate, call, caller)) is not None:
            if isinstance(response, Plan):
                response.caller = caller
                if response.node or gate.playback.replay:
                    _prepare_logged_answer(gate, call, response)
            return response
    raise AssertionError("The last responder always responds.")


def _prepare_logged_answer(gate: Gate, call: Call, plan: Plan) -> None:
    """Make a logged outcome fit to hand to an agent: with its secrets and its types back."""
    index, node = gate.playback.index, plan.node
    if gate.playback.is_retold:  # It reaches nobody, unless a live model is then asked.
        if isinstance(call, ModelCall) and plan.source == "real":
            secrets.check_request(call.request, index)
    elif node is not None:
        secrets.reveal_outcome(index, node)
    if isinstance(call, FunctionCall) and isinstance(node, ToolNode) and node.output is not None:
        plan.value = _logged_result(gate, call, node.output)


def _logged_result(gate: Gate, call: FunctionCall, output: Event) -> Any:
    kept, replay = gate.book.objects.results.get(call.step), gate.playback.replay
    if kept is None and replay is not None and gate.playback.recorded(call.logged):
        kept = replay.results.get(output.step)
    is_untyped = output.step in gate.playback.index.marked("untyped")
    return logged_value(gate, call, output, kept, is_untyped)


# A model call


def _the_past_reply(gate: Gate, call: ModelCall, caller: Caller) -> Response:
    """While a fork catches up, nothing else answers."""
    if gate.playback.cut is None:
        return None
    is_past = gate.playback.is_past(call.logged)
    return Plan("replay", caller.context, node=call.logged) if is_past else _BEYOND_THE_PAST


def _the_recorded_reply(gate: Gate, call: ModelCall, caller: Caller) -> Response:
    if (playback := gate.playback).replay is None:
        return None
    # A call that the recording ends with is asked live. Any other with no reply has none, as then.
    if (node := playback.recorded(call.logged)) and (has_ended(node) or playback.more_turns):
        return Plan("replay", caller.context, node=node)
    return Hold("recording", "the recording has no reply for it") if playback.real_tools else None


def _the_real_model(gate: Gate, call: ModelCall, caller: Caller) -> Response:
    settings = gate.settings
    if call.offers_new_tools:  # A mock may have been waiting for one that cannot be held.
        try:
            for key, agent in caller.keys(settings.mocks):
                settings.catalog.check(key, agent)
        except MockError as error:
            return Hold("valid_mocks", str(error).rstrip("."))
    if call.target.run is None:
        return Hold("person", "you are the model, so answer it by hand")
    if not settings.allow_real and (gap := settings.catalog.gap()):
        return Hold("allow_real", gap)  # To ask the model might run a tool that has turned up.
    return Plan("real", caller.context, runs_body=True)


# An approval


def _the_logged_decision(gate: Gate, call: FunctionCall, caller: Caller) -> Response:
    playback, cut = gate.playback, gate.playback.cut
    node = playback.recorded(call.logged) if cut is None else call.logged
    made = node.approval if isinstance(node, ToolNode) else None
    if made is None or (cut is not None and not cut.had(made)):
        return None if cut is None else _BEYOND_THE_PAST
    if not playback.is_retold:
        secrets.check_reason(made)
    return Plan("replay", caller.context, Decision(bool(made.output), made.text or ""))


def _a_decider(gate: Gate, call: FunctionCall, caller: Caller) -> Response:
    if (experiment := gate.settings.experiment) is None:
        return Hold("approval", "it needs approve() or reject()")
    if (decision := experiment.decide(call.view())) is None:
        return Hold("approval", "it needs an approval, so give approve=")
    return Plan("manual", caller.context, decision)


# A tool call


def _the_past_output(gate: Gate, call: FunctionCall, caller: Caller) -> Response:
    """While a fork catches up, nothing else answers."""
    playback, node, target = gate.playback, call.logged, call.target
    if (cut := playback.cut) is None:
        return None
    if not isinstance(node, ToolNode):
        return _BEYOND_THE_PAST
    rebuilds_world = gate.is_sandboxed and _ran(node) and not target.delegates
    if rebuilds_world and node.step in cut.kept and not gate.settings.allow_real:
        raise RerunRefused(
            f"To bring the sandbox's new world to that point, {call.tool!r} (step {call.step}) "
            "would have to run on it, but allow_real is off. It was not run.",
            call.step,
        )
    enters = cut.enters(node, target.delegates or rebuilds_world or _rebuilds_a_script(gate, node))
    if node.step in cut.kept or (cut.drops(node) and not enters):
        runs_body = enters or _runs_for_its_effects(gate, call, caller, node)
        return Plan("replay", caller.context, node=node, runs_body=runs_body)
    if not enters:
        return _BEYOND_THE_PAST
    runs_again = not target.delegates and not (gate.is_sandboxed and gate.settings.allow_real)
    if runs_again:
        check_rerun(gate, caller, node, target.owner)
        runs_again = not gate.has_own_process  # In a new process nothing changes twice.
    # The call goes on beyond the past. In a replay, the recording still has its output.
    recorded = None if playback.runs_for_real(call.tool) else playback.recorded(node)
    return Plan("real", caller.context, node=recorded, runs_body=True, runs_again=runs_again)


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


def _the_guard(gate: Gate, call: FunctionCall, caller: Caller) -> Response:
    if call.blocked_by is not None:
        return Plan("guard", caller.context)
    node = call.logged and gate.playback.recorded(call.logged)
    if isinstance(node, ToolNode) and _by_the_guard(node.output) and not node.inside:
        return Plan("replay", caller.context, node=node)  # What it answered then, it does again.
    return None


def _a_mock(gate: Gate, call: FunctionCall, caller: Caller) -> Response:
    if (found := _find_mock(gate, call, caller)) is None:
        return None
    if (invalid := _if_invalid(call, caller)) is not None:
        return invalid
    mock = pick(gate, call, found.mock).mock
    if mock is NO_MOCK:
        return Hold("logs", "the logs do not have this call, so answer it by hand or give missing=")
    if isinstance(mock, PlayedBy) and isinstance(mock.model, ByHand):
        return Hold("person", "you play the tool, so answer it by hand")
    if isinstance(mock, LoggedCall):  # This refuses a result that cannot be given again.
        logged_value(gate, call, secrets.revealed_output(mock.output, mock.run), mock.kept)
    return Plan("mock", caller.context, found.mock, found.scope, found.name)


def _the_recorded_output(gate: Gate, call: FunctionCall, caller: Caller) -> Response:
    playback, context = gate.playback, caller.context
    if (replay := playback.replay) is None:
        return None
    node = playback.recorded(call.logged)
    if node is None and call.target.run is None:
        node = replay.recording.answer_to(call.tool, call.arguments)
    if not isinstance(node, ToolNode):
        return _NO_OUTPUT if replay.real_tools else None
    is_free = gate.is_sandboxed and gate.settings.allow_real and _ran(node)
    is_free |= _rebuilds_a_script(gate, node)
    enters = (call.target.delegates or is_free) and bool(node.inside)
    runs_for_real = playback.runs_for_real(call.tool) or (replay.real_tools and enters)
    if (output := node.output) is None:
        # An agent resumes a call that the recording ends with. Any other has no output, as then.
        if not enters and (playback.more_turns or not replay.has_agent):
            return Plan("replay", context, node=node)
        if replay.real_tools:
            return None if node.inside and runs_for_real else _NO_OUTPUT
        if isinstance(real := _the_real_tool(gate, call, caller), Plan) and real.runs_body:
            real.runs_again = bool(node.inside) and not enters
        return real
    if replay.has_agent and node.inside and output.is_error and not _by_the_guard(output):
        return Plan("replay", context, node=node)  # Cut off, as by a timeout: it would go on live.
    if runs_for_real and (was_real(output) or node.inside):
        return None
    runs_body = enters or _runs_for_its_effects(gate, call, caller, node)
    return Plan("replay", context, node=node, runs_body=runs_body)


def _the_real_tool(gate: Gate, call: FunctionCall, caller: Caller) -> Response:
    if (invalid := _if_invalid(call, caller)) is not None:
        return invalid
    advice = "so mock it or answer it by hand"
    if call.target.run is None:
        return Hold("person", f"there is no real tool behind it, {advice}")
    if not gate.settings.allow_real and not call.target.delegates:
        return Hold("allow_real", f"it has no mock and allow_real is off, {advice}")
    return Plan("real", caller.context, runs_body=True)


def _ran(node: ToolNode) -> bool:
    """Return whether the call's real body ran. An imported call's is taken to have."""
    return node.output is not None and origin(node.output) in ("real", None)


def _rebuilds_a_script(gate: Gate, node: ToolNode) -> bool:
    """Return whether a logged call runs again, as it kept to its process, its folder and HTTP."""
    is_known = node.output is not None and not node.output.imported
    if not (gate.has_own_process and is_known and _ran(node)):
        return False
    return not gate.playback.index.has_reached_outside(node)


def _by_the_guard(output: Event | None) -> bool:
    return output is not None and origin(output) == "guard"


def _runs_for_its_effects(gate: Gate, call: FunctionCall, caller: Caller, node: ToolNode) -> bool:
    """Return whether a logged call's body runs again: in a sandbox or a script, or by `rerun`."""
    target = call.target
    if gate.is_sandboxed and target.run is not None and not target.delegates:
        return _ran(node) and gate.settings.allow_real and not node.inside
    if gate.has_own_process:
        return _rebuilds_a_script(gate, node) and not node.inside
    if target.changes_the_program and _ran(node):
        if not gate.settings.allow_real:
            raise RerunRefused(
                f"To bring the program to that point, {call.tool!r} (step {call.step}) would have "
                "to run again, but allow_real is off. It was not run.",
                call.step,
            )
        return True
    if not (target.rerun and node.output and origin(node.output) == "real"):
        return False
    if target.delegates:
        return True
    if _find_mock(gate, call, caller) is not None:
        return False
    if (experiment := gate.settings.experiment) is not None and experiment.refuses_real_tools:
        raise RerunRefused(f"{call.tool!r} (step {call.step}) has to run again in each fork.")
    return gate.settings.allow_real


def _find_mock(gate: Gate, call: FunctionCall, caller: Caller) -> Found | None:
    # A handoff or a sub-agent is part of the agent, so only a mock of its own name replaces it.
    mocks, target = gate.settings.mocks, call.target
    return caller.find(mocks, call.agent, target.owner, call.tool, by_name=target.delegates)


def _if_invalid(call: FunctionCall, caller: Caller) -> Plan | None:
    try:
        validate(call)
    except Exception as error:
        return Plan("real", caller.context, value=error)
    return None


def validate(call: FunctionCall) -> dict[str, Any]:
    """Return the arguments that the tool or its mock gets, which are never the log's own copy."""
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


RESPONDERS: dict[str, list[Callable[[Gate, Any, Caller], Response]]] = {
    "model": [_the_past_reply, _the_recorded_reply, _the_real_model],
    "approval": [_the_logged_decision, _a_decider],
    "tool": [_the_past_output, _the_guard, _a_mock, _the_recorded_output, _the_real_tool],
}
