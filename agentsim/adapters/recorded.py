"""A recording as an agent, for when the real one is not at hand."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from agentsim.adapters.own import model_call, run_batch
from agentsim.agents.agent import Model
from agentsim.engine.adapter import Adapter, Conversation
from agentsim.engine.calls import NoOutput, Target
from agentsim.engine.invocation import Invocation
from agentsim.log.chat import History, ToolSpec
from agentsim.log.events import SYSTEM, USER, Event
from agentsim.log.replies import Reply
from agentsim.log.tree import Item, ModelNode, ToolNode, Tree
from agentsim.log.values import as_text
from agentsim.mocks.catalog import ToolEntry


def first_agent(items: Sequence[Item]) -> str | None:
    return next((item.first.agent for item in items if isinstance(item, ModelNode)), None)


def main_agent(tree: Tree) -> str:
    return next(filter(None, (first_agent(turn.items) for turn in tree.turns)), "agent")


class RecordedAdapter(Adapter):
    """Asks for the recorded calls in turn. Where they no longer fit, `model` carries on."""

    lists_all_tools = True

    def __init__(self, tree: Tree, model: Model | None, instructions: str) -> None:
        self.name, self.model, self.instructions = main_agent(tree), model, instructions
        # A recording has no schemas: a tool's arguments are the ones it was seen with.
        seen: dict[str, dict[str, dict[str, Any]]] = {}
        for node in tree.tools.values():
            request = node.request
            names = seen.setdefault(request.agent, {}).setdefault(request.tool or "", {})
            if isinstance(request.arguments, dict):
                names.update({name: {} for name in request.arguments})
        self.specs = {
            agent: tuple(
                ToolSpec(tool, "", {"type": "object", "properties": names})
                for tool, names in tools.items()
            )
            for agent, tools in seen.items()
        }

    def tools(self) -> Sequence[ToolEntry]:
        return [
            ToolEntry(agent, spec.name) for agent, specs in self.specs.items() for spec in specs
        ]

    def start(self) -> Conversation:
        return _Playback(self, self.instructions)


class _Playback(Conversation):
    def __init__(self, adapter: RecordedAdapter, instructions: str = "") -> None:
        self._adapter, self._instructions = adapter, instructions
        self._history = History()
        self._replies = 0

    async def turn(self, text: str, gate: Invocation) -> None:
        if gate._gate.turn:  # Turn 0 is what came before the user's first message.
            self._history.add_user(text)
        await self._play(gate)

    async def _play(self, gate: Invocation) -> str | None:
        """The last reply's text; None if a changed result has ended the playback."""
        replay, track = gate._gate.replay, gate._tracks.recorded
        assert replay is not None
        reply = None
        for item in track.items if track else ():
            if not replay.following:
                break
            if isinstance(item, Event):
                self._note(item, gate)
            elif isinstance(item, ToolNode):
                await gate.tool(item.call, self._target(item, gate), agent=item.request.agent)
            else:
                gate.agent = item.first.agent
                reply = await self._round(gate)
        if not replay.following or track is None:
            if not replay.script.live:
                return None
            while reply is None or reply.calls:
                reply = await self._round(gate)
        return (reply.text or "") if reply else ""

    def _note(self, event: Event, gate: Invocation) -> None:
        if event.kind == "message":
            self._history.add_user(event.text or "", SYSTEM if event.agent == SYSTEM else USER)
        gate._note(event)

    async def _round(self, gate: Invocation) -> Reply:
        specs = self._adapter.specs.get(gate.agent, ())
        chat = self._history.chat(self._instructions, specs, self._replies)
        reply = await gate.model(chat, model_call(self._adapter.model, chat))
        self._replies += 1
        self._history.add_reply(reply)
        # The gate has paired the calls with the recorded ones, unless the reply was changed.
        nodes = [call.recorded for call in gate._announced.values()]
        targets = [self._target(n, gate) if isinstance(n, ToolNode) else Target() for n in nodes]
        await run_batch(gate, self._history, list(zip(reply.calls, targets, strict=True)))
        return reply

    def _target(self, node: ToolNode, gate: Invocation) -> Target:
        if node.inside:
            return Target(partial(self._enter, node, gate), _any_arguments, delegates=True)
        return Target(validate=_any_arguments)

    async def _enter(self, node: ToolNode, gate: Invocation, arguments: dict[str, Any]) -> str:
        inner = _Playback(self._adapter)
        first = node.inside[0]
        if not (isinstance(first, Event) and first.kind == "message"):
            inner._history.add_user(as_text(arguments.get("request", arguments)))
        with gate.child(first_agent(node.inside) or node.call.name) as child:
            text = await inner._play(child)
        replay = gate._gate.replay
        if text is None or (node.output is None and replay is not None and replay.following):
            raise NoOutput
        return text


def _any_arguments(arguments: Any) -> dict[str, Any]:
    return arguments if isinstance(arguments, dict) else {}
