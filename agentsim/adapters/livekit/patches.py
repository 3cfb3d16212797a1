"""Lists all that the adapter patches in LiveKit, and what else it relies on."""

from livekit.agents import Agent, AgentSession, llm
from livekit.agents.llm import LLMStream
from livekit.agents.voice import agent_activity
from livekit.agents.voice.tool_executor import _ToolExecutor

from agentsim.adapters.livekit import hooks, tools
from agentsim.adapters.livekit.session import TextSession, find_session
from agentsim.hooks.patching import Patch
from agentsim.hooks.shapes import Use, attributes, overrides

PATCHES = [
    Patch(
        agent_activity,
        "perform_llm_inference",
        hooks.infer,
        find_session,
        "Each model call is held.",
        "(*, node)",
    ),
    Patch(
        _ToolExecutor,
        "execute",
        tools.execute,
        find_session,
        "Each tool call is held.",
        "async (self, *, tool, run_ctx)",
    ),
    Patch(
        LLMStream,
        "_main_task",
        hooks.open_stream,
        hooks.attempts.get,
        "A failed attempt is logged, and one can be made to fail.",
        "async (self)",
    ),
]
USES = [
    *overrides(
        AgentSession,
        TextSession,
        update_agent="(self, agent)",
        _update_activity="async (self, agent, *, previous_activity)",
    ),
    Use(LLMStream, "_run", "async (self)"),
    Use(_ToolExecutor, "_running_tasks"),
    Use(llm, "ToolResult"),
    Use(llm.FallbackAdapter, "_llm_instances"),
    *attributes(llm.FunctionTool, "_func _info _instance"),
    Use(llm.RawFunctionTool, "_info"),
    *attributes(agent_activity, "_AgentActivityContextVar _SpeechHandleContextVar"),
    *attributes(Agent, "_activity _chat_ctx _tools _mcp_servers"),
    Use(Agent, "update_options", "(self, *, stt, vad, llm, tts)"),
]
