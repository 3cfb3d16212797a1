"""A budget, a stop, an executor or a journal skews no rate, although failures run long."""

import _thread
import asyncio
import itertools
import multiprocessing
import threading
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from agentsim import Agent, Sandbox, Trials, call, load_all
from agentsim import trials as run_trials
from agentsim.experiments.meters import FileMeter
from agentsim.experiments.plans import RunPlan, Setup
from agentsim.experiments.scheduler import Scheduler

LONG = 6


async def search(page: int) -> str:
    return f"Page {page} has nothing."


async def model(chat):
    """Half of its runs are right at once. The others make `LONG` calls, and fail."""
    await asyncio.sleep(0)
    if chat.position == 0 and chat.random.random() < 0.5:
        return "Found it."
    return call("search", page=chat.position) if chat.position < LONG - 1 else "I give up."


def make():
    return Agent(model, tools=[search]), None


def is_found(run):
    return run.result == "Found it."


def trials(start=None, **options):
    options = {"success": is_found, "progress": False, "n": 20} | options
    return run_trials(start or Sandbox(make), "Go.", **options)


def watched(on_call):
    async def watched_model(chat):
        on_call(chat)
        return await model(chat)

    return Sandbox(lambda: (Agent(watched_model, tools=[search]), None))


def assert_starts_as(cut, whole):
    """The runs that count are the first ones, each as it is with nothing to cut it."""
    known = cut.success.notna()
    assert list(known) == sorted(known, reverse=True)
    assert list(cut.success[known]) == list(whole.success[: known.sum()])


@pytest.mark.parametrize("seed", range(5))
def test_an_ample_budget_changes_nothing(seed):
    calls = []
    table = trials(watched(calls.append), seed=seed, budget=1000)
    assert list(table.success) == list(trials(seed=seed).success)
    assert len(calls) == sum(len(run.model_calls) for run in table.recording)


def test_a_budget_that_runs_out_leaves_the_true_rate():
    rates = []
    for seed in range(150):
        calls = []
        table = trials(watched(calls.append), seed=seed, n=100, budget=30)
        assert len(calls) == 30
        assert len(table) == sum(chat.position == 0 for chat in calls)
        rates.append(table.success.mean())
    assert np.mean(rates) == pytest.approx(0.5, abs=0.04)


def test_a_journal_carries_on_the_runs_that_budgets_have_cut(tmp_path):
    calls, path = [], tmp_path / "j.jsonl"
    world = watched(calls.append)
    # No failure fits in this budget, so a run that was drawn again would end up passing.
    while (table := trials(world, n=12, budget=4, journal=path)).success.count() < 12:
        assert len(calls) <= 12 * LONG
    assert sum(chat.position == 0 for chat in calls) == 12
    assert len(calls) == sum(1 if passed else LONG for passed in table.success)
    assert list(Trials.from_runs(load_all(path)).success) == list(table.success)


def test_a_journal_carries_on_the_runs_that_outages_have_cut(tmp_path):
    class Overloaded(Exception):
        status_code = 503

    numbers = itertools.count(1)

    def sometimes(chat):
        if next(numbers) % 4 == 0:
            raise Overloaded

    world, options = watched(sometimes), {"seed": 3, "journal": tmp_path / "j.jsonl"}
    tables = [trials(world, concurrency=1, **options) for _ in range(LONG)]
    assert "outage" in set(tables[0].outcome)
    assert list(tables[-1].success) == list(trials(seed=3).success)


@pytest.mark.usefixtures("interruptible")
def test_after_a_stop_no_run_counts_that_overtook_an_unfinished_one(tmp_path):
    judged, is_held = itertools.count(1), threading.Event()

    async def held(chat):
        if chat.position and not is_held.is_set():
            await asyncio.Event().wait()
        return await model(chat)

    whole, world = trials(seed=2, n=8), Sandbox(lambda: (Agent(held, tools=[search]), None))
    first_failure, passes = list(whole.success).index(False), int(whole.success.sum())
    assert first_failure < passes

    def success(run):
        if next(judged) == passes:
            _thread.interrupt_main()
        return is_found(run)

    options = {"seed": 2, "n": 8, "success": success, "journal": tmp_path / "j.jsonl"}
    cut = trials(world, **options)
    assert_starts_as(cut, whole)
    assert (cut.success.count(), set(cut.outcome[first_failure:])) == (first_failure, {"stopped"})
    is_held.set()
    assert list(trials(world, **options).success) == list(whole.success)
    assert next(judged) == 9  # No run was played or judged twice.


@pytest.mark.parametrize("stop_at", [1, 9, 30])
def test_the_calls_reported_after_a_stop_are_the_calls_made(stop_at):
    calls = []

    def on_call(chat):
        calls.append(chat)
        if len(calls) == stop_at:
            runs.stop()

    runs = Scheduler(Setup(watched(on_call)), lambda key, result: None, lambda: None)
    with pytest.raises(KeyboardInterrupt):
        runs.run((n, RunPlan(["Go."], seed=str(n))) for n in range(1000))
    assert stop_at <= len(calls) == runs.spent


def test_every_executor_gives_the_same_runs_within_the_same_budget():
    whole = trials(seed=1, n=60)
    spawn = multiprocessing.get_context("spawn")
    for executor in (ThreadPoolExecutor(30), ProcessPoolExecutor(2, spawn)):
        with executor:
            assert list(trials(seed=1, n=60, executor=executor).success) == list(whole.success)
            cut = trials(seed=1, n=60, executor=executor, budget=150)
        assert_starts_as(cut, whole)
        assert sum(len(run.model_calls) for run in cut.recording) == 150


class OnAnotherMachine(Executor):
    def __init__(self):
        self._threads = ThreadPoolExecutor(8)

    def submit(self, case):
        return self._threads.submit(case)


def test_workers_that_cannot_see_the_count_keep_to_the_budget(monkeypatch):
    monkeypatch.setattr(FileMeter, "is_within_reach", False)
    calls = []
    cut = trials(watched(calls.append), seed=1, n=60, executor=OnAnotherMachine(), budget=150)
    assert_starts_as(cut, trials(seed=1, n=60))
    assert (len(calls), cut.success.isna().sum() <= 1) == (150, True)
