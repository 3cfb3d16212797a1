"""An agent with a world of its own for each run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentsim.adapters.frameworks import adapt
from agentsim.errors import UsageError
from agentsim.runtime.session import Subject


@dataclass(frozen=True)
class Sandbox:
    """Stands wherever an agent does. `make()` returns `(agent, world)`.

    It is called anew for each run, fork, rewind and trial. In a fork, the past's real tool calls
    run again on the new world, so that it is as it was at that step. `run.world` is that object.
    """

    make: Callable[[], tuple[Any, Any]]

    def __post_init__(self) -> None:
        if not callable(self.make):
            raise UsageError(f"Sandbox takes a function that makes both, not {self.make!r:.60}.")


def subject_of(agent: object) -> Subject:
    """Return what a run of `agent` is of. A sandbox gives a new one each time."""
    if not isinstance(agent, Sandbox):
        return Subject(adapt(agent))
    made = agent.make()
    if not isinstance(made, tuple) or len(made) != 2:
        raise UsageError(f"A Sandbox's function must return (agent, world), not {made!r:.80}.")
    return Subject(adapt(made[0]), made[1], is_sandboxed=True)
