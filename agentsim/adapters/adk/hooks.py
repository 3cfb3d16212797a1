"""Hooks that put ADK's agents and tools behind the gate.

They sit inside the user's callbacks and plugins, so those run for mocks and replays too.
"""

import copy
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

from agentsim.adapters.adk.messages import entries, logged_id
from agentsim.adapters.common.runs import AgentRun, logged_as, run_finder, starter_finder
from agentsim.adapters.common.sharing import hold
from agentsim.engine.targets import TurnAborted
from agentsim.log.replies import ToolCall
from agentsim.log.values import capture
from agentsim.runtime.resources import Resources
from agentsim.runtime.threads import in_thread

FRAMEWORK = "adk"
find_run, find_parent_run = run_finder(FRAMEWORK), starter_finder(FRAMEWORK)
ACTIONS = ("state_delta", "transfer_to_agent", "escalate", "skip_summarization", "route")


def should_log(record: logging.LogRecord) -> bool:
    """Drop ADK's traceback for an abort or a cap, since the timeline shows both as outcomes."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, TurnAborted | LlmCallsLimitExceededError) and find_run())


def hold_toolsets(resources: Resources, tools: Iterable[object]) -> None:
    for toolset in tools:
        if isinstance(toolset, BaseToolset):
            hold(resources, toolset, toolset.close)


async def run_agent(
    outer: AgentRun, original: Any, agent: BaseAgent, *args: Any, **options: Any
) -> AsyncGenerator[Any]:
    """Run an agent as a part of the current run, or as a sub-agent if it runs apart from that."""
    if not outer.portal.is_away:  # A connection on another loop cannot outlast that.
        hold_toolsets(outer.gate.resources, getattr(agent, "tools", ()))
    is_nested = (
        outer.gate.current_call() is not None
        or outer.is_host
        or isinstance(agent.parent_agent, ParallelAgent)
        or (outer.is_root and outer.conversation.is_workflow)
    )
    with outer.nested(agent, agent.name) if is_nested else nullcontext(outer) as run:
        async with aclosing(original(agent, *args, **options)) as events:
            async for event in events:
                run.undecided.update(map(logged_id, event.actions.requested_tool_confirmations))
                if event.content and event.content.role != "model":
                    run.settle(partial(entries, [event.content]))
                yield event


async def keep_toolsets(run: AgentRun, original: Any, runner: Any) -> None:
    """Close a runner, but leave its toolsets open: `run_agent` has given them to the simulator."""
    if not run.portal.is_away:
        runner = copy.copy(runner)
        runner.agent = BaseAgent(name="without_toolsets")
    await original(runner)


def run_without_timeout(
    _: AgentRun, __: Any, runner: Any, context: Any, node_input: Any, timeout: float
) -> Any:
    return runner._run_node_loop(context, node_input)


class _ValueWithActions(NamedTuple):
    """Holds a tool's value and the actions that it set on its context, which a fork must repeat."""

    value: Any
    actions: dict[str, Any]


async def call_tool(
    run: AgentRun, original: Any, tool: Any, args: dict[str, Any], tool_context: Any
) -> Any:
    ran = False

    async def body() -> Any:
        nonlocal ran
        ran = True
        with use_sync_callable_runner(_run_in_thread):
            value = await original(tool, args=args, tool_context=tool_context)
        actions = tool_context.actions
        asked = {name: action for name in ACTIONS if (action := getattr(actions, name))}
        for wanted in actions.requested_tool_confirmations.values():
            asked["confirmation"] = {"hint": wanted.hint, "payload": wanted.payload}
        output, failed = _logged_output(tool, value)
        if not asked:
            return (
                value if output is value and not failed else logged_as(value, output, None, failed)
            )
        return logged_as(_ValueWithActions(value, asked), output, {"actions": asked}, failed)

    controls_flow = isinstance(tool, SetModelResponseTool) or (
        getattr(tool, "func", None) in (transfer_to_agent, exit_loop)
    )
    result = await run.tool(
        ToolCall(tool.name, args, logged_id(tool_context.function_call_id)),
        body,
        getattr(tool, "func", None),
        delegates=controls_flow or isinstance(tool, AgentTool),
        rerun=controls_flow,
    )
    done = result.value
    value, actions = done if isinstance(done, _ValueWithActions) else (done, None)
    if not ran:
        _apply_actions(actions or capture((result.data or {}).get("actions", {})), tool_context)
    if result.is_error and not (result.error is None and isinstance(value, dict)):
        raise run.failure(result)
    return value


def _logged_output(tool: Any, value: Any) -> tuple[Any, bool]:
    """Return the output to log, and whether ADK or an MCP server means it as a failure."""
    if not isinstance(value, dict):
        return value, False
    if hasattr(tool, "raw_mcp_tool") and isinstance(value.get("content"), list):
        texts = [block.get("text") for block in value["content"]]
        plain = "\n".join(texts) if None not in texts else value
        return plain, bool(value.get("isError") or value.get("is_error"))
    refused = value.keys() == {"error"} and str(value["error"]).startswith("Invoking `")
    return (value["error"], True) if refused else (value, False)


def _apply_actions(actions: dict[str, Any], tool_context: Any) -> None:
    """Repeat the actions of a tool whose body did not run."""
    if "confirmation" in actions:
        tool_context.request_confirmation(**actions["confirmation"])
    for name in ACTIONS:
        if name == "state_delta":
            tool_context.state.update(actions.get(name, {}))
        elif name in actions:
            setattr(tool_context.actions, name, actions[name])


async def _run_in_thread(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Run a sync tool in a thread. ADK would run it on the loop, and block the simulator."""

    def call() -> Any:
        with use_sync_callable_runner(None):
            return function(**arguments)

    return await in_thread(call)


async def on_tool_error(run: AgentRun, original: Any, **options: Any) -> Any:
    """Give the model the text of a failure that no callback handles. ADK would end the run."""
    handled = await original(**options)
    if handled is None and (text := run.unhandled(options["error"])) is not None:
        return {"error": text}
    return handled
