"""Every lesson passes Run All in a real kernel, solved or not, and reads well with none."""

import re
from pathlib import Path

import nbformat
import pytest

from scripts.run_notebooks import WIDGET_VIEW, execute, problems, tidy
from tests.course.answers import ALSO_RIGHT, WRONG

FOLDER = Path(__file__).parents[2] / "notebooks"
each_lesson = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda p: p.stem)


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def solution_of(notebook):
    (code,) = re.findall(r"```python\n(.*?)```", tagged(notebook, "solution").source, re.S)
    return code


def verdict(check):
    printed = "".join(output.get("text", "") for output in check.outputs)
    return re.search(r"^(Not yet|Solved): .*", printed, re.M | re.S)[0]


def shown(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return [output.data for output in outputs if "data" in output]


def test_the_lessons_are_numbered_from_one_to_ten():
    assert [int(path.name[:2]) for path in sorted(FOLDER.glob("*.ipynb"))] == [*range(1, 11)]


def test_the_tour_lists_every_other_lesson():
    tour, *others = sorted(FOLDER.glob("*.ipynb"))
    listed = re.findall(r"\]\((.+?)\)", nbformat.read(tour, 4).cells[-1].source)
    assert listed == [path.name for path in others]


@each_lesson
def test_run_all_passes_and_the_check_tells_right_answers_from_wrong(path):
    notebook, number = nbformat.read(path, 4), int(path.name[:2])
    check, right = tagged(notebook, "check"), [solution_of(notebook), *ALSO_RIGHT[number]]
    tried = {
        answer: nbformat.v4.new_code_cell(f"{answer}\n{check.source}")
        for answer in [*WRONG[number], *right]
    }
    notebook.cells += tried.values()

    execute(notebook)

    assert verdict(check).startswith("Not yet")
    assert len(WRONG[number]) >= 3
    for answer, reason in WRONG[number].items():
        assert re.match(f"Not yet: .*{re.escape(reason)}", verdict(tried[answer])), answer
    for answer in right:
        assert verdict(tried[answer]).startswith("Solved"), answer
    tidy(notebook)
    assert problems(notebook) == []


@each_lesson
def test_an_exercise_does_not_show_its_solution(path):
    notebook = nbformat.read(path, 4)
    start = next(i for i, cell in enumerate(notebook.cells) if "## Exercise" in cell.source)
    folded = re.compile(r"<details>\s*<summary>Solution</summary>.*?</details>", re.S)
    in_view = "\n".join(folded.sub("", cell.source) for cell in notebook.cells[start:])
    in_view += verdict(tagged(notebook, "check"))
    given = tagged(notebook, "exercise").source
    lines = [line.strip() for line in solution_of(notebook).splitlines()]
    own = [line.split(" = ")[-1] for line in lines if line not in given]

    assert own
    assert [line for line in own if line in in_view] == []
    assert tagged(notebook, "check").metadata.jupyter.source_hidden


@each_lesson
def test_it_reads_well_with_no_kernel(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    prose = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")

    assert "Goal" in notebook.cells[0].source
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert any("image/png" in data for data in shown(notebook))
    assert any(cell.source.endswith(".styled") for cell in code)
    assert not any(WIDGET_VIEW in data for data in shown(notebook))
    assert "widgets" not in notebook.metadata
    assert problems(notebook) == []
    # A student has a copy of this folder, and nothing round it.
    assert set(re.findall(r"\]\((?!https:)(.+?)\)", prose)) <= {p.name for p in FOLDER.iterdir()}
    # With no name, a cell's mocks are keyed by an id that Voila and nbclient do not send.
    assert not any(re.search(r"\.cell\(\s*(\)|mocks=)", cell.source) for cell in code)


def test_a_notebook_that_names_a_local_folder_or_warns_is_not_fit_to_ship():
    output = nbformat.v4.new_output("stream", name="stderr", text=f"{FOLDER}: careful")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])])
    found = " ".join(problems(notebook))
    assert "names the folder" in found
    assert "wrote to stderr" in found
