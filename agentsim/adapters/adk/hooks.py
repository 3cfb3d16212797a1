"""Where ADK's agents, model calls and tools meet the gate.

The hooks sit inside the user's callbacks and plugins, which so run for mocks and replays too.
"""

import logging
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, nullcontext
from typing import Any, NamedTuple

from google.adk import runners
from google.adk.agents import BaseAgent, ParallelAgent
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.flows.llm_flows.base_llm_flow import BaseLlmFlow
from google.adk.flows.llm_flows.tools import _caller, _error_handler
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.exit_loop_tool import exit_loop
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.adk.tools.transfer_to_agent_tool import transfer_to_agent
from google.adk.utils._sync_runner import use_sync_callable_runner
from google.adk.workflow import _node_runner

from agentsim.adapters.adk.messages import entries, gate_id, hosted_names, read, specs, write
from agentsim.adapters.common.chats import Snapshot
from agentsim.adapters.common.hooks import intercept
from agentsim.adapters.common.link import Link, finder, logged_as
from agentsim.adapters.common.sharing import hold
from agentsim.engine.calls import TurnAborted
from agentsim.engine.functions import in_thread
from agentsim.engine.resources import Resources
from agentsim.log.replies import ToolCall
from agentsim.log.values import capture

FRAMEWORK = "adk"
_find = finder(FRAMEWORK)
_ACTIONS = ("state_delta", "transfer_to_agent", "escalate", "skip_summarization", "route")


def _is_news(record: logging.LogRecord) -> bool:
    """ADK logs a traceback for an abort or a cap, which the timeline shows as outcomes."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, TurnAborted | LlmCallsLimitExceededError) and _find())


runners.logger.addFilter(_is_news)
_node_runner.logger.addFilter(_is_news)


def hold_toolsets(resources: Resources, tools: Iterable[object]) -> None:
    for toolset in tools:
        if isinstance(toolset, BaseToolset):
            hold(resources, toolset, toolset.close)


@intercept(BaseAgent, "run_async", _find)
async def _run_agent(
    outer: Link, original: Any, agent: BaseAgent, *args: Any, **options: Any
) -> AsyncGenerator[Any]:
    hold_toolsets(outer.gate.resources, getattr(agent, "tools", ()))
    apart = (
        outer.in_tool
        or isinstance(agent.parent_agent, ParallelAgent)
        or (outer.is_root and outer.talk.is_workflow)
    )
    with outer.nested(agent, agent.name) if apart else nullcontext(outer) as link:
        async with aclosing(original(agent, *args, **options)) as events:
            async for event in events:
                if link.has_unclaimed and event.content and event.content.role != "model":
                    link.settle(Snapshot([event.content], entries))
                yield event


@intercept(runners.Runner, "_cleanup_toolsets", _find)
async def _keep_toolsets(link: Link, _: Any, __: Any, toolsets: Iterable[object]) -> None:
    """An AgentTool closes its toolsets when it ends, though another call may be using them."""
    hold_toolsets(link.gate.resources, toolsets)


@intercept(_node_runner.NodeRunner, "_run_node_loop_with_timeout", _find)
def _untimed(_: Link, __: Any, runner: Any, context: Any, node_input: Any, timeout: float) -> Any:
    """A node's timeout cannot be stopped for a pause, so it is lifted."""
    return runner._run_node_loop(context, node_input)


@intercept(BaseLlmFlow, "_run_and_handle_error", _find)
def _call_model(
    link: Link, original: Any, flow: Any, _: Any, context: Any, request: Any, *args: Any, **kw: Any
) -> Any:
    # The generator that ADK passes has not started, and would do for only one attempt.
    async def responses() -> AsyncGenerator[LlmResponse]:
        link.acting(context.agent, context.agent.name)
        transcript = Snapshot(request.contents, entries, request.config.system_instruction)
        for name in hosted_names(request):
            link.offers_hosted(name)
        chat = link.chat(transcript, specs(request))

        async def ask() -> list[LlmResponse]:
            stream = context.run_config.streaming_mode.name == "SSE"
            llm = await flow._get_llm(context)
            return [piece async for piece in llm.generate_content_async(request, stream=stream)]

        for response in write(*await link.model(chat, ask, read)):
            yield response

    return original(flow, responses(), context, request, *args, **kw)


class _Done(NamedTuple):
    """A tool's value, with what its body asked of ADK through its context."""

    value: Any
    actions: dict[str, Any]


@intercept(_caller, "_call_tool_async", _find)
async def _call_tool(
    link: Link, original: Any, tool: Any, args: dict[str, Any], tool_context: Any
) -> Any:
    ran = False

    async def body() -> Any:
        nonlocal ran
        ran = True
        with use_sync_callable_runner(_off_the_loop):
            value = await original(tool, args=args, tool_context=tool_context)
        actions = tool_context.actions
        asked = {name: action for name in _ACTIONS if (action := getattr(actions, name))}
        output, failed = _plain(tool, value)
        if not asked:
            return (
                value if output is value and not failed else logged_as(value, output, None, failed)
            )
        return logged_as(_Done(value, asked), output, {"actions": asked}, failed)

    steers = isinstance(tool, SetModelResponseTool) or (
        getattr(tool, "func", None) in (transfer_to_agent, exit_loop)
    )
    result = await link.tool(
        ToolCall(tool.name, args, gate_id(tool_context.function_call_id)),
        body,
        delegates=steers or isinstance(tool, AgentTool),
        rerun=steers,
    )
    done = result.value
    if not isinstance(done, _Done):
        done = _Done(done, capture((result.data or {}).get("actions", {})))
    if not ran:
        _apply(done.actions, tool_context)
    if result.is_error and not (result.error is None and isinstance(done.value, dict)):
        raise link.failure(result)
    return done.value


def _plain(tool: Any, value: Any) -> tuple[Any, bool]:
    """The output for the log, and whether it is ADK's or an MCP server's way to fail."""
    if not isinstance(value, dict):
        return value, False
    if hasattr(tool, "raw_mcp_tool") and isinstance(value.get("content"), list):
        texts = [block.get("text") for block in value["content"]]
        plain = "\n".join(texts) if None not in texts else value
        return plain, bool(value.get("isError") or value.get("is_error"))
    refused = value.keys() == {"error"} and str(value["error"]).startswith("Invoking `")
    return (value["error"], True) if refused else (value, False)


def _apply(actions: dict[str, Any], tool_context: Any) -> None:
    for name in _ACTIONS:
        if name == "state_delta":
            tool_context.state.update(actions.get(name, {}))
        elif name in actions:
            setattr(tool_context.actions, name, actions[name])


async def _off_the_loop(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    def call() -> Any:
        with use_sync_callable_runner(None):
            return function(**arguments)

    return await in_thread(call)


@intercept(_error_handler, "run_on_tool_error_callbacks", _find)
async def _tell_the_model(link: Link, original: Any, **options: Any) -> Any:
    handled = await original(**options)
    if handled is None and (text := link.unhandled(options["error"])) is not None:
        return {"error": text}
    return handled
