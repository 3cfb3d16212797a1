"""What belongs to a simulator, and so outlives a rewind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from agentsim.engine.targets import Decision, PendingCall
from agentsim.engine.users import SimulatedUser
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
    experiment: Experiment | None = None
