"""Lists all that the adapter patches in the OpenAI Agents SDK, and what else it relies on."""

from agents import (
    FunctionTool,
    Handoff,
    MultiProvider,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    run,
    tool,
)
from agents.run_internal import run_loop, tool_execution
from agents.run_internal.oai_conversation import OpenAIServerConversationTracker

from agentsim.adapters.openai_agents import hooks, models
from agentsim.adapters.openai_agents.hooks import find_parent_run, find_run
from agentsim.hooks.patching import Patch, as_a_key
from agentsim.hooks.shapes import Use, attributes

_RUN = "A run that a tool starts is a sub-agent."
_MODEL = "Each attempt at a model call is held."
_RAW = "The SDK drops a reply's finish reason and the name of its model."

PATCHES = [
    Patch(
        run.AgentRunner,
        "run",
        hooks.run_agent,
        find_parent_run,
        _RUN,
        "async (self, starting_agent)",
    ),
    Patch(
        run,
        "start_streaming",
        hooks.run_streamed,
        find_parent_run,
        _RUN,
        "async (*, starting_agent)",
    ),
    Patch(
        run_loop,
        "maybe_filter_model_input",
        hooks.note_input,
        find_run,
        "The log names the agent that acts.",
        "async (*, agent, input_items)",
    ),
    Patch(
        run_loop,
        "get_handoffs",
        hooks.list_handoffs,
        find_run,
        "A handoff is held as a call.",
        "async (agent, context_wrapper)",
    ),
    Patch(
        MultiProvider,
        "get_model",
        models.get_model,
        find_run,
        "A replay needs no API key.",
        "(self, model_name)",
    ),
    Patch(
        run_loop,
        "get_response_with_retry",
        models.respond,
        find_run,
        _MODEL,
        "async (*, get_response, timeout)",
    ),
    Patch(
        run_loop,
        "stream_response_with_retry",
        models.stream,
        find_run,
        _MODEL,
        "async generator (*, get_stream, timeout)",
    ),
    Patch(
        OpenAIResponsesModel,
        "_fetch_response",
        models.fetch,
        models.fetched.get,
        _RAW,
        "async (self)",
    ),
    Patch(
        OpenAIChatCompletionsModel,
        "_fetch_response",
        models.fetch,
        models.fetched.get,
        _RAW,
        "async (self)",
    ),
    Patch(
        OpenAIServerConversationTracker,
        "track_server_items",
        models.track_reply,
        find_run,
        "A server that keeps the conversation is sent the replies that it did not give.",
        "(self, model_response)",
    ),
    Patch(
        tool_execution,
        "_invoke_function_tool_with_metadata",
        hooks.invoke_tool,
        find_run,
        "Each tool call is held, outside its timeout.",
        "async (*, function_tool, context, arguments)",
    ),
    as_a_key(FunctionTool),
]
# We read a request from the variables of the SDK's function that sends it.
_REQUEST = (
    *("model", "filtered", "all_tools", "handoffs", "model_settings", "output_schema"),
    *("previous_response_id", "conversation_id", "prompt_config", "run_config"),
)
USES = [
    Use(run_loop, "get_new_response", variables=_REQUEST),
    Use(run_loop, "run_single_turn_streamed", variables=_REQUEST),
    Use(OpenAIServerConversationTracker, "rewind_input", "(self, items)"),
    Use(
        tool,
        "maybe_invoke_function_tool_failure_error_function",
        "async (*, function_tool, context, error)",
    ),
    Use(tool._FailureHandlingFunctionToolInvoker, "_invoke_tool_impl"),
    Use(tool, "_FunctionToolInvocationResult"),
    Use(tool, "get_function_tool_origin", "(function_tool)"),
    Use(tool.ToolOriginType, "AGENT_AS_TOOL"),
    *attributes(tool._FunctionToolInvocationResult, "output is_sdk_generated_error"),
    *attributes(FunctionTool, "_agent_instance on_invoke_tool"),
    *attributes(FunctionTool, "timeout_seconds timeout_behavior timeout_error_function"),
    *attributes(Handoff, "on_invoke_handoff failure_error_function get_transfer_message"),
]
