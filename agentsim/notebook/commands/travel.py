"""Going back, and between branches."""

import asyncio
from collections.abc import Sequence

from agentsim.errors import StateError, UsageError
from agentsim.log.events import Event, starts_turn
from agentsim.notebook.commands.registry import command, reading
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen import typed_text
from agentsim.notebook.screen.branches import comparison, end_of
from agentsim.notebook.screen.patches import Data
from agentsim.recording import Recording
from agentsim.runtime.commands import Predicate, Run
from agentsim.simulator.commands import Reset, Rewind, RewindSoon
from agentsim.simulator.travel import Destination


async def _rewind(state: PanelState, destination: Destination) -> None:
    await state.send(Rewind(destination))


def _branch(state: PanelState, index: int) -> Recording:
    if not 0 <= index < len(state.cell.branches):
        raise StateError(f"There is no branch {index + 1}.")
    return state.cell.branches[index]


@command
async def reset(state: PanelState) -> None:
    await state.send(Reset(draws_afresh=True))


@reading
async def back(state: PanelState) -> None:
    await _aim(state, None)
    await state.core.pending_rewind.arrival(hurry=False)


@reading
async def go_to(state: PanelState, at: int) -> None:
    """Go back in this run, or forward along the branch or recording that continues it."""
    if (destination := _destination_for(state, at)) is not None:
        await _aim(state, destination)
        return await state.core.pending_rewind.arrival(hurry=False)
    await state.core.pending_rewind.arrival()
    if not state.view.live.follows_recording:
        raise StateError(f"This run has not reached step {at}.")
    return await state.send(Run(until=Predicate(lambda call: call.step >= at)))


def _destination_for(state: PanelState, at: int) -> Destination | None:
    live, branches = state.view.live, state.view.branches
    if at <= (end_of(preview.events_left) if (preview := live.preview) else live.position):
        return Destination(at)
    branches.update(state.cell.branches, live.log.events)
    if (ahead := branches.ahead) is not None and at <= ahead.end:
        return Destination(at, branch=_branch(state, ahead.index))
    return None


async def _aim(state: PanelState, destination: Destination | None) -> None:
    await state.send(RewindSoon(destination))
    state.show_now()


@command
async def fork(state: PanelState, row: int, message: str | None) -> None:
    if message is not None and not message.strip():
        raise UsageError("Type a message first.")
    event = state.view.inspector.event_at(row)
    await _rewind(state, Destination(event.step, message=message))


@command
async def read_message(state: PanelState, row: int) -> str:
    event = state.view.inspector.event_at(row)
    if not starts_turn(event) or len(event.text or "") > typed_text.LONGEST_EDIT:
        raise StateError("That row is no user message that can be edited here.")
    return event.text or ""


@command
async def switch_branch(state: PanelState, index: int) -> None:
    await _rewind(state, Destination(branch=_branch(state, index)))


@reading
async def compare(state: PanelState, left: int | None, right: int | None) -> Data:
    def events(index: int | None) -> Sequence[Event]:
        return state.view.book.log() if index is None else _branch(state, index).events

    return await asyncio.to_thread(comparison, events(left), events(right))
