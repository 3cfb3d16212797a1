"""Every lesson passes Run All in a real kernel, solved or not, and reads well with none."""

import re
from pathlib import Path

import nbformat
import pytest

from scripts.run_notebooks import WIDGET_VIEW, execute, problems, tidy

FOLDER = Path(__file__).parents[2] / "notebooks"
each_lesson = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda p: p.stem)
WRONG_ANSWERS = {
    1: ['mocks = {"track_parcel": {"status": "late"}}', 'mocks = {"refund_order": 1}'],
    2: ["async def forecast(run, sky):\n  run.mocks[get_weather] = sky\n  await run.arun('Oslo')"],
    3: [
        "policy = RepeatPolicy(threshold=10)",
        'policy = RepeatPolicy(tools={"export_status": None})',
        'policy = RepeatPolicy(tools={"export_status": RepeatPolicy(threshold=50)})',
    ],
    4: ["def survey(toolset):\n    with toolset: pass"],
    5: [
        'declined = sim.fork(before="hold_seats"); declined.answer("no"); declined.run()',
        'declined = sim.fork(before="charge_card"); declined.answer({"status": "declined"})',
    ],
    6: [
        'def calls_after_first_error(t): return t.output.astype(str).str.startswith("Error").sum()'
    ],
    7: ['mocks = {"find_order": "fine"}'],
    8: ['instructions = "Do it at once."'],
    9: [
        "fix = {}",
        'fix = {"replace": {"If in doubt, always call this.": ""}}',
        'fix = {"replace": {ASK: "Hello."}}',
    ],
    10: ["rejected = set(edits)", 'rejected = {"currency"}', 'rejected = {"promise", "warranty"}'],
}


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def verdict(check):
    return "".join(output.get("text", "") for output in check.outputs).splitlines()[-1]


def shown(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return [output.data for output in outputs if "data" in output]


def test_the_lessons_are_numbered_from_one_to_ten():
    assert [int(path.name[:2]) for path in sorted(FOLDER.glob("*.ipynb"))] == [*range(1, 11)]


@each_lesson
def test_run_all_passes_and_only_the_solution_passes_the_check(path):
    notebook = nbformat.read(path, 4)
    check = tagged(notebook, "check")
    (solution,) = re.findall(r"```python\n(.*?)```", tagged(notebook, "solution").source, re.S)
    solved, check_again = map(nbformat.v4.new_code_cell, (solution, check.source))
    answers = WRONG_ANSWERS[int(path.name[:2])]
    wrong = [nbformat.v4.new_code_cell(f"{answer}\n{check.source}") for answer in answers]
    notebook.cells += [*wrong, solved, check_again]

    execute(notebook)

    assert {verdict(cell)[:7] for cell in (check, *wrong)} == {"Not yet"}
    assert verdict(check_again).startswith("Solved")
    tidy(notebook)
    assert problems(notebook) == []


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
