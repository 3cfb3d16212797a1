"""Execute the course in place, so that it reads well with no kernel.

Usage: python scripts/run_notebooks.py [NOTEBOOK ...]
"""

import argparse
import base64
import importlib
import io
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from PIL import Image
from traitlets.config import Config

ROOT = Path(__file__).resolve().parent.parent
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
MOST_BYTES = 150_000
_RANDOM_ID = re.compile(r"(?<=T_)[0-9a-f]{5}(?![0-9a-z])|(?<=agentsim-)[0-9a-f]{32}")


class _Client(NotebookClient):
    def _update_display_id(self, display_id: str, msg: dict) -> None:
        """A panel's table stays as its own cell left it, which is what the prose speaks of."""


def execute(notebook: NotebookNode) -> NotebookNode:
    """Run All in a new kernel and an empty folder. A cell that raises stops it."""
    # On a new machine this builds a cache, which the kernel would announce in a cell's output.
    importlib.import_module("matplotlib.font_manager")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as sockets:
        # Another process can take a TCP port before the kernel binds it, but not a socket file.
        transport = "ipc" if sys.platform == "linux" else "tcp"
        kernel = {"transport": transport, "connection_file": f"{sockets}/kernel.json"}
        client = _Client(
            notebook,
            config=Config(KernelManager=kernel),
            kernel_name="python3",
            timeout=120,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
        )
        return client.execute(cwd=folder)


def tidy(notebook: NotebookNode) -> None:
    """Keep what a reader sees, and drop what needs a kernel or changes with each run."""
    notebook.metadata.pop("widgets", None)
    notebook.metadata["language_info"] = {"name": "python"}
    tables: dict[str, str] = {}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            data.pop(WIDGET_VIEW, None)
            if "image/png" in data:
                data["image/png"] = _with_a_palette(data["image/png"])
            if "text/html" in data:
                data["text/html"] = _RANDOM_ID.sub(
                    lambda found: tables.setdefault(found.group(), f"t{len(tables)}"),
                    data["text/html"],
                )
            if "text/plain" in data:
                data["text/plain"] = re.sub(r" at 0x[0-9a-f]+>", ">", data["text/plain"])


def _with_a_palette(png: str) -> str:
    """A chart has few colours, so this is a fraction of the size."""
    image, smaller = Image.open(io.BytesIO(base64.b64decode(png))), io.BytesIO()
    image.quantize(128, Image.Quantize.FASTOCTREE).save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


def problems(notebook: NotebookNode) -> list[str]:
    """Why an executed notebook is not fit to ship."""
    text = nbformat.writes(notebook)
    folders = {ROOT, Path(sys.prefix), Path.home(), Path(tempfile.gettempdir())}
    found = [
        f"it names the folder {folder}"
        for folder in sorted(folders)
        if f"{folder.as_posix()}/" in text
    ]
    if (size := len(text.encode())) > MOST_BYTES:
        found.append(f"it has {size:,} bytes, and the limit is {MOST_BYTES:,}")
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                found.append(f"the cell {cell.id} wrote to stderr: {output.text:.300}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description="Execute the course in place.")
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all of notebooks/")
    failed = False
    for path in parser.parse_args().notebooks or sorted(ROOT.glob("notebooks/*.ipynb")):
        try:
            notebook = execute(nbformat.read(path, 4))
        except CellExecutionError as error:
            found = [str(error)]
        else:
            tidy(notebook)
            found = problems(notebook)
        if found:
            failed = True
            print(f"{path.name} is left as it was: {'; '.join(found)}", file=sys.stderr)
        else:
            nbformat.write(notebook, path)
            print(f"{path.name}: {path.stat().st_size:,} bytes")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
