"""`Suite.accept`, for one conversation: a run of today's agent with the user's old messages."""

from collections.abc import Collection
from dataclasses import replace
from time import time

from agentsim.engine.playback.cut import Snapshot
from agentsim.experiments.cases import Case
from agentsim.experiments.meters import Meter
from agentsim.experiments.plans import LABELS, RunPlan, Setup
from agentsim.log.events import origin, was_real
from agentsim.log.requests import Log
from agentsim.log.tree import Tree, Turn
from agentsim.mocks.catalog import EVERY_TOOL
from agentsim.mocks.table import EveryTool
from agentsim.recording import Readable, Recording
from agentsim.simulator.decisions import Decisions
from agentsim.simulator.stand_ins import from_logs
from agentsim.testing.suite.replaying import Today

_OF_THE_OLD_RUN = {*LABELS, "instructions", "reward", "outcome", "reason", "seed", "format"}
"""Fields of the metadata that say nothing of the new run."""


def recording_again(
    today: Today, old: Readable, real_tools: Collection[str], meter: Meter, timeout: float | None
) -> Case:
    turns = Tree(old.events).turns
    while not turns[-1].items and len(turns) > 1:  # The agent never answered the user's goodbye.
        turns.pop()
    said = tuple(Turn(replace(turn.message, time=time())) for turn in turns if turn.message)
    # A fault that was put into the conversation by a mock is part of it.
    outputs = (event for event in old.events if event.kind == "function_call_output")
    mocked = {e.tool for e in outputs if not was_real(e) and origin(e) != "guard"}
    real = frozenset(real_tools).difference(mocked)
    setup = Setup(
        today.agent,
        allow_real=bool(real),
        timeout=timeout,
        past=Snapshot(Log(()), 1, None, upcoming=said),
        decisions=Decisions().with_those_in(old.events),
        allow_effects=today.allow_effects,
    )
    mocks = {EVERY_TOOL: EveryTool(from_logs(old)[EVERY_TOOL].mock, but=real)}
    return Case(setup, RunPlan(mocks=mocks), meter)


def with_metadata_of(old: Readable, new: Readable) -> Recording:
    about = (old.metadata | new.metadata).items()
    return Recording(new.events, {name: v for name, v in about if name not in _OF_THE_OLD_RUN})
