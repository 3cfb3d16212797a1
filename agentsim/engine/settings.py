"""What belongs to a simulator, and so outlives a rewind."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from agentsim.engine.breakpoints import Breakpoints
from agentsim.engine.targets import Decision, PendingCall
from agentsim.engine.users import SimulatedUser
from agentsim.errors import UsageError
from agentsim.log.asides import EFFECT_KINDS
from agentsim.log.replies import Reply
from agentsim.log.requests import Request
from agentsim.mocks.catalog import Catalog
from agentsim.mocks.table import MockTable
from agentsim.repeats.policy import RepeatPolicy


class Listeners:
    """Functions that are called at every change, on whichever thread made it. None may block."""

    def __init__(self) -> None:
        self.all: tuple[Callable[[], None], ...] = ()

    def add(self, listener: Callable[[], None]) -> None:
        self.all += (listener,)

    def remove(self, listener: Callable[[], None]) -> None:
        self.all = tuple(other for other in self.all if other != listener)

    def notify(self) -> None:
        for listener in self.all:
            listener()


class Experiment(Protocol):
    """What a run needs of the experiment that it is part of."""

    @property
    def varies_mocks(self) -> bool:
        """Whether a mock that takes chances draws from the run's seed."""

    @property
    def refuses_real_tools(self) -> bool:
        """Whether to need a real tool is an error, because the user has not said `allow_real`."""

    @property
    def refuses_real_effects(self) -> bool:
        """Whether real tools may run only until one reaches outside the process."""

    def decide(self, call: PendingCall) -> Decision | None:
        """Return the answer to a call that needs approval, or None if there is none."""

    def earlier_reply(self, request: Request) -> Reply | None:
        """Return the reply that an attempt at this same run got before it was cut off, if any."""

    def spend_model_call(self) -> bool:
        """Count a model call that is about to be made, or return False if it must not be."""


@dataclass
class Settings:
    catalog: Catalog
    mocks: MockTable
    listeners: Listeners
    repeats: RepeatPolicy | None
    allow_real: bool
    user: SimulatedUser | None = None
    allow_effects: frozenset[str] = frozenset()
    """The kinds of effect that may happen again in a playback."""
    experiment: Experiment | None = None
    breakpoints: Breakpoints = field(default_factory=Breakpoints)
    play_speed: float = 2.0
    """Calls a second."""

    @property
    def allows_all_effects(self) -> bool:
        return self.allow_effects == EFFECT_KINDS


def effects_in(given: object) -> frozenset[str]:
    """Return the kinds that `allow_effects=` names."""
    if isinstance(given, bool):
        return EFFECT_KINDS if given else frozenset()
    kinds = [given] if isinstance(given, str) else given
    if isinstance(kinds, list | tuple | set | frozenset) and set(map(str, kinds)) <= EFFECT_KINDS:
        return frozenset(kinds)
    raise UsageError(
        f"allow_effects is True, or a list of any of {sorted(EFFECT_KINDS)}, not {given!r:.60}."
    )
