"""Checks and calls the user's `success=` and `approve=`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentsim.errors import UsageError, describe
from agentsim.log.names import suggest
from agentsim.recording import check_success

Judge = Callable[[Any], Any]
Success = Judge | Mapping[Any, Judge]
"""The user gives one function for all runs, or one for each task."""


class BadExperiment(UsageError):
    """The experiment's arguments are at fault, and not one run, so all of it stops."""


def check_judges(success: Success, tasks: Iterable[Any]) -> None:
    for task in tasks:
        check_success(judge_for(success, task))


def judge_for(success: Success, task: Any) -> Judge:
    if not isinstance(success, Mapping):
        return success
    if task not in success:
        hint = suggest(str(task), list(map(str, success)), "tasks")
        raise BadExperiment(f"success= has no function for the task {task!r}. {hint}")
    return success[task]


def yes_or_no(argument: str, function: Judge, subject: Any) -> bool:
    """Call `function` and require a bool. Errors name it by its keyword, `argument`."""
    try:
        answer = function(subject)
    except Exception as error:
        raise BadExperiment(f"{argument}= raised {describe(error)}") from error
    if type(answer).__name__ not in ("bool", "bool_"):  # NumPy has one of its own.
        raise BadExperiment(f"{argument}= must return True or False, not {answer!r:.80}.")
    return bool(answer)
