"""What a replay has logged for one invocation. A recording with no agent is retold from it."""

from agentsim.engine import arrivals, writer
from agentsim.engine.call import Actor
from agentsim.engine.playback.index import items_of
from agentsim.engine.targets import ModelTarget
from agentsim.log.events import Event
from agentsim.log.replies import ToolCall
from agentsim.log.tree import Item, ModelNode, ToolNode
from agentsim.runtime.waiting import AsyncGate


class RecordedPlace:
    def __init__(self, gate: AsyncGate, actor: Actor) -> None:
        self._gate, self._actor, self.index = gate, actor, gate.playback.index

    @property
    def items(self) -> list[Item]:
        """In the order to retell them: what is no call has the step of the next, and goes first."""
        items = items_of(self._actor.place) if self._actor.place else []
        return sorted(items, key=lambda item: (item.step, not isinstance(item, Event)))

    @property
    def is_followed(self) -> bool:
        """Whether the next of the items still fits what has happened."""
        return self._gate.playback.is_matching

    @property
    def is_complete(self) -> bool:
        """Whether the items are all that is to happen. If not, a live model may carry on."""
        return self._actor.place is not None and self._gate.playback.has_all_of(self._actor.place)

    def counterpart(self, asked: ToolCall) -> ToolNode | None:
        """Return the logged call that an announced one is, unless its reply was changed."""
        node = next(c.logged for c in self._actor.announced.values() if c.as_asked is asked)
        return node if isinstance(node, ToolNode) else None

    def log_note(self, note: Event) -> None:
        writer.log_note(self._gate, self._actor, note)

    def log_unanswered(self, node: ModelNode) -> None:
        """Log a recorded model call that only failed."""
        if node.step in self.index.failures and self._gate.playback.recorded(node):
            asked = self.index.requests[node.step]
            chat, target = asked.chat(), ModelTarget(logged=node)
            key, messages = asked.conversation, asked.messages
            call = arrivals.model_call(
                self._gate, self._actor, asked.agent, key, chat, messages, target
            )
            writer.log_recorded_failure(self._gate, call, node)
