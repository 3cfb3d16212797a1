"""Hooks that put a LiveKit session's tools and handoffs behind the gate."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from livekit.agents import Agent, AgentTask, llm
from livekit.agents.llm.utils import make_function_call_output
from livekit.agents.voice import agent_activity
from livekit.agents.voice.agent import _pass_through_activity_task_info
from livekit.agents.voice.tool_executor import _ToolExecutor

from agentsim.adapters.common.runs import logged_as
from agentsim.adapters.livekit.session import TextSession, switches, task_started
from agentsim.engine.targets import ToolResult
from agentsim.log.replies import ToolCall
from agentsim.log.values import parse_or_text

_RUNS_AGAIN = {"runs_again": True}


@dataclass(frozen=True)
class _HandoffResult:
    """Holds what a tool returned, and the agents that it switched to.

    A fork may share it, because sessions run only copies of those agents.
    """

    returned: Any
    switched: list[Agent]

    def __deepcopy__(self, _: object) -> Self:
        return self


class _ToolExecution:
    """Runs a tool's body in a task, which outlasts the call if the body awaits an AgentTask."""

    def __init__(self, start: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        self.switched: list[Agent] = []
        self.awaits: asyncio.Future[Agent | None] = asyncio.get_running_loop().create_future()
        """This gets the AgentTask that the body awaits, or None if the body ends without one."""
        context = contextvars.copy_context()
        context.run(switches.set, self.switched)
        context.run(task_started.set, self.awaits)
        self.task = asyncio.create_task(self._run(start), context=context)
        _pass_through_activity_task_info(self.task)

    async def _run(self, start: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        try:
            return await start()
        finally:
            if not self.awaits.done():
                self.awaits.set_result(None)

    async def outcome(self, agent: Agent, executor: _ToolExecutor, call_id: str) -> Any:
        """Wait until the body ends or starts an AgentTask, and return the call's result."""
        try:
            started = await self.awaits
        except asyncio.CancelledError:
            running = executor._running_tasks.get(call_id)
            tasks = [self.task, *([running.exe_task] if running else [])]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            raise
        if started is not None and not self.task.done():
            return logged_as(None, f"Started the task {started.id}.", _RUNS_AGAIN)
        if isinstance(agent, AgentTask) and agent.done() and not self.task.exception():
            return logged_as(None, self.task.result(), _RUNS_AGAIN)
        if isinstance(self.task.exception(), llm.StopResponse):
            return logged_as(None, None, {"no_reply": True})
        value = self.task.result()
        if isinstance(value, llm.ToolResult):
            return logged_as(value, value.output, {"no_reply": not value.reply_required})
        items = list(value) if isinstance(value, (list, tuple)) else [value]
        others = [item for item in items if not isinstance(item, Agent)]
        if len(others) == len(items) and not self.switched:
            return _with_mcp_text(value)
        output = others[0] if len(others) == 1 else others or None
        return logged_as(_HandoffResult(value, list(self.switched)), output, _RUNS_AGAIN)


async def execute(
    session: TextSession, original: Any, executor: _ToolExecutor, **options: Any
) -> Any:
    acting = agent_activity._AgentActivityContextVar.get().agent
    if (run := await session.run_for(acting)) is None:
        raise llm.StopResponse
    call, start = options["run_ctx"].function_call, partial(original, executor, **options)
    ran: list[_ToolExecution] = []

    async def body() -> Any:
        ran[:] = [_ToolExecution(start)]
        return await ran[0].outcome(acting, executor, call.call_id)

    try:
        result = await run.tool(ToolCall(call.name, call.arguments, call.call_id), body)
    except asyncio.CancelledError:
        raise llm.StopResponse from None  # LiveKit would log it as the tool's failure.
    if result.data == _RUNS_AGAIN and not isinstance(result.value, _HandoffResult):
        # No log can hold an agent or a task under way, so only the body can bring one back.
        if ran or run.gate.allow_real:
            return await (ran[0].task if ran else start())
        run.gate.error(f"{call.name} has to run again to change agents, but allow_real is off.")
    if isinstance(result.value, _HandoffResult):
        for agent in () if ran else result.value.switched:
            session.update_agent(agent)
        return result.value.returned
    return _return_value(result, call)


def _with_mcp_text(value: Any) -> Any:
    """Return `value`. If it is an MCP server's text in a block of JSON, only the text is logged."""
    is_block = isinstance(value, str) and value.startswith('{"type":"text"')
    block = parse_or_text(value) if is_block else None
    return logged_as(value, block["text"]) if isinstance(block, dict) and "text" in block else value


def _return_value(result: ToolResult, call: llm.FunctionCall) -> Any:
    """Return or raise what LiveKit expects of a tool for `result`."""
    if isinstance(result.error, llm.StopResponse):
        raise result.error
    if result.error is not None:
        # The model gets LiveKit's wording. A ToolError keeps LiveKit from logging the traceback,
        # which our log already has.
        told = make_function_call_output(fnc_call=call, output=None, exception=result.error)
        raise llm.ToolError(told.fnc_call_out.output)
    if result.is_error:
        raise llm.ToolError(result.output)
    if result.data and result.data.get("no_reply"):
        return llm.ToolResult(result.output, reply_required=False)
    return result.value
