"""What tests need from the machine. Without it they skip, but in CI a skip is a failure."""

import gc
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def interruptible():
    """A process that was started in the background ignores interrupts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def counted_pauses(monkeypatch):
    """A pause that only the timers of last resort would find now never comes."""
    monkeypatch.setattr("agentsim.adapters.common.workers._PATIENCE", 1e6)
    monkeypatch.setattr("agentsim.engine.batch._DEADLOCK", 1e6)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "traces").is_dir():
        pytest.skip("needs the real transcripts in ../shared")
    return folder


@pytest.fixture(scope="session")
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("AGENTSIM_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("needs Chromium on PATH, or its path in AGENTSIM_CHROMIUM")
    return path


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    from tests.real_kernel import started_in

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    with started_in(tmp_path) as kernel:
        yield kernel


def pytest_collection_finish():
    """The frameworks' modules are some 800,000 objects, which each full collection walks."""
    gc.freeze()
    gc.set_threshold(10_000)


def fail_on_skip(report):
    if report.skipped and os.environ.get("AGENTSIM_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, which AGENTSIM_NO_SKIPS forbids: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_on_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_on_skip((yield))
