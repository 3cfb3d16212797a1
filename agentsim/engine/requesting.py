"""Keeping what a model is called with, at a cost that does not grow with the conversation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agentsim.engine.functions import invoke
from agentsim.engine.gate import Gate
from agentsim.engine.state import Call
from agentsim.errors import UsageError
from agentsim.log.chat import Chat, ToolSpec
from agentsim.log.copier import Copier
from agentsim.log.messages import Messages
from agentsim.log.requests import without_secrets
from agentsim.log.values import canonical, capture
from agentsim.secrets import learn_fields


class ByHand:
    """A model that a person plays."""


class Keeper:
    """The latest request of one agent in one lane. The next shares what has not changed."""

    def __init__(self) -> None:
        self.copier = Copier()
        self.tools: tuple[ToolSpec, ...] = ()
        self.settings: dict[str, Any] = {}
        self._given_tools: Sequence[ToolSpec] = ()

    def take(self, chat: Chat) -> tuple[Messages, bool]:
        """Returns its messages, and whether it has other tools than the last."""
        messages, tools, settings = chat.messages, chat.tools, chat.settings
        if (
            settings != self.settings
            and (kept := without_secrets(capture(settings))) != self.settings
        ):
            self.settings = kept
        if type(messages) is not Messages:
            messages = self.copier.update_from_dicts(messages)
        if tools is self._given_tools and isinstance(tools, tuple):
            return messages, False
        self._given_tools = tools
        if are_new := tuple(tools) != self.tools:
            self.tools = tuple(
                ToolSpec(t.name, t.description, capture(t.parameters)) for t in tools
            )
            learn_fields([t.parameters for t in self.tools])  # A default may be a key.
        return messages, are_new


@dataclass(slots=True)
class Attending:
    """What a model's `chat.stream` and `chat.random` lead to, on any thread."""

    gate: Gate
    call: Call

    def stream(self, text: str) -> None:
        self.call.streamed += text
        self.gate.settings.listeners()

    def seed(self) -> str:
        """From what the call is and where, so that the order of parallel calls does not count."""
        gate, call = self.gate, self.call
        request, outer = call.request, call.parent
        assert request is not None
        opening = request.messages[1:2] if request.messages.instructions else request.messages[:1]
        place: list[Any] = [gate.seed, request.turn, call.agent, call.lane, request.messages.size]
        while outer is not None:
            place += [outer.agent, outer.tool, outer.arguments, outer.asked_as]
            outer = outer.parent
        key = canonical([*place, *opening])
        gate.draws[key] += 1
        return f"{key} {gate.draws[key]}"


def apply_changes(gate: Gate, call: Call) -> None:
    """Make a call that has its step what a fork has asked it to be."""
    request, asking = call.request, call.asking
    assert request is not None
    assert asking is not None
    if (changed := gate.changes.apply(request, asking.own_text)) is None:
        return
    call.changed, model = changed, changed.model
    is_ours = model is not None and not asking.takes(model)
    if is_ours and not callable(model):
        raise UsageError(
            f"{call.agent!r} cannot use {model!r:.80} as its model. Give one of agentsim's, such "
            "as a function of the chat, or one of its own framework's."
        )
    if is_ours:
        request.position = request.position or sum(
            message.get("role") == "assistant" for message in request.messages
        )
        request.settings = without_secrets(capture(getattr(model, "options", {})))
    call.chat = request.chat()
    if (model := model if is_ours else asking.model) is not None:
        run = None if isinstance(model, ByHand) else partial(invoke, model, call.chat)
        call.asking = replace(asking, run=run, run_failing=None)
