"""`agentsim show` and `agentsim loops`."""

import csv
import json
import subprocess
import sys

import pytest

from agentsim import load, load_all
from agentsim.cli import main
from tests.transcripts.samples import as_lines, chat, openai_chat

MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b\u202e\ud800"
CYCLE = chat("go", *[("a", {}, 1), ("b", {}, 2)] * 3)
STUCK = chat("go", *[("poll", {}, "no")] * 4)
SCROLLING = chat("go", *[("scroll", {}, f"part {n}") for n in range(4)])
REWORDED = chat("go", *[("ls", {"path": ".", "why": f"to see {n}"}, "a") for n in range(4)])


@pytest.fixture
def write(tmp_path):
    def write(data, name="run.json"):
        (tmp_path / name).write_text(json.dumps(data))
        return str(tmp_path / name)

    return write


def awkward(text):
    """A run with `text` as a message, a tool's name, an argument, an error and metadata."""
    calls = [(text, {text: n}, f"Error: {text * 3}") for n in range(3)]
    return {"messages": chat(text, *calls, ("echo", {}, text)), "note": text}


def test_show_prints_the_timeline_and_the_findings(write, capsys):
    assert main(["show", write(CYCLE)]) == 0
    head, _, *rows, finding = capsys.readouterr().out.splitlines()
    assert head.endswith("run.json: 14 events, 6 tool calls, 1 loop")
    assert len(rows) == 14
    assert finding.startswith("notice [cycle] The same 2 calls (a → b)")
    assert finding.endswith("(steps 2, 4, 6, 8, 10, 12)")


@pytest.mark.parametrize("command", [["show"], ["loops"], ["show", "--format", "csv"]])
def test_text_stays_text_in_a_terminal(write, capsys, command):
    assert main([*command, write(awkward(ESCAPES), "\x1b[31m.json")]) == 0
    printed = capsys.readouterr().out
    assert "\\x1b" in printed
    assert not {"\x1b", "\x07", "\x9b"} & set(printed)


@pytest.mark.parametrize("formula", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1", "\t=1"])
def test_text_stays_text_in_a_spreadsheet(write, tmp_path, formula):
    assert main(["show", write(awkward(formula)), "-o", str(tmp_path / "out.csv")]) == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == list(load_all(CYCLE).timeline.columns)
    assert {rows[0]["text"], rows[1]["tool"], rows[-1]["output"]} == {f"'{formula}"}
    assert json.loads(rows[1]["arguments"]) == {formula: 0}


def test_the_report_is_text_and_needs_nothing_else(write, tmp_path, chromium):
    playwright = pytest.importorskip("playwright.sync_api")
    report = tmp_path / "report.html"
    assert main(["show", write([awkward(MARKUP + ESCAPES), CYCLE]), "-o", str(report)]) == 0
    assert str(tmp_path) not in report.read_text("utf-8")
    with playwright.sync_playwright() as driver:
        page, requests = driver.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert (page.title(), page.locator("script").count()) == ("2 runs", 0)
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
        assert "<img src=x" in page.locator(".findings").first.inner_text()
        page.locator("#run-1 .findings a").last.click()
        playwright.expect(page.locator("tr:target")).to_be_visible()
        assert "b()" in page.locator("tr:target").inner_text()
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


def test_json_lines_load_again(write, tmp_path):
    source, out = write([awkward(ESCAPES), STUCK]), str(tmp_path / "out.jsonl")
    assert main(["show", source, "-o", out]) == 0
    assert load_all(out).timeline.equals(load_all(source).timeline)
    assert main(["show", source, "-o", out, "--run", "0"]) == 0
    assert load(out).events == load_all(source)[0].events


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--run", "1"], "There is no run 1"),
        (["-o", "out.xlsx"], "Give --format"),
        (["-o", "run.json", "--format", "csv"], "is the transcript itself"),
        (["-o", "absent/out.csv"], "Cannot write"),
        (["--threshold", "1"], "threshold must be"),
    ],
)
def test_show_refuses_clearly(write, tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    assert main(["show", write(CYCLE), *options]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]


@pytest.mark.parametrize(
    ("run", "options", "code"),
    [
        (STUCK, [], 0),
        (openai_chat(2), ["--fail-on", "notice"], 0),
        (CYCLE, ["--fail-on", "notice"], 1),
        (CYCLE, ["--fail-on", "warn"], 0),
        (STUCK, ["--fail-on", "notice"], 1),
        (STUCK, ["--fail-on", "abort"], 0),
        (STUCK, ["--fail-on", "abort", "--soft-warnings", "0"], 1),
        (STUCK, ["--fail-on", "notice", "--exempt", "poll"], 0),
        (STUCK, ["--fail-on", "notice", "--threshold", "5"], 0),
        (SCROLLING, ["--fail-on", "notice"], 1),
        (SCROLLING, ["--fail-on", "notice", "--allow-progress"], 0),
        (REWORDED, ["--fail-on", "warn"], 0),
        (REWORDED, ["--fail-on", "warn", "--ignore", "why"], 1),
    ],
)
def test_the_exit_code_of_loops(write, tmp_path, run, options, code):
    load(run).save(tmp_path / "ours.jsonl")
    for path in write(run), str(tmp_path / "ours.jsonl"):
        assert main(["loops", path, *options]) == code


def test_loops_as_json(write, capsys):
    main(["loops", "--json", write(CYCLE, "a.json"), write(STUCK, "b.json")])
    found = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [(each["run"][-6:], each["rule"], each["steps"][-1]) for each in found] == [
        ("a.json", "cycle", 12),
        ("b.json", "consecutive", 8),
    ]


def test_a_damaged_file_fails_the_command_and_hides_no_other_run(write, tmp_path, capsys):
    write(STUCK)
    (tmp_path / "broken.json").write_text("{")
    for paths in [tmp_path], [tmp_path / "broken.json", tmp_path / "run.json"]:
        assert main(["loops", *map(str, paths)]) == 2
        printed = capsys.readouterr()
        assert printed.out.endswith("1 loop in 1 of 1 run.\n")
        assert "broken.json, line 1" in printed.err


def test_as_a_program_on_standard_input_in_an_ascii_terminal(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "agentsim", "loops", "-", "--fail-on", "notice"]
    done = subprocess.run(command, input=as_lines(CYCLE).encode(), capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    assert b"<stdin>: notice [cycle]" in done.stdout


def test_a_reader_that_stops_early_causes_no_traceback(write):
    command = [sys.executable, "-m", "agentsim", "show", write(openai_chat(2000))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
