"""Which plain mock a ready-made one comes to for a call. Nothing here changes the run."""

from typing import Any, NamedTuple

from agentsim.engine.call import FunctionCall
from agentsim.engine.gate import Gate
from agentsim.mocks.ready_made import ReadyMade
from agentsim.mocks.stand_ins import FromLogs, PlayedBy


class Picked(NamedTuple):
    mock: Any
    """A plain mock, a `LoggedCall`, a `PlayedBy`, or `NO_MOCK` if the logs lack the call."""
    delay: float
    counted: tuple[ReadyMade, ...]
    """The ready-made mocks on the way to it, of each of which this call is a use."""


def pick(gate: Gate, call: FunctionCall, mock: Any) -> Picked:
    delay, counted, experiment = 0.0, list[ReadyMade](), gate.settings.experiment
    while isinstance(mock, ReadyMade):
        uses = gate.uses_of(mock, call.tool) + sum(other is mock for other in counted)
        counted.append(mock)
        if isinstance(mock, PlayedBy):
            break
        if isinstance(mock, FromLogs):
            key, earlier = gate.asked.place_of(call)
            mock = mock.logs.answer(key, earlier, gate.ancestors, gate.opening) or mock.missing
            continue
        # In a trial, each tool's mock, and each mock inside another, draws apart from the rest.
        seed = f"{gate.seed}:{call.tool}:{len(counted)}"
        mock, seconds = mock.pick(uses, seed if experiment and experiment.varies_mocks else "0")
        delay += seconds
    return Picked(mock, delay, tuple(counted))
