"""What an experiment's thread and the panel tell each other while it runs."""

from collections.abc import Callable
from typing import Literal

from agentsim.notebook.screen.patches import Data

Stage = Literal["rate", "why", "test"]


class Progress:
    def __init__(self, stage: Stage, changed: Callable[[], None]) -> None:
        self.changed = changed
        self.shown: Data = {"stage": stage, "text": "Starting."}
        self.is_stopped = False
        self._stop: Callable[[], None] = lambda: None

    def say(self, text: str) -> None:
        self.shown = self.shown | {"text": text}
        self.changed()

    def stop(self) -> None:
        self.is_stopped = True
        self._stop()

    def stop_with(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        if self.is_stopped:  # Stop was pressed before there was anything to stop.
            stop()
