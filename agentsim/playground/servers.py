"""Runs JupyterLab or Voila in this process, on loopback. Neither's authentication is touched."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from agentsim.extras import import_extra
from agentsim.playground.course import COURSE_ADDRESS, TOUR

PAGE = Path(__file__).with_name("playground.ipynb")
LOOPBACK = "127.0.0.1"
IDLE_SECONDS = 120

# Given as arguments, so that no configuration file can open up what they close.
_CLOSED_TO_VISITORS = (
    "--VoilaConfiguration.file_denylist=.*",
    "--VoilaConfiguration.strip_sources=True",
    "--VoilaConfiguration.show_tracebacks=False",
    "--VoilaConfiguration.allow_template_override=NO",
    "--VoilaConfiguration.allow_theme_override=NO",
)


def trust(notebooks: Iterable[Path]) -> None:
    """Sign fresh copies of the course, or JupyterLab strips the colours from their outputs."""
    from nbformat import read
    from nbformat.sign import NotebookNotary

    notary: Any = NotebookNotary()  # type: ignore[no-untyped-call]
    for path in notebooks:
        if path.suffix == ".ipynb":
            notary.sign(read(path, 4))  # type: ignore[no-untyped-call]
    notary.store.close()


def serve_lab(folder: Path, *, port: int | None, browser: bool, allow_root: bool) -> None:
    """Open the tour in `folder`, and return when the server stops."""
    from jupyterlab.labapp import LabApp

    arguments = [
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{TOUR}",
        *_listening("ServerApp", port, browser),
    ]
    if allow_root:
        arguments.append("--allow-root")
    LabApp.launch_instance(arguments)  # type: ignore[no-untyped-call]


def serve_playground(*, port: int | None, browser: bool, base_url: str) -> None:
    """Serve the gallery, and return when the server stops."""
    voila: Any = import_extra("voila.app", "playground").Voila
    from agentsim.playground.lessons import LessonHandler

    class Playground(voila):  # type: ignore[misc]
        def init_handlers(self) -> list[Any]:
            # It goes first, as Voila's last handler takes every path.
            return [
                (f"{self.server_url.rstrip('/')}/course/(.*)", LessonHandler),
                *super().init_handlers(),
            ]

    os.environ[COURSE_ADDRESS] = f"{base_url}course/{TOUR}"
    # Voila serves its notebook's folder and runs any voila.py in the working directory, so both
    # are a folder that holds nothing else.
    with tempfile.TemporaryDirectory(prefix="agentsim-") as folder, contextlib.chdir(folder):
        Playground.launch_instance(
            [
                str(shutil.copy(PAGE, folder)),
                *_listening("Voila", port, browser),
                f"--Voila.base_url={base_url}",
                *_CLOSED_TO_VISITORS,
                # It comes with Notebook 7, and logs an error anywhere but in JupyterLab.
                "--VoilaConfiguration.extension_denylist=@jupyter-notebook/lab-extension",
                # Each visit starts a kernel, and a browser that crashes never ends its own.
                f"--MappingKernelManager.cull_idle_timeout={IDLE_SECONDS}",
                f"--MappingKernelManager.cull_interval={IDLE_SECONDS // 4}",
            ]
        )


def _listening(application: str, port: int | None, browser: bool) -> list[str]:
    arguments = [f"--{application}.ip={LOOPBACK}"]
    if port is not None:
        arguments += [f"--{application}.port={port}", f"--{application}.port_retries=0"]
    return arguments if browser else [*arguments, "--no-browser"]
