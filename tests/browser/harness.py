"""A real Jupyter server on loopback, and a real Chromium to look at it.

    with serve("lab", tmp_path) as server, browser(chromium) as chrome:
        with server.open(chrome, ["import agentsim", "sim"]) as notebook:
            notebook.run_all()
            notebook.panel().get_by_role("button", name="Step").click()

`serve` takes "lab", "notebook" or "voila". `launch` starts any other command that serves Jupyter.
"""

import contextlib
import itertools
import json
import os
import queue
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
import psutil
from playwright.sync_api import Page, expect, sync_playwright

from tests.sockets import KERNEL_TRANSPORT, reserved_port

PATIENCE = int(
    os.environ.get("AGENTSIM_TEST_PATIENCE", 60)
)  # seconds; only a failure waits this long
LAPTOP = {"width": 1280, "height": 800}
PROJECTOR = {"width": 1024, "height": 768}
PHONE = {"width": 390, "height": 844}

_QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
_ADDRESS = re.compile(r"http://(?:127\.0\.0\.1|localhost):(\d+)")
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
    # Or cells that are out of sight would not be in the page.
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_KERNELS = {"KernelManager": {"transport": KERNEL_TRANSPORT}}
# The splash screen and the search for language servers are slow on a small machine.
_CONFIG = {
    "config/labconfig/page_config.json": {
        "disabledExtensions": {"@jupyterlab/apputils-extension:splash": True},
        "exposeAppInBrowser": True,
    },
    "config/jupyter_server_config.json": {"LanguageServerManager": {"autodetect": False}},
    "config/jupyter_config.json": _KERNELS,
    "config/voila.json": _KERNELS,
}
_numbers = itertools.count(1)


@contextlib.contextmanager
def browser(executable):
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        chrome = playwright.chromium.launch(executable_path=executable, args=_QUIET_CHROMIUM)
        try:
            yield chrome
        finally:
            chrome.close()


@dataclass
class Tab:
    """A page, with the errors that it has reported."""

    page: Page
    errors: list[str] = field(default_factory=list)

    @property
    def our_errors(self):
        """Jupyter's own pages log errors too, so only those from widgets count."""
        return [text for text in self.errors if re.search("agentsim|anywidget|blob:", text)]

    def panel(self, index=0):
        return self.page.locator(".as-panel").nth(index)

    def command(self, name, **arguments):
        """Run a command of JupyterLab or Notebook 7 to its end."""
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
        self.page.evaluate(script, [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def output(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-OutputArea")

    def select_cell(self, index, source=None):
        """Make a cell the active one, with new code if that is given."""
        self.page.evaluate(
            """([index, source]) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.deselectAll();
                notebook.activeCellIndex = index;
                if (source !== null) notebook.activeCell.model.sharedModel.setSource(source);
            }""",
            [index, source],
        )

    def run_cell(self, index, source=None):
        """Run a cell to its end. Returns its output area."""
        self.select_cell(index, source)
        self.command("notebook:run-cell")
        return self.output(index)

    def start_cell(self, index, source=None):
        self.select_cell(index, source)
        self.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-cell'); }")

    def set_theme(self, theme):
        """JupyterLab's "Light" or "Dark"."""
        self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {theme}"
        )

    def shut_down_kernel(self):
        """End this notebook's kernel, and leave those of other pages running."""
        self.page.evaluate(
            """async () => {
                const sessions = jupyterapp.serviceManager.sessions;
                const path = jupyterapp.shell.currentWidget?.context?.path;
                const session = await sessions.findByPath(path);
                if (session) await sessions.shutdown(session.id);
            }"""
        )

    def wait_for_kernel(self):
        self.page.wait_for_function(
            """() => {
                const context = window.jupyterapp?.shell.currentWidget?.sessionContext;
                const kernel = context?.session?.kernel;
                return kernel?.connectionStatus === "connected" && kernel.status === "idle";
            }""",
            polling=100,
            timeout=PATIENCE * 2000,  # Loading the page is by far the slowest step.
        )
        self.page.evaluate("async () => { await jupyterapp.restored; }")


def inaccessible(page, selector):
    """What axe finds wrong within `selector`."""
    from axe_playwright_python.sync_playwright import Axe

    violations = Axe().run(page, context=selector).response["violations"]
    return [(v["id"], n["html"][:150], n["failureSummary"]) for v in violations for n in v["nodes"]]


@contextlib.contextmanager
def visit(chrome, url, viewport=LAPTOP, **options):
    context = chrome.new_context(viewport=viewport, **options)
    context.set_default_timeout(PATIENCE * 1000)
    try:
        tab = Tab(context.new_page())

        def on_console(message):
            if message.type == "error":
                tab.errors.append(f"{message.text} at {message.location.get('url')}")

        tab.page.on("console", on_console)
        tab.page.on("pageerror", lambda error: tab.errors.append(f"{error} {error.stack}"))
        tab.page.goto(url)
        yield tab
    finally:
        context.close()


@dataclass
class Server:
    app: str
    folder: Path
    url: str
    token: str

    @contextlib.contextmanager
    def open(self, chrome, cells, viewport=LAPTOP, **options):
        """A new notebook of these code cells. Voila has run them; elsewhere call `run_all`."""
        stem = f"notebook-{next(_numbers)}"
        write_notebook(self.folder / f"{stem}.ipynb", cells)
        # A workspace of its own, or JupyterLab would open the earlier notebooks too.
        route = {"lab": f"lab/workspaces/{stem}/tree", "notebook": "notebooks"}
        url = f"{self.url}/{route.get(self.app, 'voila/render')}/{stem}.ipynb?token={self.token}"
        with visit(chrome, url, viewport, **options) as tab:
            if self.app == "voila":
                yield tab
                return
            tab.wait_for_kernel()
            try:
                yield tab
            finally:
                tab.shut_down_kernel()


def write_notebook(path, cells):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    code = [nbformat.v4.new_code_cell(source) for source in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel}), path)


