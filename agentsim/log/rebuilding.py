"""What each model call was sent, as near as the events alone can tell."""

from collections.abc import Iterator, Sequence
from typing import Any

from agentsim.log.chat import History, ToolSpec, ToolSpecs
from agentsim.log.events import SYSTEM, USER, Event
from agentsim.log.messages import Output
from agentsim.log.requests import Request
from agentsim.log.tree import Item, ModelNode, ToolNode, Tree
from agentsim.log.values import as_text


def rebuilt_requests(tree: Tree, instructions: str = "") -> dict[int, Request]:
    """By step, in order. `instructions` are the main agent's."""
    tools = tools_seen(tree)
    top = [item for turn in tree.turns for item in (turn.message, *turn.items)]
    found = list(_requests(top, History(), instructions, tools))
    for call in tree.tools.values():
        if call.inside:
            found += _requests(call.inside, history_inside(call, call.request.arguments), "", tools)
    return {request.step: request for request in sorted(found, key=lambda request: request.step)}


def _requests(
    items: Sequence[Item | None], history: History, instructions: str, tools: dict[str, ToolSpecs]
) -> Iterator[Request]:
    position = 0
    for item in items:
        if isinstance(item, Event):
            add_note(history, item)
        elif isinstance(item, ModelNode):
            first = item.first
            yield Request(
                item.step,
                first.turn,
                first.agent,
                first.parent,
                history.messages(instructions),
                tools.get(first.agent, ()),
                first.model,
                {},
                position,
                exact=False,
                row=item.ended,
            )
            position += 1
            history.add_reply(item.reply)
            for output in filter(None, (call.output for call in item.calls)):
                tool, told = output.tool or "", output.output_text or output.output
                history.add_output(
                    Output(output.call_id, tool, told, output.is_error, output.output)
                )


def tools_seen(tree: Tree) -> dict[str, ToolSpecs]:
    """By agent. Events have no schemas: a tool's arguments are the ones it was called with."""
    seen: dict[str, dict[str, dict[str, Any]]] = {}
    for node in tree.tools.values():
        request = node.request
        names = seen.setdefault(request.agent, {}).setdefault(request.tool or "", {})
        if isinstance(request.arguments, dict):
            names.update({name: {} for name in request.arguments})
    return {
        agent: ToolSpecs(
            ToolSpec(tool, "", {"type": "object", "properties": names})
            for tool, names in tools.items()
        )
        for agent, tools in seen.items()
    }


def history_inside(call: ToolNode, given: Any) -> History:
    """A sub-agent's first message is taken to be the call's arguments, if the log has none."""
    history, first = History(), call.inside[0]
    if not (isinstance(first, Event) and first.kind == "message"):
        history.add_user(as_text(given.get("request", given) if isinstance(given, dict) else {}))
    return history


def add_note(history: History, event: Event) -> None:
    if event.kind == "message":
        history.add_user(event.text or "", SYSTEM if event.agent == SYSTEM else USER)
