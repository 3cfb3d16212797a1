"""Downloads, and transcripts that are uploaded."""

import asyncio
from typing import Any

from agentsim import display
from agentsim.log.values import capture
from agentsim.notebook import transfers
from agentsim.notebook.commands.registry import command
from agentsim.notebook.export.python_source import python_for
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen.requests import settings_of, tools_of
from agentsim.notebook.screen.trees import clip
from agentsim.notebook.screen.typed_text import as_json
from agentsim.notebook.transfers import Download
from agentsim.recording import as_stored, page_of
from agentsim.secrets import hide


@command
async def download_run(state: PanelState) -> Download:
    run = as_stored(state.cell, branches=True)
    return await asyncio.to_thread(transfers.run_file, state.view.live.agent_name, run)


@command
async def download_page(state: PanelState) -> Download:
    html = await asyncio.to_thread(display.as_html, page_of(state.cell))
    return Download(transfers.file_name(state.view.live.agent_name, "run.html"), html.encode())


@command
async def download_row(state: PanelState, row: int) -> Download:
    values = state.view.inspector.row_values(row)
    return await _json_file(f"row-{row}.json", values)


@command
async def download_chat(state: PanelState, call: int, recorded: bool = False) -> Download:
    request = state.view.inspector.request(call, recorded)
    seen = {"messages": list(request.messages), "tools": tools_of(request)}
    return await _json_file(f"step-{call}-chat.json", capture(settings_of(request) | seen))


@command
async def download_python(state: PanelState) -> Download:
    return transfers.text_file("toggles.py", await asyncio.to_thread(python_for, state.cell))


async def _json_file(name: str, data: Any) -> Download:
    return transfers.text_file(name, await asyncio.to_thread(lambda: as_json(hide(data))))


@command
async def upload(state: PanelState, offset: int, data: bytes) -> None:
    state.upload.add(offset, data)


@command
async def open_upload(state: PanelState, name: str) -> None:
    name, content = clip(name, 120), state.upload.take()
    runs, note = await asyncio.to_thread(transfers.read_runs, name, content, state.cell.repeats)
    await state.open(name, runs, clip(note, 1000))


@command
async def pick_run(state: PanelState, index: int) -> None:
    await state.pick_run(index)


@command
async def close_transcript(state: PanelState) -> None:
    state.close_transcript()
