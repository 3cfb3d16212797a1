"""All that a browser can ask for. It may be a stranger's, so each argument's type is checked.

No command evaluates text or opens a path. All run on the simulator's loop.
"""

import asyncio
import dataclasses
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from agentsim.engine.calls import Call
from agentsim.errors import MockError, StateError, UsageError
from agentsim.log.events import Event, starts_turn
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import as_text, capture
from agentsim.notebook import details, transfers, typed_text
from agentsim.notebook.branches import comparison, position
from agentsim.notebook.cards import blank_arguments
from agentsim.notebook.desk import Desk
from agentsim.notebook.patches import Data
from agentsim.notebook.python_source import python_for
from agentsim.notebook.toggles import is_data
from agentsim.notebook.transfers import Download
from agentsim.notebook.trees import clip
from agentsim.notebook.windows import Filter, Page, Show
from agentsim.recording import Recording
from agentsim.simulator.travel import Destination

Command = TypeVar("Command", bound=Callable[..., Awaitable[Any]])

_LONGEST_NAME = 40
_LONGEST_SOURCE = 200_000
_commands: dict[str, Callable[..., Awaitable[Any]]] = {}


def command(function: Command) -> Command:
    _commands[function.__name__] = function
    return function


@functools.cache
def _form(name: str) -> type[BaseModel]:
    """A command's arguments, after the desk. All are required."""
    hints = _commands[name].__annotations__
    fields: Data = {
        key: (hint, ...) for key, hint in hints.items() if key not in ("desk", "return")
    }
    return create_model(name, __config__=ConfigDict(strict=True, extra="forbid"), **fields)


async def perform(desk: Desk, name: str, arguments: Data, data: bytes) -> Any:
    if name not in _commands:
        raise UsageError(f"The panel has no command {name!r:.60}.")
    arguments = arguments | {"data": data} if data else arguments
    try:
        _form(name).model_validate(arguments)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise UsageError(f"Cannot {name}: {where:.60}: {problem['msg']}.") from None
    return await _commands[name](desk, **arguments)


# Stepping


@command
async def say(desk: Desk, text: str) -> None:
    if not text.strip():
        raise UsageError("Type a message first.")
    await desk.cell._say(text, desk.screen.player.caller())


@command
async def step(desk: Desk, call: int | None) -> None:
    await desk.screen.player._pause()
    await desk.cell._step(call, None, desk.screen.player.caller())


@command
async def run(desk: Desk) -> None:
    await desk.screen.player._run()


@command
async def play(desk: Desk) -> None:
    await desk.screen.player._play()


@command
async def pause(desk: Desk) -> None:
    await desk.screen.player._pause()


@command
async def stop(desk: Desk) -> None:
    await desk.cell._stop()


@command
async def set_speed(desk: Desk, speed: float) -> None:
    desk.screen.player.speed = speed


@command
async def break_before(desk: Desk, tool: str, on: bool) -> None:
    tools = desk.screen.player.breakpoints.tools
    desk.screen.player.break_on(tools=tools | {tool} if on else tools - {tool})


@command
async def break_on(desk: Desk, error: bool | None, repeat: bool | None) -> None:
    desk.screen.player.break_on(error=error, repeat=repeat)


@command
async def set_policy(
    desk: Desk, dial: Literal["on", "enforce", "threshold", "soft_warnings"], value: bool | int
) -> None:
    if isinstance(value, bool) != (dial in ("on", "enforce")) or value > 10_000:
        raise UsageError(f"{dial} cannot be {value!r:.40}.")
    policy = desk.cell.repeats or desk.screen.policy
    if dial == "on":
        desk.cell.repeats = policy if value else None
    else:
        change: Data = {dial: value}
        desk.cell.repeats = dataclasses.replace(policy, **change)


# Pending calls


def _pending(desk: Desk, call: int, kind: Literal["model", "tool"]) -> Call:
    chosen = desk.cell._core.session.choose(call)[0]
    if (chosen.tool is None) != (kind == "model"):
        raise StateError(f"Step {call} is no {kind} call.")
    return chosen


@command
async def answer_tool(desk: Desk, call: int, text: str, is_error: bool) -> None:
    _pending(desk, call, "tool")
    result = typed_text.read_result(text, is_error)
    await desk.cell._answer(result, call, desk.screen.player.caller())


