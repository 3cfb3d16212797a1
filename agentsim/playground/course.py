"""Finds the course's notebooks, and copies them for a student."""

import shutil
from pathlib import Path

from agentsim.errors import UsageError

TOUR = "01-tour.ipynb"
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
