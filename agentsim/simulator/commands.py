"""The commands that replace or end a simulator's session. The session's own are in `runtime`."""

from dataclasses import dataclass
from typing import Any

from agentsim.engine.playback.cut import Snapshot
from agentsim.errors import UsageError
from agentsim.runtime import commands
from agentsim.runtime.session import Session
from agentsim.simulator.travel import Destination


@dataclass(frozen=True)
class Begin:
    """Start a new simulator's replay, or its simulated user."""


@dataclass(frozen=True)
class Fork:
    """Make a new simulator go to a point in another's run."""

    parent: Session | Snapshot
    destination: Destination
    fits: bool = False
    """Whether the run was another agent's, whose name may differ."""
    is_edited: bool = False
    """Whether the user has given other code, which need not do what the run did."""


@dataclass(frozen=True)
class Rewind:
    destination: Destination
    agent: object = None
    seed: object = None


@dataclass(frozen=True)
class Back:
    """Undo the call that ended last."""


@dataclass(frozen=True)
class RewindSoon:
    """A plain rewind, or with no destination a Back, that the agent follows in its own time."""

    destination: Destination | None = None


@dataclass(frozen=True)
class Reset:
    draws_afresh: bool = False
    """Whether to do so even with a seed, which then gives one sequence of runs."""


@dataclass(frozen=True)
class Edit:
    arguments: dict[str, Any]
    call: object = None

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, dict):
            raise UsageError(f"arguments must be a dict, not {type(self.arguments).__name__}.")


@dataclass(frozen=True)
class Close:
    pass


Command = commands.Command | Begin | Fork | Rewind | Back | RewindSoon | Reset | Edit | Close
