"""Taking in what an agent asks for: each call gets its step, and its match in any playback."""

import itertools

from agentsim.engine import writer
from agentsim.engine.call import Actor, FunctionCall, ModelCall
from agentsim.engine.gate import Gate
from agentsim.engine.playback.index import Node, Place
from agentsim.engine.playback.match import describe_node, describe_request, describe_rivals
from agentsim.engine.targets import ModelTarget, NoOutput, Role, TurnAborted
from agentsim.errors import DivergenceError
from agentsim.log.chat import Chat
from agentsim.log.events import ConversationKey
from agentsim.log.likeness import describe_nearest
from agentsim.log.messages import Messages
from agentsim.log.names import with_role
from agentsim.log.replies import ToolCall
from agentsim.log.requests import Request
from agentsim.log.tree import ModelNode, ToolNode, describe_call, describe_reply
from agentsim.log.values import canonical, parse_arguments
from agentsim.mocks.catalog import ToolEntry

_BY_ORDER = (
    "The recording holds no requests, so the runs of {!r} that share a tool call were matched by "
    "their order alone. If they ran side by side, one may have been given another's reply."
)


def model_call(
    gate: Gate,
    actor: Actor,
    agent: str,
    conversation: ConversationKey,
    chat: Chat,
    messages: Messages,
    target: ModelTarget,
) -> ModelCall:
    """Log a request, and return its call. `messages` is a copy of the chat's that never changes."""
    if actor.announced and target.logged is None:
        gate.pass_over(c for c in actor.announced.values() if c.conversation == conversation)
    if actor.aborted:
        raise TurnAborted
    actor.unanswered_failures.clear()
    tools, are_new = gate.request_cache.tools(agent, chat)
    if are_new:
        gate.settings.catalog.add(ToolEntry(agent, tool.name, tool.description) for tool in tools)
    request = Request(
        step=0,
        turn=gate.book.turn,
        agent=agent,
        parent=actor.parent.step if actor.parent else None,
        messages=messages,
        tools=tools,
        model=chat.model,
        settings=gate.request_cache.settings(agent, chat),
        position=chat.position,
        exact=chat.exact,
        conversation=conversation,
    )
    node = _logged_model_call(gate, actor.place, request, target.logged)
    if target.role is not None:
        request.agent = agent = target.role.name or _name_role(gate, target.role, agent, node)
    request.step = writer.number(gate, node)
    gate.book.write([request], node and gate.playback.index.asked_at(node))
    call = ModelCall(
        actor=actor,
        agent=agent,
        conversation=conversation,
        step=request.step,
        logged=node,
        request=request,
        chat=chat,
        target=target,
        offers_new_tools=are_new,
        new_outputs=actor.new_outputs,
        after_repeat=gate.late_repeat,
    )
    actor.new_outputs, gate.late_repeat = [], None
    return call


def _name_role(gate: Gate, role: Role, program: str, logged: ModelNode | None) -> str:
    """Give a new role the name that it has in the log, or else the first that is free."""
    if logged is not None and logged.first.agent not in role.names:
        role.name = logged.first.agent
    else:
        # A role that is still to come up again must find its own name free.
        nodes = gate.playback.index.models.values() if gate.playback.is_matching else ()
        taken = role.names | {node.first.agent for node in nodes if role.names}
        numbered = (with_role(program, number) for number in itertools.count(1))
        role.name = next(name for name in numbered if name not in taken)
    role.names.add(role.name)
    return role.name


def _logged_model_call(
    gate: Gate, place: Place | None, request: Request, known: ModelNode | None
) -> ModelNode | None:
    playback = gate.playback
    if place is None or not playback.is_matching:
        return None
    if known is not None:
        return playback.matcher.take(place, known)
    match = playback.matcher.take_model(place, request)
    if match.by_order:
        gate.warnings[f"order of {request.agent}"] = _BY_ORDER.format(request.agent)
    if match.node is not None:
        return match.node
    index, expected = playback.index, playback.matcher.next_model(place)
    got = f"a request {describe_request(request)}"
    if any(map(playback.is_past, match.rivals)):
        nearest = describe_nearest(request, (index.requests[n.step] for n in match.rivals))
        gate.fail(
            DivergenceError(
                f"A model call by {request.agent!r} is none of those that were logged, and there "
                "is no telling which reply is its own. Nothing was called for real.\n"
                f"- expected: {describe_rivals(index, match.rivals)}\n+ got: {got}\n{nearest}"
            )
        )
        return None
    playback.has_strayed |= expected is not None and not (match.rivals or match.may_be_new)
    if playback.replay is None or not playback.has_all_of(place):
        return None
    if match.rivals:
        _leave(gate, "the model's request", describe_rivals(index, match.rivals), got)
    elif expected is None and playback.more_turns and not index.ends_in_words(place):
        raise NoOutput  # The recording stops here before a final reply, as after a model's failure.
    elif expected is not None or playback.more_turns:
        leave_recording(gate, place, f"a model call by {request.agent}")
    return None


