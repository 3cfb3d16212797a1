"""The seed of a chat that belongs to no call of a run."""

from typing import NamedTuple


class Seeded(NamedTuple):
    """Attends such a chat."""

    value: str

    def seed(self) -> str:
        return self.value

    def stream(self, text: str) -> None:
        """Nobody is watching."""

    def pinned(self) -> "Seeded":
        return self
