"""tau2-bench voice simulations: each tick holds a fragment of what either side is saying."""

from dataclasses import dataclass, field
from typing import Literal

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import openai_chat
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import read_usage
from agentsim.formats.readers.common.drafts import DraftMessage


def add_ticks(ticks: Node, run: RunBuilder) -> None:
    agent, user = _Speaker("assistant", "agent", run), _Speaker("user", "user", run)
    for tick in ticks:
        time = run.time(tick["timestamp"])
        agent.hear(tick, time, user)
        user.hear(tick, time, agent)
    agent.finish()
    user.finish()


@dataclass
class _Speaker:
    """Joins one side's fragments into messages. Both sides may be speaking at once."""

    role: Literal["assistant", "user"]
    side: str
    run: RunBuilder
    message: DraftMessage | None = None
    fragments: list[str] = field(default_factory=list)
    utterances: set[str] = field(default_factory=set)
    is_speaking: bool = False

    def hear(self, tick: Node, time: float | None, other: "_Speaker") -> None:
        chunk = tick[f"{self.side}_chunk"]
        self.is_speaking = bool(chunk["content"])
        if self.is_speaking:
            self._say(chunk, time)
            if not other.is_speaking:
                other.finish()
        requests = tick[f"{self.side}_tool_calls"] or chunk["tool_calls"]
        if calls := openai_chat.parse_calls(requests.holding({"tool_calls": requests.value})):
            self.finish()
            if not other.is_speaking:
                other.finish()
            reply = DraftMessage(self.role, calls=calls, time=time)
            self.run.add(reply, tick)
            self._count(chunk, reply)
        elif self.message is not None:
            self._count(chunk, self.message)
        openai_chat.add_messages(tick[f"{self.side}_tool_results"], self.run)

    def _say(self, chunk: Node, time: float | None) -> None:
        utterances = {each.text() for each in chunk["utterance_ids"]}
        if self.message is None:
            # Added now, so that it keeps its place; `finish` gives it its text.
            self.message = self.run.add(DraftMessage(self.role, time=time), chunk)
        elif utterances and self.utterances and utterances.isdisjoint(self.utterances):
            self.fragments.append(" ")
        self.fragments.append(chunk["content"].text())
        self.utterances = utterances

    def _count(self, chunk: Node, reply: DraftMessage) -> None:
        used = DraftMessage(self.role)
        read_usage(chunk["usage"], used, self.run)
        if used.input_tokens is not None:
            reply.input_tokens = (reply.input_tokens or 0) + used.input_tokens
        if used.output_tokens is not None:
            reply.output_tokens = (reply.output_tokens or 0) + used.output_tokens

    def finish(self) -> None:
        if self.message is not None:
            self.message.texts = ["".join(self.fragments).strip()]
        self.message, self.fragments = None, []
