"""A recording as an agent, for when the real one is not at hand."""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from agentsim.adapters.own import asking, run_batch
from agentsim.agents.agent import Model
from agentsim.agents.models import described
from agentsim.engine.adapter import Adapter, Conversation
from agentsim.engine.branch import Branch, branch_of
from agentsim.engine.calls import NoOutput, Target
from agentsim.engine.changes import system_text
from agentsim.engine.invocation import Invocation
from agentsim.engine.script import Script, has_ended, items_of
from agentsim.log.chat import Chat, History
from agentsim.log.events import Event
from agentsim.log.rebuilding import add_note, history_inside, tools_seen
from agentsim.log.replies import Reply
from agentsim.log.tree import Item, ModelNode, ToolNode, Tree, nodes_in
from agentsim.mocks.catalog import ToolEntry


def first_agent(items: Sequence[Item]) -> str | None:
    return next((item.first.agent for item in items if isinstance(item, ModelNode)), None)


def main_agent(tree: Tree) -> str:
    return next(filter(None, (first_agent(turn.items) for turn in tree.turns)), "agent")


class RecordedAdapter(Adapter):
    """Asks for the recorded calls in turn. Where they no longer fit, `model` carries on."""

    lists_all_tools = True

    def __init__(self, script: Script, model: Model | None, instructions: str) -> None:
        self.name, self.model, self.instructions = main_agent(script.tree), model, instructions
        self.script, self.specs = script, tools_seen(script.tree)
        self.last_asked = {r.agent: r for _, r in sorted(script.requests.items())}

    def tools(self) -> Sequence[ToolEntry]:
        return [
            ToolEntry(agent, spec.name) for agent, specs in self.specs.items() for spec in specs
        ]

    def start(self) -> Conversation:
        return _Retelling(self, History(), self.instructions)


class _Retelling(Conversation):
    def __init__(self, adapter: RecordedAdapter, history: History, instructions: str = "") -> None:
        self._adapter, self._script = adapter, adapter.script
        self._history, self._instructions = history, instructions
        self._replies = 0
        self._reply: Reply | None = None

    async def turn(self, text: str, gate: Invocation) -> str | None:
        branch = branch_of(gate)
        if branch.gate.book.turn:  # Turn 0 is what came before the user's first message.
            self._history.add_user(text)
        return await self.play(branch)

    async def play(self, branch: Branch) -> str | None:
        """The last reply's text; None if a changed result has ended the replay."""
        replay, place = branch.gate.replay, branch.places.recorded
        assert replay is not None
        self._reply = None
        # What is no call has the step of the next, and so goes before it.
        items = sorted(
            items_of(place) if place else (), key=lambda i: (i.step, type(i) is not Event)
        )
        with _SideBySide(branch, self._script) as others:
            for item, following in zip(items, [*items[1:], None], strict=False):
                await others.finish_before(item)
                if not replay.following:
                    break
                if others.running or (following and _overlap(self._script, item, following)):
                    others.start(item, partial(self._retell, item))
                else:
                    await self._retell(item, branch)
            await others.finish_before(None)
        if not replay.following or place is None:
            if not replay.options.live:
                return None
            while self._reply is None or self._reply.calls:
                await self._round(branch, None)
        return (self._reply.text or "") if self._reply else ""

    async def _retell(self, item: Item, branch: Branch) -> None:
        if isinstance(item, Event):
            add_note(self._history, item)
            branch.log_note(item)
        elif isinstance(item, ToolNode):
            await branch.tool(item.call, self._target(item, branch), agent=item.request.agent)
        elif has_ended(item):
            branch.agent = item.first.agent
            await self._round(branch, item)
        elif item.step in self._script.failures:
            branch.log_unanswered(item)

    async def _round(self, branch: Branch, node: ModelNode | None) -> None:
        model, kept = self._adapter.model, node and self._script.requests.get(node.step)
        if kept is not None:
            chat = Chat(
                kept.messages,
                kept.tools,
                position=kept.position,
                model=kept.model,
                settings=kept.settings,
                exact=kept.exact,
            )
        else:
            name, settings = described(None if node else model)
            last = self._adapter.last_asked.get(branch.agent)
            instructions = system_text(last.messages) if last else self._instructions
            if last and system_text(self._history.messages()):  # A transcript has them as a note.
                instructions = self._instructions
            chat = Chat(
                self._history.messages(instructions),
                last.tools if last else self._adapter.specs.get(branch.agent, ()),
                position=self._replies,
                model=node.first.model if node else name,
                settings=settings,
                exact=node is None,
            )
        try:
            reply = await branch.ask(chat, asking(model, chat), None, kept and kept.lane, node)
        except Exception as error:
            if branch.gate.failed_with(error) is None:
                raise
            return  # The recording has what the agent then did.
        self._reply, self._replies = reply, self._replies + 1
        # The gate has paired the calls with the recorded ones, unless the reply was changed.
        nodes = [call.recorded for call in branch.batch.calls.values()]
        targets = [self._target(n, branch) if isinstance(n, ToolNode) else Target() for n in nodes]
        await run_batch(branch, self._history, reply, list(zip(reply.calls, targets, strict=True)))

    def _target(self, node: ToolNode, branch: Branch) -> Target:
        if node.inside:
            return Target(partial(self._enter, node, branch), _any_arguments, delegates=True)
        return Target(validate=_any_arguments)

    async def _enter(self, node: ToolNode, branch: Branch, arguments: dict[str, Any]) -> str:
        inner = _Retelling(self._adapter, history_inside(node, arguments))
        with branch.child(first_agent(node.inside) or node.call.name) as child:
            text = await inner.play(child)
        replay = branch.gate.replay
        if text is None or (node.output is None and replay is not None and replay.following):
            raise NoOutput
        return text


