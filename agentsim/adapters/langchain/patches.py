"""All that is changed in LangChain and LangGraph. FastMCP's part is in `common/fastmcp.py`."""

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool, base
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel._loop import PregelLoop

from agentsim.adapters.common.patching import Patch, as_a_key
from agentsim.adapters.langchain import hooks, models, tools
from agentsim.adapters.langchain.hooks import find, outside_tools, welcome

_RUN = "Each graph's run has its place in the log."
_MODEL = "Each model call is held."
_TOOL = "Each tool call is held."
_NODE = "A pause waits for a whole batch, and a failure that nothing takes goes to the model."

PATCHES = [
    Patch(Pregel, "astream", hooks.astream, welcome, _RUN),
    Patch(Pregel, "stream", hooks.stream, welcome, _RUN),
    Patch(PregelLoop, "_suppress_interrupt", hooks.note_ending, find, "It has the last state."),
    Patch(PregelLoop, "put_writes", hooks.note_writes, find, "It has each node's update."),
    Patch(BaseChatModel, "_agenerate_with_cache", models.agenerate, outside_tools, _MODEL),
    Patch(BaseChatModel, "_generate_with_cache", models.generate, outside_tools, _MODEL),
    Patch(
        BaseChatModel,
        "_should_stream",
        models.stream_at_the_gate,
        outside_tools,
        "`stream` and `astream` then make one whole call, which can be held.",
    ),
    Patch(BaseTool, "arun", tools.arun_tool, outside_tools, _TOOL),
    Patch(BaseTool, "run", tools.run_tool, outside_tools, _TOOL),
    Patch(ToolNode, "_arun_one", tools.arun_one, outside_tools, _NODE),
    Patch(ToolNode, "_run_one", tools.run_one, outside_tools, _NODE),
    Patch(
        StructuredTool,
        "ainvoke",
        tools.ainvoke,
        outside_tools,
        "A sync tool takes a thread only once it is released, and not while it waits.",
    ),
    Patch(
        base,
        "_format_output",
        tools.note_value,
        tools.tool_values.get,
        "It has a tool's value, before that becomes a message's text.",
    ),
    as_a_key(BaseTool),
]
