"""The simulator."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Self

from agentsim.adapters.frameworks import adapt
from agentsim.agents.agent import Agent, Model
from agentsim.engine.runners import make_runner
from agentsim.errors import UsageError
from agentsim.log.values import capture
from agentsim.mocks.scopes import Caller
from agentsim.mocks.table import Mocks
from agentsim.recording import Readable
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy, check_policy
from agentsim.simulator.cell import Cell
from agentsim.simulator.controls import Controls
from agentsim.simulator.core import Core
from agentsim.simulator.lifetime import Lifetime
from agentsim.simulator.replays import plan_replay

RunnerName = Literal["thread", "nested"]
Path = str | os.PathLike[str]


class Simulator(Controls):
    """Runs an agent, ours or another framework's, one call at a time.

    With `journal`, each event is appended to that file as it happens.
    """

    def __init__(
        self,
        agent: object,
        *,
        repeats: RepeatPolicy | None = DEFAULT_POLICY,
        allow_real: bool = True,
        runner: RunnerName = "thread",
        journal: Path | None = None,
    ) -> None:
        if isinstance(agent, Readable):
            raise UsageError("To step through a recording, use Simulator.replay(recording).")
        check_policy(repeats)
        adapter = adapt(agent)
        metadata = {"agent": adapter.name}
        if isinstance(agent, Agent) and agent.instructions:
            metadata["instructions"] = agent.instructions
        core = Core(adapter, make_runner(runner), repeats, allow_real, metadata, agent=agent)
        self._adopt(core, journal)
        self._warn_of_mistyped_tools()

    @classmethod
    def replay(
        cls,
        recording: Readable,
        *,
        agent: object = None,
        model: Model | None = None,
        real_tools: bool = False,
        repeats: RepeatPolicy | None = DEFAULT_POLICY,
        allow_real: bool = True,
        runner: RunnerName = "thread",
        journal: Path | None = None,
    ) -> Self:
        """Step through a recording, which gives the user's messages and answers each call.

        Once a mock or an answer changes a result, or the recording ends, `agent` or `model` carries
        on live. With `real_tools`, the agent's tools run against the recorded model, and
        `divergences` lists the results that have drifted.
        """
        check_policy(repeats)
        adapter, script = plan_replay(recording, agent, model, real_tools)
        metadata, sim = capture(recording.metadata), cls.__new__(cls)
        core = Core(adapter, make_runner(runner), repeats, allow_real, metadata, script, agent)
        sim._adopt(core, journal)
        sim._block(core.session.start(Caller()))
        return sim

    @property
    def mocks(self) -> Mocks:
        """The mocks for the whole simulator: a mutable mapping from tools to their mocks."""
        return self._core.settings.mocks

    @mocks.setter
    def mocks(self, mocks: Mapping[Any, Any]) -> None:
        self.mocks._replace(mocks)

    def cell(self, name: str | None = None, *, mocks: Mapping[Any, Any] | None = None) -> Cell:
        """This simulator with mocks for one notebook cell. Display it to get the panel.

        `mocks` start switched on. Running the cell again takes their new definitions and keeps the
        toggles. They also hold for plain `sim.step()` and `sim.run()` in that cell.
        """
        return Cell(self._lifetime, self._core.cells.make(name, mocks))

    def _adopt(self, core: Core, journal: Path | None = None) -> None:
        self._core, self._lifetime = core, Lifetime(core)
        if journal is not None:
            core.keep_journal(journal)

    def _cell_mocks(self) -> Mocks | None:
        scope = self._core.cells.current()
        return None if scope is None else scope.mocks

    def _around(self, core: Core) -> Self:
        self._core.cells.copy_to(core.cells)
        fork = type(self).__new__(type(self))
        fork._adopt(core)
        return fork

    def _repr_mimebundle_(self, **options: Any) -> Any:
        scope = self._core.cells.current()
        cell = self.cell() if scope is None else Cell(self._lifetime, scope)
        return cell._repr_mimebundle_(**options)
