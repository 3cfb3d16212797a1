"""A recording as an agent, for when the real one is not at hand."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from agentsim.adapters.own import model_target, run_batch
from agentsim.agents.agent import Model
from agentsim.agents.models import described
from agentsim.engine.edits import system_text
from agentsim.engine.playback.index import LogIndex, has_ended
from agentsim.engine.targets import NoOutput, Target
from agentsim.log.chat import Chat, History
from agentsim.log.events import Event
from agentsim.log.rebuilding import add_note, history_inside, tools_seen
from agentsim.log.replies import Reply
from agentsim.log.tree import Item, ModelNode, ToolNode, Tree, nodes_in
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Adapter, Conversation
from agentsim.runtime.invocation import Invocation


def first_agent(items: Sequence[Item]) -> str | None:
    return next((item.first.agent for item in items if isinstance(item, ModelNode)), None)


def main_agent(tree: Tree) -> str:
    return next(filter(None, (first_agent(turn.items) for turn in tree.turns)), "agent")


class RecordedAdapter(Adapter):
    """Asks for the recorded calls in turn. Where they no longer fit, `model` carries on."""

    lists_all_tools = True

    def __init__(self, recording: LogIndex, model: Model | None, instructions: str) -> None:
        self.name, self.model, self.instructions = main_agent(recording.tree), model, instructions
        self.specs = tools_seen(recording.tree)
        self.last_asked = {r.agent: r for _, r in sorted(recording.requests.items())}

    def tools(self) -> Sequence[ToolEntry]:
        return [
            ToolEntry(agent, spec.name) for agent, specs in self.specs.items() for spec in specs
        ]

    def start(self) -> Conversation:
        return _Retelling(self, History(), self.instructions)


class _Retelling(Conversation):
    def __init__(self, adapter: RecordedAdapter, history: History, instructions: str = "") -> None:
        self._adapter, self._history, self._instructions = adapter, history, instructions
        self._replies = 0
        self._reply: Reply | None = None

    async def turn(self, text: str, gate: Invocation) -> str | None:
        if gate.turn:  # Turn 0 is what came before the user's first message.
            self._history.add_user(text)
        return await self.play(gate)

    async def play(self, gate: Invocation) -> str | None:
        """Return the last reply's text, or None if a changed result has ended the replay."""
        place, self._reply = gate.recorded, None
        items, others = place.items, _SideBySide(gate, place.index)
        try:
            for item, following in zip(items, [*items[1:], None], strict=False):
                await others.finish_before(item)
                if not place.is_followed:
                    break
                if others.running or (following and _overlap(place.index, item, following)):
                    others.start(item, partial(self._retell, item))
                else:
                    await self._retell(item, gate)
            await others.finish_before(None)
        finally:
            for task in others.running:
                task.cancel()
        if not place.is_complete:
            if self._adapter.model is None:
                return None
            while self._reply is None or self._reply.calls:
                await self._round(gate, None)
        return (self._reply.text or "") if self._reply else ""

    async def _retell(self, item: Item, gate: Invocation) -> None:
        if isinstance(item, Event):
            add_note(self._history, item)
            gate.recorded.log_note(item)
        elif isinstance(item, ToolNode):
            await gate.tool(item.call, self._target(item, gate), agent=item.request.agent)
        elif has_ended(item):
            gate.agent = item.first.agent
            await self._round(gate, item)
        else:
            gate.recorded.log_unanswered(item)

    async def _round(self, gate: Invocation, node: ModelNode | None) -> None:
        kept = node and gate.recorded.index.requests.get(node.step)
        chat = kept.chat() if kept else self._chat(gate.agent, node)
        path, lane = kept.conversation if kept else (None, None)
        try:
            target = model_target(self._adapter.model, chat, node)
            reply = await gate.model(chat, target, lane=lane, path=path)
        except Exception as error:
            if not gate.is_model_failure(error):
                raise
            return  # The recording has what the agent then did.
        self._reply, self._replies = reply, self._replies + 1
        targets = [self._target(gate.recorded.counterpart(call), gate) for call in reply.calls]
        await run_batch(gate, self._history, reply, targets)

    def _chat(self, agent: str, node: ModelNode | None) -> Chat:
        """Put a request together for a call whose own is not in the recording."""
        name, settings = described(None if node else self._adapter.model)
        last = self._adapter.last_asked.get(agent)
        instructions = system_text(last.messages) if last else self._instructions
        if last and system_text(self._history.messages()):  # A transcript has them as a note.
            instructions = self._instructions
        return Chat(
            self._history.messages(instructions),
            last.tools if last else self._adapter.specs.get(agent, ()),
            position=self._replies,
            model=node.first.model if node else name,
            settings=settings,
            exact=node is None,
        )

    def _target(self, node: ToolNode | None, gate: Invocation) -> Target:
        if node is not None and node.inside:
            return Target(partial(self._enter, node, gate), _any_arguments, delegates=True)
        return Target(validate=node and _any_arguments, keeps_flags=True)

    async def _enter(self, node: ToolNode, gate: Invocation, arguments: dict[str, Any]) -> str:
        inner = _Retelling(self._adapter, history_inside(node, arguments))
        with gate.child(first_agent(node.inside) or node.call.name) as child:
            text = await inner.play(child)
        if text is None or (node.output is None and child.recorded.is_complete):
            raise NoOutput
        return text


def _any_arguments(arguments: Any) -> dict[str, Any]:
    return arguments if isinstance(arguments, dict) else {}


def _overlap(index: LogIndex, earlier: Item, later: Item) -> bool:
    """Return whether `later` began while `earlier`, or a call that it asked for, was under way."""
    began = index.row_of(later) if isinstance(later, Event) else index.asked_at(later)
    return any(
        node.step >= later.step or (has_ended(node) and node.ended >= began)
        for node in nodes_in([earlier])
    )


class _SideBySide:
    """Recorded calls that overlapped in time, each retold in a branch and a task of its own."""

    def __init__(self, gate: Invocation, index: LogIndex) -> None:
        self.running: dict[asyncio.Task[None], Item] = {}
        self._gate, self._index = gate, index

    def start(self, item: Item, retell: Callable[[Invocation], Awaitable[None]]) -> None:
        async def run() -> None:
            with self._gate.branch(self._gate.agent) as branch:
                await retell(branch)

        self._gate.expect_more()
        self.running[asyncio.create_task(run())] = item

    async def finish_before(self, item: Item | None) -> None:
        def is_in_the_way(other: Item) -> bool:
            return item is None or not _overlap(self._index, other, item)

        while self.running:
            for task in [task for task in self.running if task.done()]:
                del self.running[task]
                task.result()
            if not any(map(is_in_the_way, self.running.values())):
                return
            await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