@command
async def answer_model(
    desk: Desk, call: int, text: str, tools: list[str], arguments: list[str]
) -> None:
    _pending(desk, call, "model")
    if len(tools) != len(arguments) or not (tools or text.strip()):
        raise UsageError("Write a reply, or add a tool call with its arguments.")
    calls = list(map(ToolCall, tools, map(typed_text.read_arguments, arguments)))
    await desk.cell._answer(Reply(text or None, calls), call, desk.screen.player.caller())


@command
async def callable_tools(desk: Desk, call: int) -> list[list[str]]:
    specs = details.chat_at(desk.cell._core.session.gate, call).tools
    return [[spec.name, typed_text.as_json(capture(blank_arguments(spec)))] for spec in specs]


@command
async def read_arguments(desk: Desk, call: int) -> str:
    return typed_text.write_result(_pending(desk, call, "tool").arguments)


@command
async def edit_arguments(desk: Desk, call: int, text: str) -> None:
    _pending(desk, call, "tool")
    await desk.cell._edit(typed_text.read_arguments(text), call, desk.screen.player.caller())


# Mocks


@command
async def choose_mock(desk: Desk, tool: str, name: str | None) -> None:
    desk.cell.mocks.choose(tool, name)


@command
async def read_mock(desk: Desk, tool: str) -> Data:
    """What the editor starts from: the mock that is on, or else the tool's latest output."""
    mocks = desk.cell.mocks
    mock, name = mocks.get(tool), mocks.chosen(tool)
    if name is not None and is_data(mock):
        return {
            "name": name,
            "text": typed_text.write_result(mock),
            "is_error": isinstance(mock, BaseException),
            "removable": name in mocks._added.get(tool, ()),
        }
    outputs = (
        event.output
        for event in reversed(desk.cell._core.session.gate.events)
        if event.kind == "function_call_output" and not event.is_error and event.source != "guard"
        if tool in (event.tool, f"{event.agent}.{event.tool}")
    )
    try:
        text = typed_text.write_result(next(outputs, ""))
    except UsageError:
        text = ""  # too long to start from
    return {"name": _free_name(desk, tool, "custom"), "text": text, "is_error": False}


@command
async def save_mock(desk: Desk, tool: str, name: str, text: str, is_error: bool) -> None:
    if not 0 < len(name.strip()) <= _LONGEST_NAME:
        raise MockError(f"Give the mock a name of 1 to {_LONGEST_NAME} characters.")
    if tool not in desk.cell.mocks._keys():
        # With a toolset still closed, any name would pass, and then fail every step.
        desk.cell._core.settings.catalog.check(tool, final=True)
    desk.cell.mocks.add(tool, name.strip(), typed_text.read_result(text, is_error))


@command
async def remove_mock(desk: Desk, tool: str, name: str) -> None:
    desk.cell.mocks.remove(tool, name)


@command
async def mock_from_row(desk: Desk, row: int) -> None:
    _, output = details.call_of(desk.cell._core.session.gate.events, row)
    if output is None or output.tool is None:
        raise StateError("That call has no output yet.")
    value = capture(output.output)
    mock = typed_text.read_result(as_text(value), True) if output.is_error else value
    desk.cell.mocks.add(output.tool, _free_name(desk, output.tool, f"step {output.step}"), mock)


def _free_name(desk: Desk, tool: str, name: str) -> str:
    taken = desk.cell.mocks.options(tool)
    names = (name, *(f"{name} ({n})" for n in range(2, len(taken) + 2)))
    return next(free for free in names if free not in taken)


@command
async def python(desk: Desk) -> Data:
    source = await asyncio.to_thread(python_for, desk.cell)
    return {"text": source[:_LONGEST_SOURCE], "cut": len(source) > _LONGEST_SOURCE}


# Time travel


async def _rewind(desk: Desk, destination: Destination | None) -> None:
    await desk.cell._core.rewind(destination, desk.screen.player.caller())


def _branch(desk: Desk, index: int) -> Recording:
    if not 0 <= index < len(desk.cell.branches):
        raise StateError(f"There is no branch {index + 1}.")
    return desk.cell.branches[index]


@command
async def reset(desk: Desk) -> None:
    await _rewind(desk, None)


