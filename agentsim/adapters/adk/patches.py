"""All that is changed in ADK."""

from google.adk import runners
from google.adk.agents import BaseAgent
from google.adk.events import EventActions
from google.adk.flows.llm_flows.base_llm_flow import BaseLlmFlow
from google.adk.flows.llm_flows.tools import _batch_executor, _caller, _error_handler
from google.adk.models import FallbackModel
from google.adk.sessions import InMemorySessionService
from google.adk.workflow import _node_runner

from agentsim.adapters.adk import hooks
from agentsim.adapters.adk.hooks import find, welcome
from agentsim.adapters.adk.models import call_model
from agentsim.adapters.common.patching import Patch
from agentsim.adapters.common.shapes import Use, attributes

PATCHES = [
    Patch(
        BaseAgent,
        "run_async",
        hooks.run_agent,
        welcome,
        "Each agent has its place in the log.",
        "async generator (self)",
    ),
    Patch(
        BaseLlmFlow,
        "_run_and_handle_error",
        call_model,
        find,
        "Each model call is held.",
        "async generator (self, response_generator, invocation_context, llm_request)",
    ),
    Patch(
        _caller,
        "_call_tool_async",
        hooks.call_tool,
        find,
        "Each tool call is held.",
        "async (tool, args, tool_context)",
    ),
    Patch(
        _batch_executor,
        "_start_execute_task",
        hooks.start_tool,
        find,
        "A pause waits for the calls that are on their way.",
        "(prepared_call, coro)",
    ),
    Patch(
        _error_handler,
        "run_on_tool_error_callbacks",
        hooks.tell_the_model,
        find,
        "A tool's failure that no callback takes goes to the model.",
        "async (*, error)",
    ),
    Patch(
        runners.Runner,
        "_cleanup_toolsets",
        hooks.keep_toolsets,
        find,
        "An AgentTool closes its toolsets when it ends, though another call may be using them.",
        "async (self, toolsets_to_close)",
    ),
    Patch(
        _node_runner.NodeRunner,
        "_run_node_loop_with_timeout",
        hooks.untimed,
        find,
        "A node's timeout cannot be stopped for a pause, so it is lifted.",
        "async (self, ctx, node_input, timeout)",
    ),
]
USES = [
    Use(BaseLlmFlow, "_get_llm", "async (self, invocation_context)"),
    Use(FallbackModel, "_delegate"),
    Use(_node_runner.NodeRunner, "_run_node_loop", "async (self, ctx, node_input)"),
    *attributes(EventActions, " ".join(hooks.ACTIONS)),
    *attributes(EventActions, "requested_tool_confirmations"),
    *attributes(InMemorySessionService, "sessions app_state user_state"),
]
FILTERED_LOGGERS = [runners.logger, _node_runner.logger]
