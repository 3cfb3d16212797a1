"""A folder for each release, which never changes: its surface, and its manual's programs.

What it stored is in its `stored` folder, or for 8b70ed7 beside the tests of time travel and of the
adapters, as `version_1`.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.surface import surface

HERE = Path(__file__).parent
# Users are given these. To make one takes objects that were never public.
GIVEN = ("Invocation", "mocks")


def takes_the_same_calls(old, new):
    """Each parameter keeps its name and its place, and any further one may be left out."""
    old, new = ([tuple(parameter.split()) for parameter in given] for given in (old, new))
    in_order = [[name for name, kind, _ in given if kind.startswith("pos")] for given in (old, new)]
    known = {name: (kind, optional) for name, kind, optional in new}
    kept = all(
        name in known
        and known[name][0] in (kind, "positional_or_keyword")
        and known[name][1] in (optional, "True")
        for name, kind, optional in old
    )
    added = [p for p in new if p[0] not in {name for name, *_ in old}]
    optional = all(optional == "True" or kind.startswith("var") for _, kind, optional in added)
    return kept and optional and in_order[1][: len(in_order[0])] == in_order[0]


@pytest.mark.parametrize("path", sorted(HERE.glob("*/surface.json")), ids=lambda p: p.parent.name)
def test_a_released_surface_is_still_there(path):
    then, now = json.loads(path.read_text()), surface()
    assert sorted(then["names"].keys() - now["names"].keys()) == []
    changed = {
        name: (old, now["names"][name])
        for name, old in then["names"].items()
        if old is not None
        and name not in GIVEN
        and not takes_the_same_calls(old, now["names"][name] or [])
    }
    assert changed == {}
    for table, columns in then["columns"].items():
        assert now["columns"][table][: len(columns)] == columns
    for command, flags in then["flags"].items():
        assert set(flags) <= set(now["flags"][command])


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("*/*.py")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_released_program_still_runs(path, tmp_path):
    text = path.read_text(encoding="utf-8")
    (script := tmp_path / "program.py").write_text(text, encoding="utf-8")
    command = [sys.executable, *(["-m", "pytest"] if "\ndef test_" in text else []), script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
