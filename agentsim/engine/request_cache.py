"""Keeping what a model is called with, at a cost that does not grow with the conversation."""

from operator import attrgetter
from typing import Any

from agentsim.log.chat import Chat, ToolSpec
from agentsim.log.secret_fields import without_secrets
from agentsim.log.values import capture
from agentsim.secrets import learn_fields

_name_of = attrgetter("name")


class RequestCache:
    """Copies of the tools and settings that a run's agents have sent. Equal requests share them."""

    def __init__(self) -> None:
        self._tools: dict[tuple[str, ...], tuple[ToolSpec, ...]] = {}
        self._settings: dict[str, dict[str, Any]] = {}

    def tools(self, agent: str, chat: Chat) -> tuple[tuple[ToolSpec, ...], bool]:
        """Return the chat's tools, and whether the agent offers them for the first time."""
        key = (agent, *map(_name_of, chat.tools))
        if (known := self._tools.get(key, ())) == tuple(chat.tools):
            return known, False
        tools = tuple(ToolSpec(t.name, t.description, capture(t.parameters)) for t in chat.tools)
        learn_fields([tool.parameters for tool in tools])  # A default may be a key.
        if tools != self._tools.get(key):
            self._tools[key] = tools
        return self._tools[key], True

    def settings(self, agent: str, chat: Chat) -> dict[str, Any]:
        last = self._settings.setdefault(agent, {})
        if chat.settings != last and (new := without_secrets(capture(chat.settings))) != last:
            self._settings[agent] = new
        return self._settings[agent]
