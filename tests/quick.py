"""The pytest plugin of `make quick`, which leaves out what is slow and forbids the frameworks."""

import sys

import pytest

FRAMEWORKS = (
    *("agents", "dspy", "google.adk", "litellm", "livekit", "pydantic_ai", "smolagents"),
    *("langchain", "langchain_core", "langgraph"),  # Each other langchain_* imports the core.
)
# These start a kernel or a browser, or read the real transcripts.
SLOW_FIXTURES = {"kernel", "chromium", "shared"}
# These files and tests take several seconds each, or need a framework.
SLOW = (
    "experiments/test_statistics.py",
    "panel/test_long_runs.py",
    "testing/test_export.py",
    "time_travel/test_properties.py",
    "transcripts/test_frameworks.py",
    "transcripts/test_fuzz.py",
    "test_a_budget_that_runs_out",
    "test_a_hard_value_makes_only_small_messages",
    "test_a_local_dask_cluster",
    "test_a_process_killed_while_appending",
    "test_a_result_of_50_mb",
    "test_every_executor_gives_the_same_runs",
    "test_ten_times_the_file",
    "test_what_adk_writes",
    "whose_worker_is_killed",
)


def pytest_collection_modifyitems(config, items):
    slow = [item for item in items if is_slow(item)]
    config.hook.pytest_deselected(items=slow)
    items[:] = [item for item in items if not is_slow(item)]


def is_slow(item):
    is_listed = any(name in item.nodeid for name in SLOW)
    return is_listed or not SLOW_FIXTURES.isdisjoint(item.fixturenames)


_reported = set()


def fail_on_import(report):
    """Fail the first test or file after which a framework is loaded, as that one imported it."""
    if found := (sys.modules.keys() & FRAMEWORKS) - _reported:
        _reported.update(found)
        report.outcome = "failed"
        report.longrepr = f"`make quick` must import no framework. This imported {sorted(found)}."
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_on_import((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_on_import((yield))
