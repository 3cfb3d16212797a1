"""Defines a text-only LiveKit session that runs copies of the user's agents."""

import asyncio
import contextvars
from collections.abc import Sequence
from typing import Any

from livekit.agents import NOT_GIVEN, Agent, AgentSession, llm
from livekit.agents.voice import agent_activity

from agentsim.adapters.common.runs import AgentRun
from agentsim.adapters.livekit.copies import copy_of, share_toolsets
from agentsim.adapters.livekit.messages import declared
from agentsim.errors import UsageError
from agentsim.log.chat import ToolSpec
from agentsim.runtime.resources import Resources

NEEDS_TEXT_LLM = (
    "The LiveKit agent {!r} needs a text LLM, as a simulator has no audio and no realtime "
    "session. Give one with adapt(agent, llm=...)."
)

switches: contextvars.ContextVar[list[Agent] | None]
switches = contextvars.ContextVar("agentsim_switches", default=None)
"""This collects the agents that the running tool gives to `update_agent`."""
task_started: contextvars.ContextVar[asyncio.Future[Agent | None] | None]
task_started = contextvars.ContextVar("agentsim_task_started", default=None)
"""This is resolved when the running tool awaits an AgentTask."""


def find_session() -> "TextSession | None":
    """Return the simulator's session that this code runs in, or None.

    A session's tasks outlive a turn, so the session is known by its class and not by the turn.
    """
    activity = agent_activity._AgentActivityContextVar.get(None)
    return activity.session if activity and isinstance(activity.session, TextSession) else None


class TextSession(AgentSession[Any]):
    def __init__(self, resources: Resources, tools: Sequence[Any], **options: Any) -> None:
        super().__init__(
            tools=share_toolsets(tools, (), resources),
            vad=None,
            turn_handling={"turn_detection": "manual"},
            user_away_timeout=None,  # A pause is not the user's silence.
            **options,
        )
        self.agent_run: AgentRun | None = None
        self._resources, self._ended = resources, False
        self._ready = asyncio.Event()
        self._copies: dict[int, tuple[Agent, Agent]] = {}
        self._originals: dict[int, Agent] = {}
        self._offered: list[Any] = []
        self._specs: tuple[ToolSpec, ...] = ()

    def begin_turn(self, run: AgentRun) -> None:
        self.agent_run = run
        self._ready.set()

    def end_turn(self, is_last: bool = False) -> None:
        self.agent_run, self._ended = None, self._ended or is_last
        if self._ended:
            self._ready.set()
        else:
            self._ready.clear()

    async def run_for(self, agent: Agent) -> AgentRun | None:
        """Return the turn's run, or None after the last turn. Between turns, wait for the next."""
        await self._ready.wait()
        if self.agent_run is not None:
            self.agent_run.acting(self._originals.get(id(agent), agent), agent.id)
        return self.agent_run

    def own_copy(self, agent: Agent) -> Agent:
        """Return this session's one copy of `agent`, so that it has its history when it returns."""
        if id(agent) in self._originals:
            return agent
        if id(agent) not in self._copies:
            self._copies[id(agent)] = agent, self._make_text_only(copy_of(agent), agent)
        return self._copies[id(agent)][1]

    def update_agent(self, agent: Agent) -> None:
        if (noted := switches.get()) is not None:
            noted.append(agent)
        super().update_agent(self.own_copy(agent))

    async def _update_activity(self, agent: Agent, **options: Any) -> None:
        """Notice an AgentTask, which starts by pausing the agent and skips `update_agent`."""
        if options.get("previous_activity") == "pause":
            if id(agent) not in self._originals:  # An AgentTask runs once, so it needs no copy.
                self._copies[id(agent)] = agent, self._make_text_only(agent, agent)
            if (started := task_started.get()) is not None and not started.done():
                started.set_result(agent)
        await super()._update_activity(agent, **options)

    def _make_text_only(self, agent: Agent, original: Agent) -> Agent:
        Agent.update_options(agent, stt=None, tts=None, vad=None)
        agent.turn_detection = "manual"
        lacks_text_llm = agent.llm is not NOT_GIVEN and not isinstance(agent.llm, llm.LLM)
        if lacks_text_llm and isinstance(self.llm, llm.LLM):
            Agent.update_options(agent, llm=self.llm)
        elif isinstance(agent.llm, llm.RealtimeModel):
            raise UsageError(NEEDS_TEXT_LLM.format(agent.id))
        agent._tools = share_toolsets(agent.tools, agent.mcp_servers, self._resources)
        agent._mcp_servers = None
        self._originals[id(agent)] = original
        return agent

    def specs(self, tools: Sequence[Any], run: AgentRun) -> tuple[ToolSpec, ...]:
        if tools != self._offered:
            self._offered, specs = list(tools), []
            for tool in tools:
                if isinstance(tool, llm.FunctionTool | llm.RawFunctionTool):
                    specs.append(declared(tool))
                else:
                    run.offers_hosted(tool.id)
            self._specs = tuple(specs)
        return self._specs

    def note_cap(self, run: AgentRun) -> None:
        """Log that the turn has reached `max_tool_steps`, for which LiveKit raises nothing."""
        speech, cap = agent_activity._SpeechHandleContextVar.get(None), self.options.max_tool_steps
        if speech is not None and speech.num_steps > cap + 1:
            run.capped(
                f"after max_tool_steps={cap}, the model gets one last call, with no tools",
                "adapt(agent, max_tool_steps=...)",
            )
