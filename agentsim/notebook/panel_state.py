"""What one panel has in front of it: its own cell, or a transcript that was opened in it."""

from collections.abc import Callable, Sequence

from agentsim.errors import StateError
from agentsim.mocks.scopes import Caller
from agentsim.notebook.screen.experiments import Experiments
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.run_view import OpenedTranscript, RunView
from agentsim.notebook.transfers import Upload
from agentsim.recording import Readable
from agentsim.runtime.commands import Run
from agentsim.simulator.cell import Cell
from agentsim.simulator.commands import Begin, Command
from agentsim.simulator.controls import core_of
from agentsim.simulator.core import Core
from agentsim.simulator.lifetime import Lifetime
from agentsim.simulator.replays import plan_replay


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
        self.experiments, self.show_now = Experiments(cell, changed), show_now
        self.upload = Upload()
        self._changed = changed
        self._runs: Sequence[Readable] = ()
        self._closed = False

    @property
    def cell(self) -> Cell:
        return self.view.cell

    @property
    def core(self) -> Core:
        return core_of(self.cell)

    def describe(self) -> Data:
        return self.view.describe() | {"experiments": self.experiments.describe()}

    async def send(self, command: Command) -> None:
        await self.core.execute(command, self.view.player.caller())

    def listen(self) -> None:
        self.core.settings.listeners.add(self._changed)

    async def open(self, name: str, runs: Sequence[Readable], note: str) -> None:
        await self._replay(runs, OpenedTranscript(name, 0, len(runs), note))

    async def pick_run(self, index: int) -> None:
        if (opened := self.view.opened) is None or not 0 <= index < opened.runs:
            raise StateError(f"There is no run {index} to open.")
        await self._replay(self._runs, opened._replace(run=index))

    def close_transcript(self) -> None:
        self._runs = ()
        self._show(self._home)

    def close(self) -> None:
        self._closed = True
        self.experiments.stop()
        self.close_transcript()
        # With its Pause button gone, a play would go on calling the model unseen.
        if self.view.player.driving:
            self.view.player.pause()

    async def _replay(self, runs: Sequence[Readable], opened: OpenedTranscript) -> None:
        cell = await _replay_cell(runs[opened.run], core_of(self._home.cell))
        self._runs = runs
        self._show(RunView(cell, opened=opened))

    def _show(self, view: RunView) -> None:
        core = self.core
        core.settings.listeners.remove(self._changed)
        if self.view is not self._home:
            core.close_soon()
        self.view = view
        if not self._closed:
            self.listen()


async def _replay_cell(run: Readable, home: Core) -> Cell:
    """Return a cell that replays `run` on the panel's loop. `Simulator.replay` would block it."""
    subject, options = plan_replay(run)
    core = Core(subject, home.portal, home.settings.repeats, False, run.metadata, options)
    cell = Cell(Lifetime(core), core.cells.make("transcript", None))
    await core.execute(Begin(), Caller())
    await core.execute(Run(), Caller())  # It opens at its end, where all of it can be searched.
    return cell
