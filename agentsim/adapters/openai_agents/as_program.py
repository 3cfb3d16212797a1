"""Runs an OpenAI Agents agent through the public API alone, if its version cannot be hooked."""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from typing import Any

from agents import Agent, FunctionTool, RunConfig, Runner

from agentsim.adapters.program.framework import Dialogue, FoundTool, FrameworkProgram, NeedsApproval


class OpenAIAgentsDialogue(Dialogue):
    _history: Sequence[Any] = ()

    async def reply(self, text: str) -> Any:
        options = dict(self.options)
        options["run_config"] = options.get("run_config") or RunConfig(tracing_disabled=True)
        items: list[Any] = [*self._history, {"role": "user", "content": text}]
        async with AsyncExitStack() as connections:
            for server in _servers_of(self.agent):
                if getattr(server, "session", True) is None:  # The SDK leaves this to its caller.
                    await connections.enter_async_context(server)
            result = await Runner.run(self.agent, items, **options)
        if result.interruptions:
            raise NeedsApproval
        self._history, self.agent = result.to_input_list(), result.last_agent
        return result.final_output


def _servers_of(agent: Any) -> list[Any]:
    return [server for member in Program(agent).members for server in member.mcp_servers]


class Program(FrameworkProgram):
    """Steps the agent as a program. `frameworks.py` looks this class up by its name."""

    dialogue, agent_types = OpenAIAgentsDialogue, (Agent,)

    def name_of(self, agent: Any) -> str:
        return str(agent.name)

    def tools_of(self, agent: Any) -> Iterator[FoundTool]:
        yield from (FoundTool(server.name) for server in agent.mcp_servers)
        for tool in agent.tools:
            if not isinstance(tool, FunctionTool):
                yield FoundTool(tool.name)
            elif (function := getattr(tool, "__wrapped__", None)) is not None:
                yield FoundTool(tool.name, function)
            else:
                yield FoundTool(tool.name, tool.on_invoke_tool, is_packed=True)

    def leads_of(self, agent: Any) -> list[object]:
        return [*agent.handoffs, *agent.tools]
