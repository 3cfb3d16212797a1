"""All that is changed in LangChain and LangGraph. FastMCP's part is in `common/fastmcp.py`."""

from langchain.chat_models import base as chat_models
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool, base
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel, _io
from langgraph.pregel._loop import PregelLoop
from langgraph.pregel._read import PregelNode

from agentsim.adapters.common.patching import Patch, as_a_key
from agentsim.adapters.common.shapes import Use, attributes
from agentsim.adapters.langchain import hooks, models, tools
from agentsim.adapters.langchain.hooks import find, outside_tools, welcome

_RUN = "Each graph's run has its place in the log."
_MODEL = "Each model call is held."
_TOOL = "Each tool call is held."
_NODE = "A pause waits for a whole batch, and a failure that nothing takes goes to the model."

PATCHES = [
    Patch(Pregel, "astream", hooks.astream, welcome, _RUN, "async generator (self)"),
    Patch(Pregel, "stream", hooks.stream, welcome, _RUN, "generator (self)"),
    Patch(
        PregelLoop,
        "_suppress_interrupt",
        hooks.note_ending,
        find,
        "It has the last state.",
        "(self)",
    ),
    Patch(
        PregelLoop,
        "put_writes",
        hooks.note_writes,
        find,
        "It has each node's update.",
        "(self, task_id, writes)",
    ),
    Patch(
        BaseChatModel,
        "_agenerate_with_cache",
        models.agenerate,
        outside_tools,
        _MODEL,
        "async (self, messages, *, run_manager)",
    ),
    Patch(
        BaseChatModel,
        "_generate_with_cache",
        models.generate,
        outside_tools,
        _MODEL,
        "(self, messages, *, run_manager)",
    ),
    Patch(
        BaseChatModel,
        "_should_stream",
        models.stream_at_the_gate,
        outside_tools,
        "`stream` and `astream` then make one whole call, which can be held.",
        "(self, *, async_api)",
    ),
    Patch(
        BaseTool,
        "arun",
        tools.arun_tool,
        outside_tools,
        _TOOL,
        "async (self, tool_input, *, tool_call_id)",
    ),
    Patch(
        BaseTool, "run", tools.run_tool, outside_tools, _TOOL, "(self, tool_input, *, tool_call_id)"
    ),
    Patch(
        ToolNode,
        "_arun_one",
        tools.arun_one,
        outside_tools,
        _NODE,
        "async (self, call, input_type, tool_runtime)",
    ),
    Patch(
        ToolNode,
        "_run_one",
        tools.run_one,
        outside_tools,
        _NODE,
        "(self, call, input_type, tool_runtime)",
    ),
    Patch(
        StructuredTool,
        "ainvoke",
        tools.ainvoke,
        outside_tools,
        "A sync tool takes a thread only once it is released, and not while it waits.",
        "async (self)",
    ),
    Patch(
        base,
        "_format_output",
        tools.note_value,
        tools.tool_values.get,
        "It has a tool's value, before that becomes a message's text.",
        "(content, artifact, tool_call_id, name, status)",
    ),
    as_a_key(BaseTool),
]
USES = [
    Use(base, "_handle_tool_error", "(e, *, flag)"),
    Use(BaseTool, "_filter_injected_args", "(self, tool_input)"),
    Use(_io, "read_channels", "(channels, select)"),
    *attributes(BaseChatModel, "_identifying_params _get_ls_params _resolve_model_profile"),
    *attributes(chat_models, "_BUILTIN_PROVIDERS _attempt_infer_model_provider"),
    *attributes(PregelLoop, "channels stream_keys tasks"),
    *attributes(PregelNode, "bound timeout retry_policy error_handler_node"),
]