def leave_recording(gate: Gate, place: Place, got: str, *, at_a_call: bool = True) -> None:
    expected = "the end of the turn"
    if (left := gate.playback.matcher.next_model(place)) is not None:
        expected = f"a model call by {left.first.agent} ({describe_reply(left.reply)})"
    _leave(gate, "what the agent does", expected, got, at_a_call)


def _leave_at_a_tool(gate: Gate, place: Place, got: str) -> None:
    """Only a call that comes after all of the recording is no divergence."""
    playback = gate.playback
    left: list[Node] = [*playback.matcher.tools_left(place)]
    left += filter(None, [playback.matcher.next_model(place)])
    if left or playback.more_turns:
        expected = min(left, key=lambda node: node.step, default=None)
        described = describe_node(expected) if expected else "the end of the turn"
        _leave(gate, "what the agent does", described, got)


def _leave(gate: Gate, what: str, expected: str, got: str, at_a_call: bool = True) -> None:
    """Stop the run, because the agent has done something else. Nothing may go live unnoticed."""
    step = gate.book.last_step + at_a_call
    divergence = gate.playback.leave(step, "request" if at_a_call else "reply", what, expected, got)
    if gate.playback.cut is None:
        gate.fail(DivergenceError(f"{divergence} Step again to carry on live."))


def tool_call(
    gate: Gate, actor: Actor, agent: str, path: str | None, asked: ToolCall
) -> FunctionCall:
    """Return the announced call that `asked` is, or else log it as one that no model asked for.

    In a program, `path` is that of the thread or task which makes the call.
    """
    if (call := _announced_as(actor, asked)) is not None:
        del actor.announced[call.step]
        call.made_at = path or ""
        return call
    arguments, node = parse_arguments(asked.arguments), None
    path = actor.path if path is None else path
    actor.unanswered_failures.clear()
    if actor.place is not None and gate.playback.is_matching:
        node = gate.playback.matcher.take_tool(actor.place, asked.name, arguments, path)
        if node is None and gate.playback.following:
            _leave_at_a_tool(gate, actor.place, describe_call(asked.name, arguments))
    step = writer.number(gate, node)
    call = FunctionCall(
        actor=actor,
        agent=agent,
        conversation=ConversationKey(path),
        step=step,
        logged=node,
        made_at=path if actor.is_program else "",
        tool=asked.name,
        arguments=arguments,
        call_id=asked.id or f"call_{step}",
        repeat_scope=actor.repeat_scopes.get(path, path),
    )
    call.as_asked = ToolCall(call.tool, arguments, call.call_id)
    writer.log_unasked_call(gate, call)
    return call


def _announced_as(actor: Actor, asked: ToolCall) -> FunctionCall | None:
    for call in actor.announced.values():
        if call.as_asked is asked:
            return call
    named = [call for call in actor.announced.values() if call.tool == asked.name]
    if same_id := [call for call in named if call.call_id == asked.id]:
        return same_id[0]
    # The framework has put ids of its own on the calls.
    arguments = canonical(parse_arguments(asked.arguments))
    same_arguments = (call for call in named if canonical(call.arguments) == arguments)
    return next(same_arguments, named[0] if named else None)


def closest_announced(
    actor: Actor, tools: set[str], arguments: dict[str, object], path: str
) -> FunctionCall | None:
    """Return the announced call that a program is making, though it passes no id."""

    def likeness(call: FunctionCall) -> tuple[int, bool, bool, int]:
        # A program may add arguments of its own, or convert those of the model.
        asked = call.arguments if isinstance(call.arguments, dict) else {}
        same = [canonical(arguments[n]) == canonical(asked[n]) for n in asked.keys() & arguments]
        output = call.logged.output if isinstance(call.logged, ToolNode) else None
        made_it_before = output is not None and (output.conversation or ("",))[0] == path
        asker = call.conversation.path
        started_here = f"{path}/".startswith(f"{asker}/")
        return 2 * sum(same) - len(asked), made_it_before, started_here, -call.step

    named = (call for call in actor.announced.copy().values() if call.tool in tools)
    return max(named, key=likeness, default=None)
