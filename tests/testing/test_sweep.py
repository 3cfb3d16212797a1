import asyncio
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
import pytest

from agentsim import Agent, MockError, UsageError, call, mock_tools, sequence, sweep, tool
from tests.kit import Latch, counted, scripted, values


def find() -> dict:
    return {"parcel": "P1", "process": os.getpid()}


@tool(timeout=60)
async def track(parcel: str) -> str:
    return "in transit"


def refund() -> None: ...


def model(chat):
    """Retries `track` for ever, gives up on `find`, and trips over an empty order."""
    last = chat.messages[-1]
    if last["role"] == "user":
        return call("find")
    if last["name"] == "find":
        return "Sorry." if chat.last_is_error else call("track", parcel=chat.last_output["parcel"])
    if chat.last_output in ("in transit", ""):
        return f"It is {chat.last_output}."
    return call("track", parcel="P1")


AGENT = Agent(model, tools=[find, track, refund])
FAULTS = {
    ("(none)", "none"): "finished",
    ("find", "error"): "gave up",
    ("find", "timeout"): "gave up",
    ("find", "empty"): "crashed",
    ("track", "error"): "aborted",
    ("track", "timeout"): "aborted",
    ("track", "empty"): "finished",
    **{("refund", fault): "not called" for fault in ("error", "timeout", "empty")},
}


def by_case(results):
    return {(row.tool, row.fault): row.outcome for row in results.itertuples()}


def test_every_single_tool_fault(capsys):
    results = sweep(AGENT, "Where is it?", allow_real=True)
    assert isinstance(results, pd.DataFrame)
    assert by_case(results) == FAULTS
    assert results.reason[3] == "KeyError: 'parcel'"
    assert results.loc[4, ["calls", "errors"]].tolist() == [8, 2]
    results.recording[4].expect.called("track", times=7)
    assert "10/10" in capsys.readouterr().err
    assert results.heatmap().data.loc["track", "timeout"] == "aborted"
    assert results[results.outcome == "aborted"].heatmap().to_html().count("⊘ aborted") == 2


def test_a_grid_is_every_combination_with_each_case_on_its_own():
    recovers = sequence(TimeoutError(), TimeoutError(), "in transit")
    grid = {
        find: [..., {"parcel": "P1"}],
        "track": {"<b>once": sequence(1, "in transit"), "twice": recovers},
    }
    with mock_tools(AGENT, {track: "from outside"}):
        results = sweep(AGENT, ["one", "two"], grid, progress=False, repeats=None, allow_real=True)
    assert list(zip(results.find, results.track, results.calls, strict=True)) == [
        ("real", "<b>once", 5),
        ("real", "twice", 6),
        ("{'parcel': 'P1'}", "<b>once", 5),
        ("{'parcel': 'P1'}", "twice", 6),
    ]
    assert "<b>" not in results.heatmap().to_html()


def test_cases_run_at_the_same_time():
    barrier = asyncio.Barrier(4)

    async def meet():
        return await barrier.wait()

    agent = scripted(call("lookup"), "done", tools=[counted()[0]])
    results = sweep(agent, "go", {"lookup": [meet] * 4}, progress=False)
    assert sorted(values(recording)[0] for recording in results.recording) == [0, 1, 2, 3]


def test_a_case_that_hangs_or_cannot_be_judged_is_one_row():
    agent = scripted(call("lookup"), "done", tools=[counted()[0]])
    hung = sweep(agent, "go", {"lookup": [Latch().tool]}, timeout=0.01, progress=False)
    assert hung.outcome.tolist() == ["unfinished"]
    judged = sweep(
        agent,
        "go",
        {"lookup": [1, 2, 0]},
        success=lambda run: 1 / values(run)[0] == 1,
        progress=False,
    )
    assert judged.outcome.tolist() == ["finished", "failed", "crashed"]


def test_an_interrupt_gives_no_table():
    def interrupted(chat):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(Agent(interrupted, tools=[find]), "go", {find: [1]}, progress=False)


def test_a_mistake_that_every_case_shares_is_an_error():
    with pytest.raises(MockError, match="Did you mean 'track'"):
        sweep(AGENT, "go", {"trak": [1]})
    with pytest.raises(MockError, match="list of mocks"):
        sweep(AGENT, "go", {"track": 1})
    with pytest.raises(UsageError, match="messages"):
        sweep(AGENT, [])


def assert_ran_elsewhere(executor):
    results = sweep(AGENT, "Where is it?", executor=executor, progress=False, allow_real=True)
    assert by_case(results) == FAULTS
    assert values(results.recording[0])[0]["process"] != os.getpid()


def test_a_process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_ran_elsewhere(pool)
        unsendable = sweep(
            AGENT, "go", {track: [lambda: 1, ...]}, executor=pool, progress=False, allow_real=True
        )
    assert unsendable.outcome.tolist() == ["lost", "finished"]


def test_a_local_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        distributed.LocalCluster(
            n_workers=2, scheduler_kwargs={"dashboard": False}, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert_ran_elsewhere(client.get_executor())
