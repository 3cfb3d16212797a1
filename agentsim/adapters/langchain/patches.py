"""Lists all that the adapter patches in LangChain and LangGraph, and what else it relies on.

FastMCP's part is in `common/fastmcp.py`.
"""

from langchain.chat_models import base as chat_models
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool, base
from langgraph.channels import BaseChannel
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel._loop import PregelLoop
from langgraph.pregel._read import PregelNode

from agentsim.adapters.langchain import hooks, models, tools
from agentsim.adapters.langchain.hooks import find_outside_tools, find_parent_run, find_run
from agentsim.hooks.patching import Patch, as_a_key
from agentsim.hooks.shapes import Use, attributes

_RUN = "Each graph's run has its place in the log."
_MODEL = "Each model call is held."
_TOOL = "Each tool call is held."
_NODE = "A tool's failure that nothing takes goes to the model."

PATCHES = [
    Patch(Pregel, "astream", hooks.astream, find_parent_run, _RUN, "async generator (self)"),
    Patch(Pregel, "stream", hooks.stream, find_parent_run, _RUN, "generator (self)"),
    Patch(
        PregelLoop,
        "put_writes",
        hooks.note_writes,
        find_run,
        "Each node's update is logged, and the loop has the graph's state.",
        "(self, task_id, writes)",
    ),
    Patch(
        BaseChatModel,
        "_agenerate_with_cache",
        models.agenerate,
        find_outside_tools,
        _MODEL,
        "async (self, messages, *, run_manager)",
    ),
    Patch(
        BaseChatModel,
        "_generate_with_cache",
        models.generate,
        find_outside_tools,
        _MODEL,
        "(self, messages, *, run_manager)",
    ),
    Patch(
        BaseChatModel,
        "_should_stream",
        models.defer_streaming,
        find_outside_tools,
        "`stream` and `astream` then make one whole call, which can be held.",
        "(self, *, async_api)",
    ),
    Patch(
        BaseTool,
        "arun",
        tools.arun_tool,
        find_outside_tools,
        _TOOL,
        "async (self, tool_input, *, tool_call_id)",
    ),
    Patch(
        BaseTool,
        "run",
        tools.run_tool,
        find_outside_tools,
        _TOOL,
        "(self, tool_input, *, tool_call_id)",
    ),
    Patch(
        ToolNode,
        "_arun_one",
        tools.arun_one,
        find_outside_tools,
        _NODE,
        "async (self, call, input_type, tool_runtime)",
    ),
    Patch(
        ToolNode,
        "_run_one",
        tools.run_one,
        find_outside_tools,
        _NODE,
        "(self, call, input_type, tool_runtime)",
    ),
    Patch(
        StructuredTool,
        "ainvoke",
        tools.ainvoke,
        find_outside_tools,
        "A sync tool takes a thread only once it is released, and not while it waits.",
        "async (self)",
    ),
    Patch(
        base,
        "_format_output",
        tools.note_value,
        tools.tool_values.get,
        "The log gets a tool's value, before that becomes a message's text.",
        "(content, artifact, tool_call_id, name, status)",
    ),
    as_a_key(BaseTool),
]
USES = [
    Use(BaseTool, "_filter_injected_args", "(self, tool_input)"),
    *attributes(BaseChatModel, "asdict _get_ls_params _resolve_model_profile"),
    *attributes(chat_models, "_BUILTIN_PROVIDERS _attempt_infer_model_provider"),
    *attributes(BaseChannel, "get is_available"),
    *attributes(PregelLoop, "channels status stream_keys tasks"),
    *attributes(PregelNode, "bound timeout"),
]
