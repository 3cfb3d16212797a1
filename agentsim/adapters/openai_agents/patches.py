"""All that is changed in the OpenAI Agents SDK."""

from agents import (
    FunctionTool,
    MultiProvider,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    run,
)
from agents.run_internal import run_loop, tool_execution
from agents.run_internal.oai_conversation import OpenAIServerConversationTracker

from agentsim.adapters.common.patching import Patch, as_a_key
from agentsim.adapters.openai_agents import hooks, models
from agentsim.adapters.openai_agents.hooks import find, welcome

_RUN = "A run that a tool starts is a sub-agent."
_MODEL = "Each attempt at a model call is held."
_ENDING = "The SDK drops a reply's finish reason and the name of its model."

PATCHES = [
    Patch(run.AgentRunner, "run", hooks.run_agent, welcome, _RUN),
    Patch(run, "start_streaming", hooks.run_streamed, welcome, _RUN),
    Patch(run_loop, "maybe_filter_model_input", hooks.note_input, find, "It shows who acts."),
    Patch(run_loop, "get_handoffs", hooks.list_handoffs, find, "A handoff is held as a call."),
    Patch(MultiProvider, "get_model", models.get_model, find, "A replay needs no API key."),
    Patch(run_loop, "get_response_with_retry", models.respond, find, _MODEL),
    Patch(run_loop, "stream_response_with_retry", models.stream, find, _MODEL),
    Patch(OpenAIResponsesModel, "_fetch_response", models.fetch, models.fetched.get, _ENDING),
    Patch(OpenAIChatCompletionsModel, "_fetch_response", models.fetch, models.fetched.get, _ENDING),
    Patch(
        OpenAIServerConversationTracker,
        "track_server_items",
        models.track_reply,
        find,
        "A server that keeps the conversation is sent the replies that it did not give.",
    ),
    Patch(
        tool_execution._FunctionToolBatchExecutor,
        "_run_single_tool",
        hooks.start_tool,
        find,
        "A pause waits for the calls that are on their way.",
    ),
    Patch(
        tool_execution,
        "_invoke_function_tool_with_metadata",
        hooks.invoke_tool,
        find,
        "Each tool call is held, outside its timeout.",
    ),
    as_a_key(FunctionTool),
]