@command
async def back(desk: Desk) -> None:
    async with desk.going_back:  # Each of several quick clicks starts where the last one ended.
        if (at := position(desk.cell._core.session.gate)) > 1:
            await _rewind(desk, Destination(at - 1))


@command
async def go_to(desk: Desk, at: int) -> None:
    """Back in this run, or forward along the branch or the recording that it is the start of."""
    session, branches = desk.cell._core.session, desk.screen.branches
    branches.update(desk.cell.branches, session.gate.events)
    ahead, replay = branches.ahead, session.gate.replay
    if at <= position(session.gate):
        await _rewind(desk, Destination(at))
    elif ahead is not None and at <= ahead.end:
        await _rewind(desk, Destination(at, branch=_branch(desk, ahead.index)))
    elif replay is not None and replay.following:
        await session.run(None, desk.screen.player.caller(), lambda call: call.step >= at, None)
    else:
        raise StateError(f"This run has not reached step {at}.")


@command
async def fork(desk: Desk, row: int, message: str | None) -> None:
    event = details.event_at(desk.cell._core.session.gate.events, row)
    await _rewind(desk, Destination(event.step, message=message))


@command
async def read_message(desk: Desk, row: int) -> str:
    event = details.event_at(desk.cell._core.session.gate.events, row)
    if not starts_turn(event) or len(event.text or "") > typed_text.LONGEST_EDIT:
        raise StateError("That row is no user message that can be edited here.")
    return event.text or ""


@command
async def switch_branch(desk: Desk, index: int) -> None:
    await _rewind(desk, Destination(branch=_branch(desk, index)))


@command
async def compare(desk: Desk, left: int | None, right: int | None) -> Data:
    def events(index: int | None) -> Sequence[Event]:
        return (desk.cell if index is None else _branch(desk, index)).events

    return await asyncio.to_thread(comparison, events(left), events(right))


# Reading


@command
async def set_filter(desk: Desk, show: Show, tool: str, search: str) -> None:
    desk.screen.filter = Filter(show, tool[:1000], search[:1000])
    desk.screen.timeline.restrict(desk.screen.filter)


@command
async def turn_page(desk: Desk, pane: Literal["timeline", "conversation"], page: Page) -> None:
    (desk.screen.timeline if pane == "timeline" else desk.screen.conversation).turn_page(page)


@command
async def inspect_row(desk: Desk, row: int, more: bool) -> Data:
    desk.screen.timeline.reveal(row)
    return details.row_details(desk.cell._core.session.gate, row, more)


@command
async def inspect_chat(desk: Desk, call: int, more: bool) -> Data:
    return details.chat_details(details.chat_at(desk.cell._core.session.gate, call), more)


# Files


@command
async def download_run(desk: Desk) -> Download:
    cell = desk.cell
    agent = cell._core.adapter.name
    return await asyncio.to_thread(transfers.run_file, agent, cell.events, cell.metadata)


@command
async def download_row(desk: Desk, row: int) -> Download:
    values = details.row_values(desk.cell._core.session.gate.events, row)
    return await _json_file(f"row-{row}.json", values)


@command
async def download_chat(desk: Desk, call: int) -> Download:
    chat = details.chat_at(desk.cell._core.session.gate, call)
    seen = {"messages": list(chat.messages), "tools": details.chat_tools(chat)}
    return await _json_file(f"step-{call}-chat.json", capture(seen))


@command
async def download_python(desk: Desk) -> Download:
    return transfers.text_file("toggles.py", await asyncio.to_thread(python_for, desk.cell))


async def _json_file(name: str, data: Any) -> Download:
    return transfers.text_file(name, await asyncio.to_thread(typed_text.as_json, data))


@command
async def upload(desk: Desk, offset: int, data: bytes) -> None:
    desk.upload.add(offset, data)


@command
async def open_upload(desk: Desk, name: str) -> None:
    name, content = clip(name, 120), desk.upload.take()
    runs, note = await asyncio.to_thread(transfers.read_runs, name, content, desk.cell.repeats)
    await desk.open(name, runs, clip(note, 1000))


@command
async def pick_run(desk: Desk, index: int) -> None:
    await desk.pick_run(index)


@command
async def close_transcript(desk: Desk) -> None:
    desk.close_transcript()
