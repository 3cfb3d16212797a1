"""Checks a trials journal of an earlier release, whose `experiment` is a single digest.

That digest covers the messages, the seed, and the mocks and changes by their names. The agent is
checked by its first request. Its code and `success=` cannot be checked.
"""

import dataclasses
import hashlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from agentsim.engine.changes import name_of_model
from agentsim.errors import logger
from agentsim.experiments.cases import Case
from agentsim.experiments.meters import Meter
from agentsim.experiments.plans import RunPlan, Setup, VariantAndTask
from agentsim.recording import Recording
from agentsim.simulator.sandbox import Sandbox


def is_unchanged_since(
    runs: Sequence[Recording], setup: Setup, plans: Mapping[VariantAndTask, RunPlan], seed: object
) -> bool:
    latest = {(run.metadata["variant"], run.metadata["task_id"]): run for run in runs}
    for place in latest.keys() & plans.keys():
        run, plan = latest[place], plans[place]
        if run.metadata["experiment"] != _digest(plan, seed) or _first_request_differs(
            run, setup, plan
        ):
            return False
    logger.warning(
        "This journal is from an earlier agentsim, which kept no record of your code. If the "
        "agent's code or success= has changed since, give a new file."
    )
    return True


def _first_request_differs(run: Recording, setup: Setup, plan: RunPlan) -> bool:
    """Start the run again with a budget of 0, so that only a request in `run` can be answered."""
    allow_real = isinstance(plan.changes.get("agent") or setup.agent, Sandbox)
    steps = 1 if plan.user is None else 2
    opening = dataclasses.replace(setup, allow_real=allow_real, max_steps=steps, success=None)
    once = dataclasses.replace(plan, messages=plan.messages[:1], earlier=run)
    finished = run.metadata["outcome"] in ("passed", "failed")
    return finished and Case(opening, once, Meter(0))().outcome == "over_budget"


def _digest(plan: RunPlan, seed: object) -> str:
    def plain(thing: Any) -> Any:
        if isinstance(thing, Mapping):
            return sorted((str(key), plain(value)) for key, value in thing.items())
        if isinstance(thing, list | tuple):
            return [plain(item) for item in thing]
        if isinstance(thing, str | int | float | None):
            return thing
        named = thing.__name__ if inspect.isroutine(thing) else name_of_model(thing)
        return named or type(thing).__name__

    parts = plain([plan.messages, plan.user and plan.user.goal, plan.mocks, plan.changes, seed])
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
