"""Runs a LangGraph graph through the public API alone, if its version cannot be hooked."""

import asyncio
import copy
from collections.abc import Iterator
from typing import Any

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.pregel import Pregel
from langgraph.types import Command

from agentsim.adapters.common.survey import referred_to
from agentsim.adapters.langchain.graphs import checkpointed_in_memory, is_sync_only, name_of
from agentsim.adapters.program.framework import Dialogue, FoundTool, FrameworkProgram, NeedsApproval
from agentsim.log.values import parse_or_text


class LangChainDialogue(Dialogue):
    def __init__(self, agent: Any, options: dict[str, Any]) -> None:
        super().__init__(agent, options)
        self.state, self._config = copy.deepcopy(self.state), dict(options.get("config") or {})
        middleware = _parts_of(agent, AgentMiddleware)
        self._is_sync = any(map(is_sync_only, middleware))
        self._asks = any(isinstance(part, HumanInTheLoopMiddleware) for part in middleware)
        self._has_run = self._is_interrupted = False
        if agent.checkpointer:
            self.agent, self._config = checkpointed_in_memory(agent, self._config)

    async def reply(self, text: str) -> Any:
        given, context = self._input(text), self.options.get("context")
        if self._is_sync:
            result = await asyncio.to_thread(
                self.agent.invoke, given, self._config, context=context
            )
        else:
            result = await self.agent.ainvoke(given, self._config, context=context)
        self._has_run = True
        if isinstance(result, dict):
            interrupts = result.pop("__interrupt__", None)
            self._is_interrupted = bool(interrupts and self.agent.checkpointer)
            if interrupts and self._asks:
                raise NeedsApproval
            self.state = self.state | result
        return result

    def _input(self, text: str) -> Any:
        if self._is_interrupted:
            return Command(resume=parse_or_text(text))
        if "messages" not in self.agent.channels:
            return copy.deepcopy(dict(self.options.get("state") or {}))
        state = {} if self.agent.checkpointer and self._has_run else self.state
        return state | {"messages": [*state.get("messages", ()), {"role": "user", "content": text}]}


def _parts_of(graph: Any, kind: type) -> list[Any]:
    return [part for _, part in referred_to(_nodes_of(graph), (kind,))]


def _nodes_of(graph: Any) -> list[object]:
    return [node.data for node in graph.get_graph().nodes.values()]


class Program(FrameworkProgram):
    """Steps the agent as a program. `frameworks.py` looks this class up by its name."""

    dialogue, agent_types = LangChainDialogue, (Pregel,)

    def __init__(self, agent: Any, **options: Any) -> None:
        super().__init__(agent, **options)
        self.starts_itself = "messages" not in agent.channels

    def name_of(self, agent: Any) -> str:
        return name_of(agent, "")

    def tools_of(self, agent: Any) -> Iterator[FoundTool]:
        for tool in _parts_of(agent, BaseTool):
            if isinstance(tool, StructuredTool | Tool):
                bodies: list[Any] = [tool.func, tool.coroutine]
            else:  # A subclass has its body in these, of which the second is optional.
                bodies = [tool._run, type(tool)._arun is not BaseTool._arun and tool._arun]
            yield from (FoundTool(tool.name, body) for body in bodies if body)

    def leads_of(self, agent: Any) -> list[object]:
        return _nodes_of(agent)
