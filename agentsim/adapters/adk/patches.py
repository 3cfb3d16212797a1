"""Lists all that the adapter patches in ADK, and what else it relies on."""

from google.adk import runners
from google.adk.agents import BaseAgent
from google.adk.events import EventActions
from google.adk.flows.llm_flows.base_llm_flow import BaseLlmFlow
from google.adk.flows.llm_flows.tools import _caller, _error_handler
from google.adk.models import FallbackModel
from google.adk.sessions import InMemorySessionService
from google.adk.workflow import BaseNode, _node_runner

from agentsim.adapters.adk import hooks
from agentsim.adapters.adk.hooks import find_parent_run, find_run
from agentsim.adapters.adk.models import call_model
from agentsim.hooks.patching import Patch
from agentsim.hooks.shapes import Use, attributes

PATCHES = [
    Patch(
        BaseAgent,
        "run_async",
        hooks.run_agent,
        find_parent_run,
        "Each agent has its place in the log.",
        "async generator (self)",
    ),
    Patch(
        BaseLlmFlow,
        "_run_and_handle_error",
        call_model,
        find_run,
        "Each model call is held.",
        "async generator (self, response_generator, invocation_context, llm_request)",
    ),
    Patch(
        _caller,
        "_call_tool_async",
        hooks.call_tool,
        find_run,
        "Each tool call is held.",
        "async (tool, args, tool_context)",
    ),
    Patch(
        _error_handler,
        "run_on_tool_error_callbacks",
        hooks.on_tool_error,
        find_run,
        "A tool's failure that no callback takes goes to the model.",
        "async (*, error)",
    ),
    Patch(
        runners.Runner,
        "close",
        hooks.keep_toolsets,
        find_run,
        "An AgentTool closes its toolsets when it ends, though another call may be using them.",
        "async (self)",
    ),
    Patch(
        _node_runner.NodeRunner,
        "_run_node_loop_with_timeout",
        hooks.run_without_timeout,
        find_run,
        "A node's timeout cannot be stopped for a pause, so it is lifted.",
        "async (self, ctx, node_input, timeout)",
    ),
]
USES = [
    Use(BaseLlmFlow, "_get_llm", "async (self, invocation_context)"),
    Use(BaseNode, "_iter_static_children", "generator (self)"),
    Use(FallbackModel, "_delegate"),
    Use(_node_runner.NodeRunner, "_run_node_loop", "async (self, ctx, node_input)"),
    *attributes(EventActions, " ".join(hooks.ACTIONS)),
    *attributes(EventActions, "requested_tool_confirmations"),
    *attributes(InMemorySessionService, "sessions app_state user_state"),
]
FILTERED_LOGGERS = [runners.logger, _node_runner.logger]
