"""Moving the run on, and answering its pending calls."""

import dataclasses
from typing import Literal

from agentsim.engine.targets import PendingCall
from agentsim.errors import StateError, UsageError
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import capture
from agentsim.notebook.commands.registry import command
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen import typed_text
from agentsim.notebook.screen.cards import blank_arguments
from agentsim.notebook.screen.patches import Data
from agentsim.runtime.commands import Answer, Decide, Pause, Say, Step, Stop
from agentsim.simulator.commands import Edit


@command
async def say(state: PanelState, text: str) -> None:
    if not text.strip():
        raise UsageError("Type a message first.")
    await state.send(Say(text))


@command
async def step(state: PanelState, call: int | None) -> None:
    await state.send(Pause())
    if call is not None or state.cell.status not in ("idle", "aborted") or _awaits_start(state):
        await state.send(Step(call))  # A quick click may come after the last call has ended.


def _awaits_start(state: PanelState) -> bool:
    return state.view.live.awaits_start


@command
async def decide(state: PanelState, call: int, approved: bool, reason: str) -> None:
    await state.send(Decide(approved, reason, call))


@command
async def run(state: PanelState, seen: list[int] | None = None) -> None:
    await state.view.player.click("run", _seen(state, seen))


@command
async def play(state: PanelState, seen: list[int] | None = None) -> None:
    await state.view.player.click("play", _seen(state, seen))


def _seen(state: PanelState, on_the_page: list[int] | None) -> list[int]:
    """Return the steps whose breakpoints had been shown. The page may be behind what was sent."""
    sent = state.view.live.breakpoints_seen
    return [step for step in sent if on_the_page is None or step in on_the_page]


@command
async def pause(state: PanelState) -> None:
    await state.send(Pause())


@command
async def stop(state: PanelState) -> None:
    state.experiments.stop()
    await state.send(Stop())


@command
async def set_speed(state: PanelState, speed: float) -> None:
    state.view.player.speed = speed


@command
async def break_before(state: PanelState, tool: str, on: bool) -> None:
    tools = state.view.player.breakpoints.tools
    state.view.player.break_on(tools=tools | {tool} if on else tools - {tool})


@command
async def break_on(state: PanelState, error: bool | None, repeat: bool | None) -> None:
    state.view.player.break_on(error=error, repeat=repeat)


@command
async def set_policy(
    state: PanelState,
    dial: Literal["on", "enforce", "threshold", "soft_warnings"],
    value: bool | int,
) -> None:
    if isinstance(value, bool) != (dial in ("on", "enforce")) or value > 10_000:
        raise UsageError(f"{dial} cannot be {value!r:.40}.")
    policy = state.cell.repeats or state.view.policy
    if dial == "on":
        state.cell.repeats = policy if value else None
    else:
        change: Data = {dial: value}
        state.cell.repeats = dataclasses.replace(policy, **change)


def _pending(state: PanelState, call: int, kind: Literal["model", "tool"]) -> PendingCall:
    chosen = state.view.live.pending_call(call)
    if chosen.kind != kind:
        raise StateError(f"Step {call} is no {kind} call.")
    return chosen


@command
async def answer_tool(state: PanelState, call: int, text: str, is_error: bool) -> None:
    _pending(state, call, "tool")
    result = typed_text.read_result(text, is_error)
    await state.send(Answer(result, call))


@command
async def answer_model(
    state: PanelState, call: int, text: str, tools: list[str], arguments: list[str]
) -> None:
    _pending(state, call, "model")
    if len(tools) != len(arguments) or not (tools or text.strip()):
        raise UsageError("Write a reply, or add a tool call with its arguments.")
    calls = list(map(ToolCall, tools, map(typed_text.read_arguments, arguments)))
    await state.send(Answer(Reply(text or None, calls), call))


@command
async def callable_tools(state: PanelState, call: int) -> list[list[str]]:
    specs = state.view.inspector.request(call).tools
    return [[spec.name, typed_text.as_json(capture(blank_arguments(spec)))] for spec in specs]


@command
async def read_arguments(state: PanelState, call: int) -> str:
    return typed_text.write_result(_pending(state, call, "tool").arguments)


@command
async def edit_arguments(state: PanelState, call: int, text: str) -> None:
    _pending(state, call, "tool")
    await state.send(Edit(typed_text.read_arguments(text), call))
