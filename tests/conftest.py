"""What tests need from the machine. Without it they skip, but in CI a skip is a failure."""

import gc
import os
import shutil
import signal
from pathlib import Path

import certifi
import pytest
from hypothesis import settings

from tests import scheduling

pytest.register_assert_rewrite("tests.forks.kit", "tests.transport.kit")

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The frameworks' modules are some 800,000 objects, which each full collection walks.
gc.set_threshold(50_000)
# Each process that imports NumPy would start threads that spin, and no test has work for them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# LangSmith's plugin would triple the time that it takes to start a pytest inside a test.
os.environ.setdefault("PYTEST_ADDOPTS", "-p no:langsmith_plugin")


@pytest.fixture(scope="session", autouse=True)
def one_certificate(tmp_path_factory):
    """Each HTTP client would spend 25 ms or more on reading certificates that no test needs."""
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get("AGENTSIM_LLAMA_URL", "").startswith("https:"):
            first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
            path = tmp_path_factory.mktemp("certificates") / "one.pem"
            path.write_text(first + end)
            patch.setenv("SSL_CERT_FILE", str(path))
        yield


@pytest.fixture
def interruptible():
    """A process that was started in the background ignores interrupts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def patient_pauses(monkeypatch):
    """A pause waits so long for other calls that a loaded machine cannot make one come late."""
    monkeypatch.setattr("agentsim.runtime.waiting.SETTLING_TIME", 1.0)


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
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=scheduling.rank)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    if config.option.dist != "loadfile":
        return None
    config.option.loadscopereorder = False  # It would put the files with the most tests first.
    return scheduling.Scheduler(config, log)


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
