"""Runs a Google ADK agent through the public API alone, if its version cannot be hooked."""

import copy
from collections.abc import Iterator
from typing import Any

from google.adk import Workflow
from google.adk.agents import BaseAgent
from google.adk.apps import App
from google.adk.artifacts import InMemoryArtifactService
from google.adk.memory import InMemoryMemoryService
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.genai import types

from agentsim.adapters.adk.results import SESSION, confirmations_in, result_of
from agentsim.adapters.program.framework import Dialogue, FoundTool, FrameworkProgram, NeedsApproval
from agentsim.log.names import name_of


class ADKDialogue(Dialogue):
    _runner: Runner | None = None

    async def reply(self, text: str) -> Any:
        where: dict[str, Any] = {"user_id": self.options.get("user_id", "user")}
        where["session_id"] = SESSION
        runner = self._runner = self._runner or await self._open(where)
        message = types.Content(role="user", parts=[types.Part(text=text)])
        config = self.options.get("run_config")
        events = [
            e async for e in runner.run_async(new_message=message, run_config=config, **where)
        ]
        if session := await runner.session_service.get_session(app_name=runner.app_name, **where):
            self.state = session.state
        if any(map(confirmations_in, events)):
            raise NeedsApproval
        return next((r for r in map(result_of, reversed(events)) if r is not None), None)

    async def _open(self, where: dict[str, Any]) -> Runner:
        agent, sessions = self.agent, InMemorySessionService()
        app = agent if isinstance(agent, App) else App(name=SESSION, root_agent=agent)
        await sessions.create_session(app_name=app.name, state=copy.deepcopy(self.state), **where)
        return Runner(
            app=app,
            session_service=sessions,
            artifact_service=self.options.get("artifact_service") or InMemoryArtifactService(),
            memory_service=self.options.get("memory_service") or InMemoryMemoryService(),
        )


class Program(FrameworkProgram):
    """Steps the agent as a program. `frameworks.py` looks this class up by its name."""

    dialogue, agent_types = ADKDialogue, (BaseAgent, Workflow)

    def name_of(self, agent: Any) -> str:
        root: Any = agent.root_agent if isinstance(agent, App) else agent
        return str(root.name)

    def tools_of(self, agent: Any) -> Iterator[FoundTool]:
        if getattr(agent, "code_executor", None) is not None:
            yield FoundTool("code_executor")
        for tool in getattr(agent, "tools", ()):
            if isinstance(tool, FunctionTool):
                yield FoundTool(tool.name, tool.func)
            elif not isinstance(tool, BaseTool) and not callable(tool):  # It is a toolset.
                yield FoundTool(type(tool).__name__)
            elif not isinstance(tool, BaseTool):
                yield FoundTool(name_of(tool), tool)
            elif type(tool).run_async is not BaseTool.run_async:  # Others have no body.
                yield FoundTool(tool.name, tool.run_async, is_packed=True)

    def leads_of(self, agent: Any) -> list[object]:
        return list(vars(agent).values())
