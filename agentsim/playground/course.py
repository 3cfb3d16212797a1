"""Finds the course's notebooks, links to them, and copies them for a student."""

import os
import posixpath
import shutil
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from agentsim.errors import UsageError

TOUR = "01-tour.ipynb"
COURSE_ADDRESS = "AGENTSIM_COURSE_ADDRESS"
"""The environment variable in which `agentsim playground` tells its kernels where the course is."""
_PACKAGE = Path(__file__).resolve().parent.parent


def course_folder() -> Path:
    """Return the course's folder: in the package for a wheel, or beside it if editable."""
    for folder in (_PACKAGE / "course", _PACKAGE.parent / "notebooks"):
        if (folder / TOUR).is_file():
            return folder
    raise UsageError(
        "This installation has no course. In your copy of the agentsim repository, run: "
        "pip install ."
    )


def course_address() -> str | None:
    """Return the tour's address for the page that this kernel serves, or None if it has none."""
    if address := os.environ.get(COURSE_ADDRESS):
        return address
    # On Binder, Voila is part of a JupyterLab, which has the course among its files.
    _, _, page = urlsplit(os.environ.get("VOILA_REQUEST_URL", "")).path.partition("/voila/render/")
    from_here = Path(os.path.relpath(course_folder() / TOUR)).as_posix()
    tour = posixpath.normpath(posixpath.join(posixpath.dirname(unquote(page)), from_here))
    if not page or tour.startswith("../"):
        return None
    return "../" * (page.count("/") + 2) + f"lab/tree/{quote(tour)}"


def copy_course(destination: Path) -> list[Path]:
    """Copy the files that `destination` lacks, and return those copies."""
    files = sorted(path for path in course_folder().glob("[!.]*") if path.is_file())
    try:
        destination.mkdir(parents=True, exist_ok=True)
        return [destination / f.name for f in files if _copy_new(f, destination / f.name)]
    except FileExistsError:
        raise UsageError(f"{destination} is not a folder. Name another for the course.") from None
    except OSError as error:
        raise UsageError(f"Cannot copy the course to {destination}: {error.strerror}.") from error


def _copy_new(source: Path, target: Path) -> bool:
    try:
        copy = target.open("xb")  # Refuses whatever is there, a dangling link included.
    except FileExistsError:
        return False
    try:
        with copy, source.open("rb") as original:
            shutil.copyfileobj(original, copy)
    except BaseException:
        target.unlink()  # Half a notebook would be kept for ever as the student's own.
        raise
    return True
