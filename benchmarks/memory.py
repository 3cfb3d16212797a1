"""Memory per student: a JupyterLab server, a kernel after each lesson, and a playground visit.

Each figure is one process's resident set, which counts shared libraries in full.
"""

import os
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nbformat
import psutil
from ephemeral_port_reserve import reserve
from nbclient import NotebookClient

from agentsim.playground.course import course_folder

_TOKEN = "memory-benchmark"
_START_SECONDS = 120


def megabytes(process: psutil.Process) -> float:
    return float(process.memory_info().rss / 1e6)


def kernel_after(lesson: Path) -> float:
    """A kernel that has run every cell of `lesson`, and is still open."""
    client = NotebookClient(nbformat.read(lesson, 4), kernel_name="python3")
    sizes = []
    client.on_cell_executed = lambda **_: sizes.append(
        megabytes(psutil.Process(client.km.provisioner.pid))
    )
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder)
    return sizes[-1]


@contextmanager
def visited(*command: str) -> Iterator[psutil.Process]:
    """An `agentsim` server that has served its first page."""
    port = reserve("127.0.0.1")
    with tempfile.TemporaryDirectory() as folder:
        own = {"JUPYTER_TOKEN": _TOKEN, "JUPYTER_CONFIG_DIR": folder, "JUPYTER_DATA_DIR": folder}
        server = subprocess.Popen(
            [sys.executable, "-m", "agentsim", *command, "--no-browser", f"--port={port}"],
            cwd=folder,
            env=os.environ | own,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            _fetch_first_page(server, f"http://127.0.0.1:{port}/")
            yield psutil.Process(server.pid)
        finally:
            server.terminate()
            server.wait()


def _fetch_first_page(server: "subprocess.Popen[bytes]", url: str) -> None:
    request = urllib.request.Request(url, headers={"Authorization": f"token {_TOKEN}"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with direct.open(request, timeout=_START_SECONDS) as page:
                page.read()
            return
        except urllib.error.URLError:
            time.sleep(0.2)
    raise RuntimeError(f"No page came. Run this to see why: {server.args!r}")


def main() -> None:
    sizes = {}
    with visited("lab", "--allow-root") as server:
        sizes["JupyterLab server"] = megabytes(server)
    for lesson in sorted(course_folder().glob("*.ipynb")):
        sizes[f"Kernel after {lesson.stem}"] = kernel_after(lesson)
    sizes["A student with every lesson open"] = sum(sizes.values())
    with visited("playground") as server:
        sizes["Playground server"] = megabytes(server)
        sizes["Playground, per visitor"] = sum(map(megabytes, server.children()))
    for name, size in sizes.items():
        print(f"{name:<40}{size:6.0f} MB")


if __name__ == "__main__":
    main()
