"""`agentsim lab`: a copy of the course, open in JupyterLab."""

import argparse
from pathlib import Path

from agentsim.cli.serving import add_server_arguments
from agentsim.playground.course import copy_course
from agentsim.playground.servers import serve_lab, trust
from agentsim.views.summary import counted

NAME = "lab"
HELP = "Copy the course to a folder, overwriting nothing, and open it in JupyterLab."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default="agentsim-course",
        metavar="FOLDER",
        help="default: %(default)s",
    )
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    add_server_arguments(parser)
    parser.add_argument("--allow-root", action="store_true", help="let JupyterLab run as root")


def run(options: argparse.Namespace) -> int:
    folder: Path = options.folder
    copies = copy_course(folder)
    trust(copies)
    print(f"Copied {counted(len(copies), 'file')} to {folder}, and replaced none.", flush=True)
    if not options.copy_only:
        serve_lab(folder, port=options.port, browser=options.browser, allow_root=options.allow_root)
    return 0
