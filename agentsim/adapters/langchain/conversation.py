"""Runs a graph across turns, interrupts and approvals."""

import copy
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from agentsim.adapters.common.fastmcp import connections_held_by
from agentsim.adapters.common.runs import AgentRun
from agentsim.adapters.langchain.graphs import checkpointed_in_memory, name_of
from agentsim.adapters.langchain.hooks import FRAMEWORK, GraphNaming, settle, state_of
from agentsim.log.replies import ToolCall
from agentsim.log.values import capture, parse_or_text, shorten
from agentsim.runtime.adapter import Stateful
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.threads import in_thread


class LangChainConversation(GraphNaming, Stateful):
    def __init__(self, adapter: Any) -> None:
        super().__init__()
        self._adapter, self._graph, self.streams = adapter, adapter.graph, adapter.stream
        self._state = copy.deepcopy(adapter.state)
        self._config = adapter.config
        self._run: AgentRun | None = None
        self._stopped_at: Any = None
        if self._graph.checkpointer or adapter.asks_for_approvals:
            self._graph, self._config = checkpointed_in_memory(self._graph, self._config)

    def original(self, graph: Any) -> Any:
        return self._adapter.graph if graph is self._graph else graph

    def name_of(self, graph: Any) -> str:
        return self._adapter.names.get(id(self.original(graph))) or name_of(graph, "subgraph")

    def state(self) -> dict[str, Any]:
        return {**self._state, **(state_of(self._run) if self._run else {})}

    async def turn(self, text: str, gate: Invocation) -> Any:
        given = self._input(text)
        with AgentRun(FRAMEWORK, gate, self).bound() as run, connections_held_by(gate.resources):
            self._run = run
            while given is not None:
                try:
                    await self._run_graph(given)
                except GraphRecursionError as error:
                    run.capped(error, 'adapt(graph, config={"recursion_limit": ...})')
                    return None
                finally:
                    self._state |= state_of(run)
                if self._graph.checkpointer:
                    now = await self._graph.aget_state(self._config)
                    self._stopped_at = now if now.next or now.interrupts else None
                given = await self._approvals(run)
            settle(run)
        if self._stopped_at is not None:
            asks = [f" It asks: {shorten(capture(i.value))}" for i in self._stopped_at.interrupts]
            notice = "The graph is at an interrupt. Your next message is its resume value."
            gate.error(notice + "".join(asks[:1]))
        elif (loop := run.notes.get("loop")) and loop.status != "done":
            gate.error("The graph is at an interrupt, and has no checkpointer to resume from.")
        keys = self._graph.output_channels
        return {k: v for k, v in self._state.items() if isinstance(keys, str) or k in keys}

    def _input(self, text: str) -> Any:
        """Return the graph's input for a message: a resume value, or the state with the message."""
        if (stopped := self._stopped_at) is not None:
            self._stopped_at, value = None, parse_or_text(text)
            return Command(
                resume={stopped.interrupts[0].id: value} if stopped.interrupts else value
            )
        if self._adapter.starts_itself:
            return copy.deepcopy(self._adapter.state)
        state = self._state
        if self._graph.checkpointer and self._run is not None:
            state = {}
        history = list(state.get("messages", ()))
        if history and getattr(history[-1], "tool_calls", None):
            history.pop()  # A cap came between a reply and its calls, and no model takes that.
        return state | {"messages": [*history, HumanMessage(text, id=self.message_id("/user"))]}

    async def _run_graph(self, given: Any) -> None:
        graph, config = self._graph, self._config
        options = {"context": self._adapter.context, "stream_mode": []}
        if self._adapter.sync_only:
            await in_thread(lambda: list(graph.stream(given, config, **options)))
        else:
            async for _ in graph.astream(given, config, **options):
                pass

    async def _approvals(self, run: AgentRun) -> Command[Any] | None:
        """Return the command that resumes the graph, if it has stopped to ask for approvals."""
        interrupts = self._stopped_at.interrupts if self._stopped_at else ()
        asks = [(asked, calls) for asked in interrupts if (calls := _to_review(asked.value))]
        if not asks:
            return None
        decisions = iter(await run.approvals([call for _, calls in asks for call in calls]))
        answers = {}
        for asked, calls in asks:
            made = [_as_decision(*next(decisions)) for _ in calls]
            answers[asked.id] = {"decisions": made} if "action_requests" in asked.value else made[0]
        return Command(resume=answers)


def _to_review(value: Any) -> list[ToolCall]:
    """Return the calls that an interrupt wants approved. Any other interrupt has none."""
    match value:
        case {"action_requests": list(actions), "review_configs": _}:
            return [ToolCall(action["name"], action["args"]) for action in actions]
        case {"type": "tool_approval", "name": name, "args": arguments}:
            return [ToolCall(name, arguments, value.get("tool_call_id"))]
    return []


def _as_decision(approved: bool, reason: str) -> dict[str, str]:
    return {"type": "approve" if approved else "reject"} | ({"message": reason} if reason else {})
