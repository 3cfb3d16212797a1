"""`agentsim lab` copies the course, and never costs a student their work."""

import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.sign import NotebookNotary

from agentsim.cli import main
from agentsim.playground import course
from agentsim.playground.course import TOUR

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.fixture(autouse=True)
def in_an_empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.ipynb")}


def is_trusted(path):
    return NotebookNotary().check_signature(nbformat.read(path, 4))


def test_every_lesson_is_copied_and_trusted():
    assert main(["lab", "--copy-only"]) == 0
    assert contents("agentsim-course") == contents(NOTEBOOKS)
    assert is_trusted(f"agentsim-course/{TOUR}")


def test_a_second_copy_restores_what_is_missing_and_keeps_what_was_edited(capsys):
    main(["lab", "--copy-only", "my course/week 1"])
    folder = Path("my course/week 1")
    edited = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("mine = 1")])
    nbformat.write(edited, folder / TOUR)
    (folder / "02-mocks.ipynb").unlink()
    before = contents(folder)

    assert main(["lab", "--copy-only", str(folder)]) == 0

    assert contents(folder) == contents(NOTEBOOKS) | before
    assert not is_trusted(folder / TOUR)
    assert "Copied 1 file " in capsys.readouterr().out


def test_it_does_not_write_through_a_link(tmp_path):
    (tmp_path / TOUR).symlink_to(tmp_path / "elsewhere")
    assert main(["lab", "--copy-only", "."]) == 0
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("folder", "message"), [("notes", "is not a folder"), ("notes/inside", "Cannot copy")]
)
def test_a_file_in_the_way_is_an_error(folder, message, capsys):
    Path("notes").write_text("mine")
    assert main(["lab", "--copy-only", folder]) == 2
    assert message in capsys.readouterr().err
    assert Path("notes").read_text() == "mine"


def test_a_full_disk_leaves_no_half_notebook(monkeypatch, capsys):
    def fill_up(source, target):
        target.write(source.read(10))
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fill_up)
    assert main(["lab", "--copy-only", "course"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert contents("course") == {}


@pytest.mark.parametrize("port", ["0", "65536", "http", "-1"])
def test_a_bad_port_is_refused_before_anything_is_copied(port, capsys):
    with pytest.raises(SystemExit):
        main(["lab", f"--port={port}"])
    assert "a port is a number" in capsys.readouterr().err
    assert not Path("agentsim-course").exists()


def test_the_playground_says_which_extra_it_needs(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "voila.app", None)
    assert main(["playground"]) == 2
    assert 'pip install ".[playground]"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("page", "address"),
    [
        (
            "https://hub.example/user/a/voila/render/agentsim/playground/playground.ipynb?token=t",
            f"../../../../lab/tree/notebooks/{TOUR}",
        ),
        ("https://hub.example/voila/render/playground.ipynb", None),
        ("https://hub.example/", None),
    ],
)
def test_on_binder_the_playground_links_to_the_tour_in_jupyterlab(monkeypatch, page, address):
    monkeypatch.chdir(NOTEBOOKS.parent / "agentsim" / "playground")
    monkeypatch.setattr(course, "course_folder", lambda: NOTEBOOKS)
    monkeypatch.setenv("VOILA_REQUEST_URL", page)
    assert course.course_address() == address


def test_a_lesson_to_read_leaves_out_the_code_that_its_notebook_hides():
    pytest.importorskip("voila")
    from agentsim.playground.lessons import lesson_page

    cells = nbformat.read(NOTEBOOKS / TOUR, 4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    hidden = [cell for cell in code if cell.metadata.get("jupyter", {}).get("source_hidden")]
    assert hidden
    assert lesson_page(TOUR).count('class="input_area"') == len(code) - len(hidden)
