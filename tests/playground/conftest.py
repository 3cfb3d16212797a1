import sys

import pytest


@pytest.fixture(scope="module")
def playground(tmp_path_factory):
    """The address of `agentsim playground`, and the folder of private files that it started in."""
    pytest.importorskip("voila")
    from tests.browser.harness import launch
    from tests.sockets import reserved_port

    folder = tmp_path_factory.mktemp("private")
    for name in ("secret.txt", "secret.png", "secret.ipynb"):
        (folder / name).write_text("top secret")
    (folder / "voila.py").write_text("raise SystemExit('a stray voila.py was run')")
    # -P leaves the working directory off the import path, as the installed command does.
    command = [sys.executable, "-P", "-m", "agentsim", "playground", "--no-browser"]
    with launch([*command, f"--port={reserved_port()}"], folder) as (url, _):
        yield url, folder


@pytest.fixture(scope="module")
def chrome(chromium):
    from tests.browser.harness import browser

    with browser(chromium) as chrome:
        yield chrome
