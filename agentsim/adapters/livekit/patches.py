"""All that is changed in LiveKit."""

from livekit.agents.llm import LLMStream
from livekit.agents.voice import agent_activity
from livekit.agents.voice.tool_executor import _ToolExecutor

from agentsim.adapters.common.patching import Patch
from agentsim.adapters.livekit import hooks, tools
from agentsim.adapters.livekit.session import find

PATCHES = [
    Patch(agent_activity, "perform_llm_inference", hooks.infer, find, "Each model call is held."),
    Patch(_ToolExecutor, "execute", tools.execute, find, "Each tool call is held."),
    Patch(
        LLMStream,
        "_main_task",
        hooks.open_stream,
        hooks.attempts.get,
        "A failed attempt is logged, and one can be made to fail.",
    ),
]
