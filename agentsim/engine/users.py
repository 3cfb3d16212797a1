"""A model that plays the user."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from agentsim.errors import UsageError
from agentsim.log.chat import Chat
from agentsim.log.events import SYSTEM, USER, Event, starts_turn
from agentsim.log.replies import Reply

_BRIEF = (
    "You are the user in a conversation with an assistant. Write only your next message.\n\n"
    "Your goal: {goal}\n\n"
    "Make nothing up that the goal does not give you. "
    "When it is reached, or cannot be, write {stop} and nothing else."
)
_OPENING = "(The assistant waits for your first message.)"
_SILENCE = "(The assistant says nothing.)"


@dataclass(frozen=True)
class SimulatedUser:
    """`model` writes the user's messages, until it writes `stop` or has had `max_turns`.

    It is told `goal`, and sees only what the agent says to the user. Words that it writes beside
    `stop` are its last message, which the agent still answers.
    """

    model: Callable[[Chat], Any]
    goal: str
    _: KW_ONLY
    max_turns: int = 20
    stop: str = "###STOP###"

    def __post_init__(self) -> None:
        if not callable(self.model):
            raise UsageError(f"A model is a callable from chat to a reply, not {self.model!r:.80}.")
        if not all(isinstance(text, str) and text.strip() for text in (self.goal, self.stop)):
            raise UsageError("A simulated user's goal and stop are text, and not empty.")
        if type(self.max_turns) is not int or self.max_turns < 1:
            raise UsageError(f"max_turns must be 1 or more, not {self.max_turns!r:.40}.")


def seen_by(user: SimulatedUser, events: Sequence[Event]) -> list[dict[str, Any]]:
    """Return the conversation with the roles swapped."""
    own: list[str] = []
    heard: list[list[str]] = [[]]
    for event in events:
        if starts_turn(event):
            own.append(event.text or "")
            heard.append([])
        elif event.kind == "message" and event.agent != SYSTEM and not event.depth and event.text:
            heard[-1].append(event.text)
    messages = [{"role": "system", "content": _BRIEF.format(goal=user.goal, stop=user.stop)}]
    for turn, texts in enumerate(heard):
        said = "\n\n".join(texts) or (_SILENCE if turn else _OPENING)
        messages.append({"role": "user", "content": said})
        messages += [{"role": "assistant", "content": text} for text in own[turn : turn + 1]]
    return messages


def as_message(user: SimulatedUser, reply: Reply) -> Reply:
    if reply.calls or not reply.text:
        raise UsageError(f"The {USER}'s reply must be text, with no tool call.")
    if user.stop not in reply.text:
        return reply
    if re.search(r"\w", last_words := reply.text.replace(user.stop, "").strip()):
        return dataclasses.replace(reply, text=last_words, data={"stop": True, "heard": True})
    return dataclasses.replace(reply, data={"stop": True})


def says_goodbye(message: Event | None) -> bool:
    return message is not None and bool((message.data or {}).get("stop"))


def is_only_goodbye(message: Event | None) -> bool:
    """Return whether the message ends the conversation and has nothing for the agent to hear."""
    return message is not None and says_goodbye(message) and "heard" not in (message.data or {})
