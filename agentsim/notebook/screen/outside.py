"""What a run has reached outside itself, by step: the panel's form of `run.effects`."""

from collections.abc import Iterable, Sequence
from itertools import islice

from agentsim.log.asides import Aside
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip

Place = tuple[int, bool]
"""A step, and whether it is inside that call, as opposed to the program's own code before it."""


class Outside:
    def __init__(self, asides: Sequence[Aside] = ()) -> None:
        self._effects: dict[Place, dict[tuple[str, str], str]] = {}
        self.add(asides)

    def add(self, asides: Sequence[Aside]) -> bool:
        """Take in more asides, and return whether an effect was among them."""
        effects = [aside for aside in asides if aside.kind == "effect"]
        for aside in effects:
            there = self._effects.setdefault((aside.step, aside.inside), {})
            there.setdefault((aside.value["kind"], aside.value["target"]), aside.value["where"])
        return bool(effects)

    def targets(self, places: Iterable[Place]) -> list[str]:
        return [target for place in places for _, target in self._effects.get(place, ())]

    def describe(self, places: Iterable[Place], most: int = 2, longest: int = 120) -> Data | None:
        """Return the first `most` of the effects at these places, and how many more there are."""
        found = [(place, self._effects[place]) for place in places if place in self._effects]
        if not found:
            return None
        effects = (
            {
                "kind": clip(kind, 20),
                "target": clip(target, longest),
                "where": clip(where, longest),
                "before": not inside,
            }
            for (_, inside), there in found
            for (kind, target), where in there.items()
        )
        first = list(islice(effects, most))
        return {"first": first, "more": sum(len(there) for _, there in found) - len(first)}
