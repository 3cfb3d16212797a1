"""Mocks for when the real tools are not at hand."""

from collections.abc import Iterable
from typing import Any

from agentsim.errors import MockError
from agentsim.mocks.catalog import EVERY_TOOL
from agentsim.mocks.ready_made import ReadyMade
from agentsim.mocks.stand_ins import NO_MOCK, FromLogs, LoggedRun, Logs, PlayedBy
from agentsim.mocks.table import EveryTool
from agentsim.recording import Readable, name_of_run
from agentsim.simulator.resuming import objects_of

Runs = Readable | Iterable[Readable]


class _ForEveryTool(dict[Any, Any]):
    def __missing__(self, tool: object) -> Any:
        return self[EVERY_TOOL].mock


def from_logs(runs: Runs, *, missing: Any = None) -> dict[Any, Any]:
    """Mocks for every tool, which give a call the result that the same call had in `runs`.

    It is for `mocks=` or `sim.mocks.update`, and `from_logs(runs)[tool]` is one tool's mock. A
    tool's own mock comes first, and handoffs and sub-agents run as usual.

    A call that had several results gets them in order, and then the last one. Where runs disagree,
    the run that is being forked answers, or else the first with the same opening message, or else
    the first. A call that the logs lack goes to the mock `missing`, or stays pending.
    """
    mock = FromLogs(_logs_of(runs), NO_MOCK if missing is None else missing)
    return _ForEveryTool({EVERY_TOOL: EveryTool(mock)})


def played_by(model: Any, *, examples: Runs | None = None) -> ReadyMade:
    """A mock in which `model` plays the tool. Its results are marked as made up.

    The model gets the tool's schema, the run so far, and the tool's calls in the runs `examples`.
    The same call gets the same result within a run, and a fork takes it from its parent's log. If
    the model fails, the call stays pending. Its calls count towards an experiment's budget.
    """
    if not callable(model):
        raise MockError(
            "played_by takes one of agentsim's models, such as OpenAIModel(name) or a function of "
            f"the chat, not {model!r:.60}."
        )
    return PlayedBy(model, None if examples is None else _logs_of(examples))


def _logs_of(runs: Runs) -> Logs:
    is_a_list = isinstance(runs, Iterable) and not isinstance(runs, str | bytes | dict)
    listed: list[Any] = list(runs) if isinstance(runs, Iterable) and is_a_list else [runs]
    for other in (run for run in listed if not isinstance(run, Readable)):
        raise MockError(
            f"Expected a run or a list of runs, not {other!r:.60}. Open a file with load(), and a "
            "folder with load_all()."
        )
    if not listed:
        raise MockError("The list of runs is empty.")
    return Logs(
        LoggedRun(_name(run, position), run.events, objects_of(run).results)
        for position, run in enumerate(listed)
    )


def _name(run: Readable, position: int) -> str:
    name = name_of_run(run)  # One that was loaded from memory is called "<list>", or the like.
    return name if name and not name.startswith("<") else f"run {position}"
