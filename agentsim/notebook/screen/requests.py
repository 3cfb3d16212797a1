"""What a model was sent, and what had changed since its last call."""

import dataclasses
from collections.abc import Mapping

from agentsim.log.likeness import unlike_texts
from agentsim.log.messages import Messages, Stretch, count_alike
from agentsim.log.requests import Request
from agentsim.log.values import capture
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import SizeBudget, clip, preview
from agentsim.views.summary import counted


def earlier_requests(requests: Mapping[int, Request]) -> dict[int, Request | None]:
    """Return, for each step, the request before it in the same conversation."""
    latest: dict[object, Request] = {}
    earlier = {}
    for step, request in sorted(requests.items()):
        asker = request.parent, request.agent, request.conversation
        earlier[step], latest[asker] = latest.get(asker), request
    return earlier


def tools_of(request: Request) -> Data:
    return {
        t.name: {"description": t.description, "parameters": t.parameters} for t in request.tools
    }


def settings_of(request: Request) -> Data:
    return ({"model": request.model} if request.model else {}) | request.settings


def message_line(message: Data, budget: SizeBudget) -> list[object]:
    fields = {key: value for key, value in capture(message).items() if value is not None}
    role = clip(str(fields.pop("role", "")), 40)
    shown = fields["content"] if fields.keys() == {"content"} else fields
    return [role, _gist(fields), budget.node(shown, depth=1)]


def _gist(message: Data) -> str:
    match message:
        case {"tool_calls": [{"function": {"name": str(name)}}, *others]}:
            return f"calls {clip(name, 80)}" + (f" and {len(others)} more" if others else "")
    return preview(message.get("content", message), 160)


def about_request(request: Request, before: Request | None, characters: int) -> Data:
    """Describe a request apart from its messages, of which the last `fresh` are new."""
    budget, alike = SizeBudget(characters), alike_messages(request, before)
    return {
        "tools": budget.node(tools_of(request)),
        "settings": budget.node(settings) if (settings := settings_of(request)) else None,
        "exact": request.exact,
        "cut": budget.exceeded,
        "since": before and before.step,
        "fresh": request.messages.size - alike if before else 0,
        "changes": _changes(request, before, alike) if before else [],
    }


def alike_messages(request: Request, before: Request | None) -> int:
    """Return how many messages after the instructions both requests start with."""
    if before is None:
        return 0
    ours, theirs = request.messages, before.messages
    shared = ours.shared_with(theirs)
    return shared + count_alike(ours.entries(shared), theirs.entries(shared))


def _changes(request: Request, before: Request, alike: int) -> list[Data]:
    changes: list[Data] = []
    if lost := before.messages.size - alike:
        changes.append({"text": f"{counted(lost, 'message')} dropped or rewritten"})
    if added := request.messages.size - alike:
        changes.append({"text": f"{counted(added, 'message')} added"})
    new, old = (
        dataclasses.replace(r, messages=Messages(r.messages.instructions, Stretch()))
        for r in (request, before)
    )
    for part, (was, now) in unlike_texts(new, old).items():
        changes.append(
            {"text": f"the {part} changed", "was": clip(was, 400), "now": clip(now, 400)}
        )
    return changes