def isolated_environment(home, runtime):
    """The user's own Jupyter settings, kernels and history are neither read nor changed."""
    files = {f"settings/@jupyterlab/{n}.jupyterlab-settings": v for n, v in _SETTINGS.items()}
    for name, values in (files | _CONFIG).items():
        file = home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    return os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONUNBUFFERED": "1",
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": runtime,
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
    }


@contextlib.contextmanager
def launch(command, folder, environment=None):
    """Start a server in `folder`. Gives its address and the line of its log that has it."""
    # The path of a kernel's socket has at most 107 bytes, which one under `folder` can exceed.
    runtime = tempfile.TemporaryDirectory()
    home = Path(folder) / ".jupyter-home"
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=isolated_environment(home, runtime.name) | (environment or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    log, announced = [], queue.Queue()

    def read_log():
        with process.stdout:
            for line in process.stdout:
                log.append(line)
                if found := _ADDRESS.search(line):
                    announced.put((f"http://127.0.0.1:{found[1]}", line))
        announced.put(None)

    threading.Thread(target=read_log, daemon=True).start()
    try:
        address = announced.get(timeout=PATIENCE * 2)
        assert address, f"The server ended before it listened:\n{''.join(log)}"
        # Jupyter Server logs its address a moment before it binds the port.
        while process.poll() is None and not _accepts(address[0]):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
        yield address
    finally:
        _end(process)
        runtime.cleanup()


def _accepts(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


def _end(process):
    kernels = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(10)
    for survivor in (process, *kernels):
        with contextlib.suppress(psutil.NoSuchProcess):
            survivor.kill()
    process.wait()


@contextlib.contextmanager
def serve(app, folder):
    token, port = secrets.token_hex(16), reserved_port()
    if app == "voila":
        command = ["voila", "--Voila.ip=127.0.0.1", f"--token={token}", "--show_tracebacks=True"]
    else:
        module = {"lab": "jupyterlab", "notebook": "notebook"}[app]
        command = [module, "--ip=127.0.0.1", f"--IdentityProvider.token={token}", "--allow-root"]
        command += ["--LabApp.extension_manager=readonly"]  # or it would ask PyPI for a list
    command = [sys.executable, "-m", *command, f"--port={port}", "--no-browser"]
    with launch(command, folder) as (url, _):
        yield Server(app, Path(folder), url, token)
