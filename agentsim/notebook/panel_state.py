"""What one panel has in front of it: its own cell, or a transcript that was opened in it."""

from collections.abc import Callable, Sequence

from agentsim.errors import StateError
from agentsim.mocks.scopes import Caller
from agentsim.notebook.experiments.workbench import Workbench
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.run_view import OpenedTranscript, RunView
from agentsim.notebook.transfers import Upload
from agentsim.recording import Readable, Recording, finished
from agentsim.runtime.commands import Run
from agentsim.simulator.cell import Cell
from agentsim.simulator.commands import Begin, Command, Rewind, RewindSoon
from agentsim.simulator.controls import core_of
from agentsim.simulator.core import Core
from agentsim.simulator.lifetime import Lifetime
from agentsim.simulator.replays import plan_replay
from agentsim.simulator.resuming import snapshot_of
from agentsim.simulator.travel import Destination, LeftRun


class PanelState:
    """One panel's state. `changed` sends the screen within a frame, and `show_now` at once."""

    def __init__(
        self,
        cell: Cell,
        prompts: Sequence[str],
        changed: Callable[[], None],
        show_now: Callable[[], None],
    ) -> None:
        self.view = self._home = RunView(cell, prompts)
        self.experiments = self._home_experiments = Workbench(cell)
        self.show_now = show_now
        self.upload = Upload()
        self._changed = changed
        self._runs: Sequence[Readable] = ()
        self._recorded_branches: Sequence[Recording] = ()
        """Those of an opened file. A replay follows one recording, so each needs its own."""
        self._closed = False

    @property
    def cell(self) -> Cell:
        return self.view.cell

    @property
    def core(self) -> Core:
        return core_of(self.cell)

    def describe(self) -> Data:
        self.experiments.follow()
        return self.view.describe() | {"experiments": self.experiments.describe()}

    async def send(self, command: Command) -> None:
        to = command.destination if isinstance(command, Rewind | RewindSoon) else None
        if to is not None and to.branch is not None and to.branch in self._recorded_branches:
            await self._replay_branch(to.branch)
            if to.at is None:
                return
            command = Rewind(Destination(to.at))
        await self.core.execute(command, self.view.player.caller())

    def listen(self) -> None:
        self.core.settings.listeners.add(self._changed)

    async def open(self, name: str, runs: Sequence[Readable], note: str) -> None:
        if self._home_experiments.studies.busy is not None:  # Its Stop button would be hidden.
            raise StateError("An experiment is still running. Wait for it, or press Stop.")
        await self._replay(runs, OpenedTranscript(name, 0, len(runs), note))

    async def pick_run(self, index: int) -> None:
        if (opened := self.view.opened) is None or not 0 <= index < opened.runs:
            raise StateError(f"There is no run {index} to open.")
        await self._replay(self._runs, opened._replace(run=index))

    def close_transcript(self) -> None:
        self._runs = self._recorded_branches = ()
        self._show(self._home)

    def close(self) -> None:
        self._closed = True
        self._home_experiments.stop()
        self.close_transcript()
        # With its Pause button gone, a play would go on calling the model unseen.
        if self.view.player.driving:
            self.view.player.pause()

    async def _replay(self, runs: Sequence[Readable], opened: OpenedTranscript) -> None:
        await self._show_replay(runs[opened.run], runs[opened.run].branches, opened)
        self._runs = runs

    async def _replay_branch(self, branch: Recording) -> None:
        others = [each for each in self.cell.branches if each is not branch]
        await self._show_replay(branch, [*others, finished(self.cell)], self.view.opened)

    async def _show_replay(
        self, run: Readable, branches: Sequence[Recording], opened: OpenedTranscript | None
    ) -> None:
        cell = await _replay_cell(run, branches, core_of(self._home.cell))
        self._recorded_branches = cell.branches
        self._show(RunView(cell, opened=opened))

    def _show(self, view: RunView) -> None:
        core = self.core
        core.settings.listeners.remove(self._changed)
        if self.view is not self._home:
            core.close_soon()
        self.view = view
        self.experiments = self._home_experiments if view is self._home else Workbench(view.cell)
        if not self._closed:
            self.listen()


async def _replay_cell(run: Readable, branches: Sequence[Recording], home: Core) -> Cell:
    """Return a cell that replays `run` on the panel's loop. `Simulator.replay` would block it."""
    subject, options = plan_replay(run)
    core = Core(subject, home.portal, home.settings.repeats, False, run.metadata, options)
    core.branches = tuple(LeftRun(snapshot_of(left), left.metadata) for left in branches)
    cell = Cell(Lifetime(core), core.cells.make("transcript", None))
    await core.execute(Begin(), Caller())
    await core.execute(Run(), Caller())  # It opens at its end, where all of it can be searched.
    return cell
