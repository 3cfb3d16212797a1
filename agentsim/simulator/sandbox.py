"""An agent with a world of its own for each run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentsim.adapters.frameworks import adapt, is_agent
from agentsim.errors import UsageError
from agentsim.runtime.session import Subject


@dataclass(frozen=True)
class Sandbox:
    """Gives each run a fresh agent and world. `make()` returns `(agent, world)`, or the agent.

    It is called anew for each run, fork, rewind and trial. In a fork, the past's real tool calls
    run again on the new world, so that it is as it was at that step. `run.world` is that object.
    It is your word that the world is fresh, so no effect is refused, and HTTP is sent again.
    """

    make: Callable[[], Any]

    def __post_init__(self) -> None:
        if not callable(self.make):
            raise UsageError(
                f"Sandbox takes a function that makes the agent, not {self.make!r:.60}."
            )


def subject_of(agent: object) -> Subject:
    """Return what a run of `agent` is of. A sandbox gives a new one each time."""
    if not isinstance(agent, Sandbox):
        return Subject(adapt(agent))
    made = agent.make()
    own, world = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
    if own is made and not callable(own) and not is_agent(own):
        raise UsageError(
            f"A Sandbox's function must return (agent, world), or the agent, not {made!r:.80}."
        )
    return Subject(adapt(own), world, is_sandboxed=True)
