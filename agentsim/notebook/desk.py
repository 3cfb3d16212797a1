"""What one panel has in front of it: its own cell, or a transcript that was opened in it."""

import asyncio
from collections.abc import Callable, Sequence

from agentsim.errors import StateError
from agentsim.mocks.scopes import Caller
from agentsim.notebook.screen import Opened, Screen
from agentsim.notebook.transfers import Upload
from agentsim.recording import Readable
from agentsim.simulator.cell import Cell
from agentsim.simulator.core import Core
from agentsim.simulator.lifetime import Lifetime
from agentsim.simulator.replays import plan_replay


class Desk:
    def __init__(self, cell: Cell, prompts: Sequence[str], changed: Callable[[], None]) -> None:
        self.screen = self._home = Screen(cell, prompts)
        self.upload = Upload()
        self.going_back = asyncio.Lock()
        self._changed = changed
        self._runs: Sequence[Readable] = ()
        self._closed = False

    @property
    def cell(self) -> Cell:
        return self.screen.cell

    def listen(self) -> None:
        self.cell._core.settings.listeners.add(self._changed)

    async def open(self, name: str, runs: Sequence[Readable], note: str) -> None:
        await self._replay(runs, Opened(name, 0, len(runs), note))

    async def pick_run(self, index: int) -> None:
        if (opened := self.screen.opened) is None or not 0 <= index < opened.runs:
            raise StateError(f"There is no run {index + 1} to open.")
        await self._replay(self._runs, opened._replace(run=index))

    def close_transcript(self) -> None:
        self._runs = ()
        self._show(self._home)

    def close(self) -> None:
        self._closed = True
        self.close_transcript()
        # With its Pause button gone, a play would go on calling the model unseen.
        if self.screen.player.driving:
            self.screen.player.pause()

    async def _replay(self, runs: Sequence[Readable], opened: Opened) -> None:
        cell = await _replay_cell(runs[opened.run], self._home.cell._core)
        self._runs = runs
        self._show(Screen(cell, opened=opened))

    def _show(self, screen: Screen) -> None:
        core = self.cell._core
        core.settings.listeners.remove(self._changed)
        if self.screen is not self._home:
            core.close_soon()
        self.screen = screen
        if not self._closed:
            self.listen()


async def _replay_cell(run: Readable, home: Core) -> Cell:
    """As `Simulator.replay`, which would block the loop. It shares the loop of the panel's cell."""
    adapter, script = plan_replay(run)
    core = Core(adapter, home.runner, home.settings.repeats, False, run.metadata, script)
    cell = Cell(Lifetime(core), core.cells.make("transcript", None))
    await core.session.start(Caller())
    return cell
