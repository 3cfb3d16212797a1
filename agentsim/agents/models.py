"""Models that need no server."""

from collections.abc import Iterable
from typing import Any, NoReturn

from agentsim.engine.targets import ByHand
from agentsim.errors import StateError, UsageError
from agentsim.log.chat import Chat
from agentsim.log.replies import Reply, ToolCall, as_reply


class ServedModel:
    """A model that a server knows by its name. `options` are further fields of each request."""

    name: str
    options: dict[str, Any]


def described(model: object) -> tuple[str | None, dict[str, Any] | None]:
    """Return a model's name and settings, if it has any."""
    return (model.name, model.options) if isinstance(model, ServedModel) else (None, None)


class ScriptedModel:
    """A model that plays a list of replies. It keeps no state, so runs and forks can share it."""

    def __init__(self, replies: Iterable[Any]) -> None:
        if isinstance(replies, str | ToolCall | Reply) or not isinstance(replies, Iterable):
            raise UsageError("ScriptedModel takes a list of replies.")
        self.replies = tuple(replies)
        for reply in self.replies:
            as_reply(reply)

    def __call__(self, chat: Chat) -> Any:
        if chat.position >= len(self.replies):
            raise StateError(
                f"The script has run out: it has {len(self.replies)} replies, and another is "
                "needed. Add one, or give it with answer()."
            )
        return self.replies[chat.position]

    def __repr__(self) -> str:
        return f"<ScriptedModel: {len(self.replies)} replies>"


class HumanModel(ByHand):
    """You are the model: each model call stays pending until it is answered by hand."""

    def __call__(self, chat: Chat) -> NoReturn:
        raise StateError("A HumanModel is answered by hand, with answer() or in the panel.")

    def __repr__(self) -> str:
        return "HumanModel()"
