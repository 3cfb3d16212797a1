"""Runs a Pydantic AI agent through the public API alone, if its version cannot be hooked."""

from collections.abc import Iterator
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.toolsets import FunctionToolset

from agentsim.adapters.program.framework import Dialogue, FoundTool, FrameworkProgram, NeedsApproval


class PydanticAIDialogue(Dialogue):
    _history: Any = None

    async def reply(self, text: str) -> Any:
        result = await self.agent.run(
            text, message_history=self._history, infer_name=False, **self.options
        )
        if isinstance(result.output, DeferredToolRequests):
            raise NeedsApproval
        self._history = result.all_messages()
        return result.output


class Program(FrameworkProgram):
    """Steps the agent as a program. `frameworks.py` looks this class up by its name."""

    dialogue, agent_types = PydanticAIDialogue, (Agent,)

    def name_of(self, agent: Any) -> str:
        return str(agent.name or "agent")

    def tools_of(self, agent: Any) -> Iterator[FoundTool]:
        leaves: list[Any] = []
        given = self.options.get("toolsets", ()) if agent is self.agent else ()
        for toolset in (*agent.toolsets, *given):
            toolset.apply(leaves.append)
        for leaf in leaves:
            if isinstance(leaf, FunctionToolset):
                yield from (FoundTool(name, tool.function) for name, tool in leaf.tools.items())
            else:
                yield FoundTool(leaf.id or type(leaf).__name__)
