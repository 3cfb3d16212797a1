"""The commands behind the panel's What if, Trials and Why."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from agentsim.engine.changes import WholeInstructions
from agentsim.engine.edits import system_text
from agentsim.errors import StateError, UsageError
from agentsim.log.events import USER, Event
from agentsim.notebook.commands.registry import command, reading
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen import typed_text
from agentsim.notebook.screen.experiments import CheckKind, SuccessCheck
from agentsim.notebook.screen.patches import Data
from agentsim.simulator.cell import scope_of
from agentsim.simulator.commands import Rewind
from agentsim.simulator.travel import Destination
from agentsim.views.model_calls import model_calls
from agentsim.views.summary import counted

ForkCount = Annotated[int, Field(ge=1, le=1000)]
CallBudget = Annotated[int, Field(ge=1, le=100_000)]


def _refuse_a_transcript(state: PanelState) -> None:
    if state.core.agent is None:
        raise StateError(
            "A transcript has no agent to run again. In code, give it one with Simulator.resume."
        )


@command
async def read_what_if(state: PanelState, call: int | None) -> Data:
    """Return the form's values for a model call: by default the pending one, or else the latest."""
    _refuse_a_transcript(state)
    live = state.view.live
    if call is None:
        pending = (each.step for each in live.pending if each.tool is None)
        asked = (step for step, request in live.log.requests.items() if request.agent != USER)
        if (call := next(pending, None) or max(asked, default=None)) is None:
            raise StateError("No model has been called yet. Send a message first.")
    request = state.view.inspector.request(call)
    return {
        "call": call,
        "agent": request.agent,
        "instructions": _editable(system_text(request.messages)),
        "models": list(scope_of(state.cell).models),
    }


def _editable(text: str) -> str:
    if len(text) > typed_text.LONGEST_EDIT:
        raise UsageError(f"These have {len(text):,} characters, too many to edit here. Use code.")
    return text


@command
async def what_if(
    state: PanelState, call: int, instructions: str | None, model: str | None
) -> None:
    _refuse_a_transcript(state)
    if instructions is None and model is None:
        raise UsageError("Change the instructions, or choose another model.")
    agent = state.view.inspector.request(call).agent
    text = None if instructions is None else {agent: WholeInstructions(instructions)}
    other = None if model is None else {agent: scope_of(state.cell).models.get(model, model)}
    await state.send(Rewind(Destination(call, instructions=text, model=other)))


@command
async def estimate(state: PanelState, kind: Literal["trials", "why"]) -> Data:
    """Estimate what one fork spends, from this run or from the branch that continues it."""
    _refuse_a_transcript(state)
    if kind == "why":
        state.experiments.refuse_unless_over()
    at = 1 if kind == "why" else state.experiments.start_of_trials()
    ahead = state.view.branches.ahead
    events = state.cell.events if at or ahead is None else state.cell.branches[ahead.index].events
    at = at or state.view.live.position
    calls, cost = await asyncio.to_thread(_spending, events, at)
    each = f"A fork from step {at} makes about {counted(calls, 'model call')}"
    each += f", for ${cost:.2g} at list prices." if cost else "."
    return {
        "at": at,
        "calls": calls,
        "each": each if calls else "How many model calls a fork makes is not known yet.",
        "asks": state.cell.allow_real and not state.view.live.is_sandboxed,
    }


def _spending(events: Sequence[Event], at: int) -> tuple[int, float | None]:
    calls = model_calls(events).query("step >= @at")
    return len(calls), None if calls["cost"].isna().any() else float(calls["cost"].sum())


@command
async def trials(
    state: PanelState,
    check: CheckKind,
    text: str,
    forks: ForkCount,
    budget: CallBudget,
    allow_real: bool,
) -> None:
    _refuse_a_transcript(state)
    await state.experiments.trials(SuccessCheck(check, text), forks, budget, allow_real)


@command
async def why(
    state: PanelState, check: CheckKind, text: str, budget: CallBudget, allow_real: bool
) -> None:
    _refuse_a_transcript(state)
    log, rows = state.view.live.log, len(state.cell.events)
    step = await state.experiments.why(SuccessCheck(check, text), budget, allow_real)
    has_moved = state.view.live.log is not log or len(state.cell.events) != rows
    if step is not None and not has_moved:
        await state.send(Rewind(Destination(step)))


@reading
async def stop_experiment(state: PanelState) -> None:
    state.experiments.stop()


@command
async def open_failure(state: PanelState, batch: int, index: int) -> None:
    await _open(state, Destination(branch=state.experiments.failure(batch, index)))


@command
async def go_to_cause(state: PanelState) -> None:
    await _open(state, _found_cause(state)[0])


@command
async def open_contrast(state: PanelState) -> None:
    await _open(state, _found_cause(state)[1])


def _found_cause(state: PanelState) -> tuple[Destination, Destination]:
    if (named := state.experiments.found_cause) is None:
        raise StateError("No step has been named as a cause.")
    return named


async def _open(state: PanelState, destination: Destination) -> None:
    state.close_transcript()
    await state.send(Rewind(destination))