def _any_arguments(arguments: Any) -> dict[str, Any]:
    return arguments if isinstance(arguments, dict) else {}


def _overlap(script: Script, earlier: Item, later: Item) -> bool:
    """Whether `later` began while `earlier`, or a call that it asked for, was under way."""
    began = script.row_of(later) if isinstance(later, Event) else script.asked_at(later)
    return any(
        node.step >= later.step or (has_ended(node) and node.ended >= began)
        for node in nodes_in([earlier])
    )


class _SideBySide(contextlib.AbstractContextManager["_SideBySide"]):
    """Recorded calls that overlapped in time, each retold in a branch and a task of its own."""

    def __init__(self, branch: Branch, script: Script) -> None:
        self.running: dict[asyncio.Task[None], Item] = {}
        self._branch, self._script = branch, script
        self._starting = 0
        self._has_news = False

    @property
    def busy(self) -> bool:
        """So that the run is not taken for paused between one's end and the next one's start."""
        return self._has_news or self._starting > 0

    def start(self, item: Item, retell: Any) -> None:
        request = self._script.requests.get(item.step) if isinstance(item, ModelNode) else None

        async def run() -> None:
            self._starting -= 1
            with self._branch.branch(self._branch.agent, request and request.strand) as branch:
                try:
                    await retell(branch)
                finally:
                    self._has_news = True

        self._branch.gate.branches.add(self)
        self._starting += 1
        self.running[asyncio.create_task(run())] = item

    async def finish_before(self, item: Item | None) -> None:
        def is_in_the_way(other: Item) -> bool:
            return item is None or not _overlap(self._script, other, item)

        while self.running:
            for task in [task for task in self.running if task.done()]:
                del self.running[task]
                task.result()
            self._has_news = False
            if not any(map(is_in_the_way, self.running.values())):
                return
            self._branch.gate.changed()
            await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)

    def __exit__(self, *_: object) -> None:
        for task in self.running:
            task.cancel()
        self._branch.gate.branches.discard(self)
