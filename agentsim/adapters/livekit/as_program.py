"""Runs a LiveKit agent through the public API alone, if its version cannot be hooked."""

from collections.abc import Iterator
from inspect import isfunction
from typing import Any

from livekit.agents import NOT_GIVEN, Agent, AgentSession, llm, stt, tts, vad

from agentsim.adapters.common.survey import variables
from agentsim.adapters.livekit.copies import copy_containers
from agentsim.adapters.program.framework import Dialogue, FoundTool, FrameworkProgram


class _CopyingSession(AgentSession[Any]):
    """Runs copies of the user's agents, because an agent holds its own history."""

    def __init__(self, **options: Any) -> None:
        turns: Any = {"turn_detection": "manual"}
        super().__init__(vad=None, turn_handling=turns, user_away_timeout=None, **options)
        self._copies: dict[int, tuple[Agent, Agent]] = {}

    def own_copy(self, agent: Agent) -> Agent:
        if id(agent) not in self._copies:
            clone = _text_only(agent)
            self._copies[id(agent)] = self._copies[id(clone)] = agent, clone
        return self._copies[id(agent)][1]

    def update_agent(self, agent: Agent, *args: Any, **options: Any) -> None:
        super().update_agent(self.own_copy(agent), *args, **options)


def _text_only(agent: Agent) -> Agent:
    """Return a copy with no speech models. It goes by types, as private names may change."""
    clone = object.__new__(type(agent))
    methods = {tool.id: tool.__get__(clone) for tool in llm.find_function_tools(type(agent))}
    for name, value in copy_containers(vars(agent), {}).items():
        if isinstance(value, llm.ChatContext):
            value = value.copy()
        elif isinstance(value, stt.STT | tts.TTS | vad.VAD | llm.RealtimeModel):
            value = NOT_GIVEN  # The session's applies, and it has only a text LLM.
        elif isinstance(value, list):
            value[:] = [methods.get(v.id, v) if isinstance(v, llm.Tool) else v for v in value]
        vars(clone)[name] = value
    return clone


class LiveKitDialogue(Dialogue):
    _session: _CopyingSession | None = None

    async def reply(self, text: str) -> str | None:
        if (session := self._session) is None:
            session = _CopyingSession(**self.options)
            await session.start(session.own_copy(self.agent), capture_run=True, record=False)
            self._session = session
        run: Any = await session.run(user_input=text)
        said = [event.item.text_content for event in run.events if event.type == "message"]
        return said[-1] if said else None


class Program(FrameworkProgram):
    """Steps the agent as a program. `frameworks.py` looks this class up by its name."""

    dialogue, agent_types = LiveKitDialogue, (Agent,)

    def name_of(self, agent: Any) -> str:
        return str(agent.id)

    def tools_of(self, agent: Any) -> Iterator[FoundTool]:
        tools = list(agent.tools if isinstance(agent, Agent) else llm.find_function_tools(agent))
        if agent is self.agent:
            tools += self.options.get("tools", ())
        if isinstance(agent, Agent) and getattr(agent, "mcp_servers", None):
            yield FoundTool("mcp_servers")
        for tool in tools:
            is_raw = isinstance(tool, llm.RawFunctionTool)
            yield FoundTool(tool.id, getattr(tool, "__wrapped__", None), is_packed=is_raw)

    def agents_in(self, roots: list[object]) -> Iterator[Any]:
        """A tool often hands over to an agent that it makes, so classes count too."""
        yield from super().agents_in(roots)
        for function in filter(isfunction, roots):
            kinds = (value for _, value in variables(function) if isinstance(value, type))
            yield from (kind for kind in kinds if issubclass(kind, Agent))

    def leads_of(self, agent: Any) -> list[object]:
        return list(vars(agent).values()) if isinstance(agent, Agent) else []
