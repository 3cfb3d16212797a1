"""The commands behind the five stages. Each names its study, so none acts on an unseen one.

The modules that need SciPy or pandas are slow to import, so a command imports them in its thread.
"""

import asyncio
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from agentsim.errors import StateError, UsageError
from agentsim.experiments.plans import Setup
from agentsim.notebook.commands.mocks import choose_mock
from agentsim.notebook.commands.registry import command, reading
from agentsim.notebook.experiments.checks import CheckKind
from agentsim.notebook.experiments.edits import Edit, Named, OtherMock, texts_to_edit
from agentsim.notebook.experiments.outline import outline_of
from agentsim.notebook.experiments.progress import Progress
from agentsim.notebook.experiments.studies import is_same_run
from agentsim.notebook.experiments.study import Study
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen.patches import Data
from agentsim.simulator.cell import scope_of
from agentsim.simulator.commands import Rewind
from agentsim.simulator.travel import Destination

RunCount = Annotated[int, Field(ge=1, le=1000)]
CallBudget = Annotated[int, Field(ge=1, le=100_000)]


class EditForm(TypedDict):
    """What "Change one thing" holds."""

    study: int
    step: int
    texts: dict[Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], str]
    model: str | None
    mock: Annotated[list[str], Field(min_length=2, max_length=2)] | None
    """The tool, and the name of its mock."""


def _study(state: PanelState, number: int) -> Study:
    return state.experiments.studies.numbered(number)


@command
async def choose_check(state: PanelState, kind: CheckKind, text: str) -> None:
    state.experiments.choose_check(kind, text[:1000])
    await state.experiments.judge()


@command
async def study_this_run(state: PanelState) -> None:
    await state.experiments.study_this_run()


@command
async def show_study(state: PanelState, study: int) -> None:
    await _show_run(state, chosen := _study(state, study))
    state.experiments.return_to(chosen)


async def _show_run(state: PanelState, study: Study) -> None:
    if not is_same_run(study, state.cell.events):
        await state.send(Rewind(Destination(branch=study.run)))


@command
async def open_run(state: PanelState, study: int, run: int) -> None:
    """Show one of the new runs. A failure takes the place of a run with nothing to explain."""
    chosen = _study(state, study)
    if not 0 <= run < len(chosen.kept):
        raise StateError("That run is no longer kept.")
    await state.send(Rewind(Destination(branch=chosen.kept[run])))
    failures = chosen.rate["bars"][0]["failures"] if chosen.rate else []
    if chosen.verdict.passes is not False and any(each["run"] == run for each in failures):
        await state.experiments.study_this_run()


@reading
async def read_outline(state: PanelState, study: int) -> Data:
    outline = await asyncio.to_thread(outline_of, _study(state, study))
    suggestion = state.experiments.studies.suggestion
    return outline | {"models": list(scope_of(state.cell).models), "suggestion": suggestion}


@command
async def measure(
    state: PanelState, study: int, runs: RunCount, budget: CallBudget, allow_real: bool
) -> None:
    chosen = _study(state, study)

    def work(setup: Setup, progress: Progress) -> None:
        from agentsim.notebook.experiments.measuring import measure_rate

        measure_rate(chosen, setup, runs, budget, progress)

    await state.experiments.play("rate", chosen, allow_real, work)


@command
async def why(
    state: PanelState, study: int, call: int | None, budget: CallBudget, allow_real: bool
) -> None:
    """With `call`, look only for the words behind that one."""
    chosen = _study(state, study)
    if chosen.check is not None and chosen.verdict.passes is not False:
        raise StateError(
            "This run is not known to fail, so there is nothing to explain. Press Measure, and "
            "then open one of the failures."
        )

    def work(setup: Setup, progress: Progress) -> None:
        from agentsim.notebook.experiments.explaining import explain, explain_call

        if call is None:
            explain(chosen, setup, budget, progress)
        else:
            explain_call(chosen, setup, call, budget, progress)

    log, events = state.view.live.log, len(state.cell.events)
    await state.experiments.play("why", chosen, allow_real, work)
    has_moved = state.view.live.log is not log or len(log.events) != events
    if chosen.marks and not has_moved and not state.cell.running:
        await _show_run(state, chosen)


@reading
async def read_texts(state: PanelState, study: int, step: int) -> Data:
    return await asyncio.to_thread(texts_to_edit, _study(state, study), step)


def _edit(state: PanelState, form: EditForm) -> Edit:
    mock, name = None, form["model"]
    if form["mock"] is not None:
        tool, option = form["mock"]
        if option not in (options := state.cell.mocks.options(tool)):
            raise UsageError(f"{tool:.80} has no mock named {option:.80} any more. Choose another.")
        mock = OtherMock(tool, option, options[option])
    model = Named(name, scope_of(state.cell).models.get(name, name)) if name else None
    typed = {int(place): text for place, text in form["texts"].items()}
    return Edit.of(_study(state, form["study"]), form["step"], typed, model, mock)


@reading
async def describe_edit(state: PanelState, form: EditForm) -> Data:
    edit = _edit(state, form)
    return await asyncio.to_thread(lambda: {"says": edit.sentence, "warnings": edit.warnings})


@command
async def step_through_edit(state: PanelState, form: EditForm) -> None:
    edit = _edit(state, form)
    await state.send(Rewind(Destination(edit.step, branch=edit.study.run, **edit.changes)))
    if edit.mock is not None:
        await choose_mock(state, edit.mock.tool, edit.mock.name)


@command
async def measure_edit(
    state: PanelState, form: EditForm, runs: RunCount, budget: CallBudget, allow_real: bool
) -> None:
    edit = _edit(state, form)

    def work(setup: Setup, progress: Progress) -> None:
        from agentsim.notebook.experiments.measuring import measure_change

        measure_change(edit.study, setup, edit, runs, budget, progress)

    await state.experiments.play("test", edit.study, allow_real, work)


@reading
async def stop_experiment(state: PanelState) -> None:
    state.experiments.stop()
