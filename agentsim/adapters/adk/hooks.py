"""Where ADK's agents and tools meet the gate.

The hooks sit inside the user's callbacks and plugins, which so run for mocks and replays too.
"""

import logging
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any, NamedTuple

from google.adk.agents import BaseAgent, ParallelAgent
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.exit_loop_tool import exit_loop
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.adk.tools.transfer_to_agent_tool import transfer_to_agent
from google.adk.utils._sync_runner import use_sync_callable_runner

from agentsim.adapters.adk.messages import entries, gate_id
from agentsim.adapters.common.runs import AgentRun, finder, logged_as, welcomer
from agentsim.adapters.common.sharing import hold
from agentsim.engine.calls import TurnAborted
from agentsim.engine.functions import in_thread
from agentsim.engine.resources import Resources
from agentsim.log.replies import ToolCall
from agentsim.log.values import capture

FRAMEWORK = "adk"
find, welcome = finder(FRAMEWORK), welcomer(FRAMEWORK)
ACTIONS = ("state_delta", "transfer_to_agent", "escalate", "skip_summarization", "route")


def is_news(record: logging.LogRecord) -> bool:
    """ADK logs a traceback for an abort or a cap, which the timeline shows as outcomes."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, TurnAborted | LlmCallsLimitExceededError) and find())


def hold_toolsets(resources: Resources, tools: Iterable[object]) -> None:
    for toolset in tools:
        if isinstance(toolset, BaseToolset):
            hold(resources, toolset, toolset.close)


async def run_agent(
    outer: AgentRun, original: Any, agent: BaseAgent, *args: Any, **options: Any
) -> AsyncGenerator[Any]:
    if not outer.bridge.is_away:  # A connection on another loop cannot outlast that.
        hold_toolsets(outer.gate.resources, getattr(agent, "tools", ()))
    apart = (
        outer.in_tool
        or outer.is_host
        or isinstance(agent.parent_agent, ParallelAgent)
        or (outer.is_root and outer.talk.is_workflow)
    )
    with outer.nested(agent, agent.name) if apart else nullcontext(outer) as run:
        async with aclosing(original(agent, *args, **options)) as events:
            async for event in events:
                run.undecided.update(map(gate_id, event.actions.requested_tool_confirmations))
                if run.has_unclaimed and event.content and event.content.role != "model":
                    run.settle(partial(entries, [event.content]))
                yield event


async def keep_toolsets(run: AgentRun, original: Any, runner: Any, toolsets: Any) -> None:
    if run.bridge.is_away:
        await original(runner, toolsets)
    else:
        hold_toolsets(run.gate.resources, toolsets)


def untimed(
    _: AgentRun, __: Any, runner: Any, context: Any, node_input: Any, timeout: float
) -> Any:
    return runner._run_node_loop(context, node_input)


def start_tool(run: AgentRun, original: Any, prepared: Any, work: Any) -> Any:
    task = original(prepared, work)
    run.starts_on(gate_id(prepared.function_call.id), task)
    return task


class _Done(NamedTuple):
    """A tool's value, with what its body asked of ADK through its context."""

    value: Any
    actions: dict[str, Any]


async def call_tool(
    run: AgentRun, original: Any, tool: Any, args: dict[str, Any], tool_context: Any
) -> Any:
    ran = False

    async def body() -> Any:
        nonlocal ran
        ran = True
        with use_sync_callable_runner(_off_the_loop):
            value = await original(tool, args=args, tool_context=tool_context)
        actions = tool_context.actions
        asked = {name: action for name in ACTIONS if (action := getattr(actions, name))}
        for wanted in actions.requested_tool_confirmations.values():
            asked["confirmation"] = {"hint": wanted.hint, "payload": wanted.payload}
        output, failed = _plain(tool, value)
        if not asked:
            return (
                value if output is value and not failed else logged_as(value, output, None, failed)
            )
        return logged_as(_Done(value, asked), output, {"actions": asked}, failed)

    steers = isinstance(tool, SetModelResponseTool) or (
        getattr(tool, "func", None) in (transfer_to_agent, exit_loop)
    )
    result = await run.tool(
        ToolCall(tool.name, args, gate_id(tool_context.function_call_id)),
        body,
        getattr(tool, "func", None),
        delegates=steers or isinstance(tool, AgentTool),
        rerun=steers,
    )
    done = result.value
    value, actions = done if isinstance(done, _Done) else (done, None)
    if not ran:
        _apply(actions or capture((result.data or {}).get("actions", {})), tool_context)
    if result.is_error and not (result.error is None and isinstance(value, dict)):
        raise run.failure(result)
    return value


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
    if "confirmation" in actions:
        tool_context.request_confirmation(**actions["confirmation"])
    for name in ACTIONS:
        if name == "state_delta":
            tool_context.state.update(actions.get(name, {}))
        elif name in actions:
            setattr(tool_context.actions, name, actions[name])


async def _off_the_loop(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    def call() -> Any:
        with use_sync_callable_runner(None):
            return function(**arguments)

    return await in_thread(call)


async def tell_the_model(run: AgentRun, original: Any, **options: Any) -> Any:
    handled = await original(**options)
    if handled is None and (text := run.unhandled(options["error"])) is not None:
        return {"error": text}
    return handled
