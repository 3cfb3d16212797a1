"""Files as people have them: each gives the clean result, or a message that says what is wrong."""

import gzip
import io
import json
import subprocess
import sys
import tracemalloc

import pytest

from agentsim import FormatError, RepeatPolicy, TranscriptWarning, UsageError, load, load_all
from agentsim.formats.input import decoding
from tests.transcripts import samples
from tests.transcripts.samples import as_lines
from tests.transcripts.writers import WRITERS

pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")

MESSAGES = samples.openai_chat(3)
SPELLINGS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no bom": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", ["run.json", "run.jsonl"])
def test_encodings_and_endings_make_no_difference(tmp_path, spelling, name):
    path, clean = tmp_path / name, load(MESSAGES)
    clean.save(path)
    ours, indented = path.read_text("utf-8"), json.dumps(MESSAGES, indent=1, ensure_ascii=False)
    for text in ours, indented, as_lines(MESSAGES):
        path.write_bytes(SPELLINGS[spelling](text))
        assert load(path).events == clean.events


def test_every_kind_of_source(tmp_path):
    path = tmp_path / "run.json"
    path.write_text(json.dumps(MESSAGES))
    with path.open() as text, path.open("rb") as binary:
        sources = [path, str(path), tmp_path, [path], text, binary, path.read_bytes()]
        for source in [*sources, tuple(MESSAGES), iter(MESSAGES), {"messages": MESSAGES}]:
            assert load(source).events == load(MESSAGES).events


def test_a_run_shares_nothing_with_the_objects_that_it_was_read_from():
    data = samples.anthropic_messages(1)
    run = load(data)
    data["messages"][1]["content"][0]["input"]["city"] = "changed"
    assert run.events[1].arguments == {"city": "city 0"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", " is empty"),
        (b"[]", " is no transcript in a known format: it holds an empty list"),
        (b'{"name": "x"}', ' is no transcript .* the keys \\["name"\\]'),
        (b'[\n{"role": "user",}]', r", line 2, column 1\d: not valid JSON"),
        (b'[\n{"role": "us', ", line 2, column 10: not valid JSON .the file is cut short"),
        (b'{"role": "user"}\n{"role": oops}\n{}', ", line 2, column 10: .* at `oops}`"),
        ('[\n"Köln"]'.encode("cp1252"), ", line 2: byte 4 is not UTF-8"),
        (gzip.compress(b"[]" * 99)[:-9], ": the gzip data is damaged or cut short"),
        (b"PK\x03\x04", ": the zip archive is damaged"),
        (b"[" * 201 + b"]" * 201, ", line 1: nested deeper than the limit of 200"),
        (b"[" * 10**6, ", line 1: nested deeper than the limit of 200"),
        (b"[" + b"9" * 10**5 + b"]", ", line 1: a number has too many digits"),
        (
            b'{"role": "user", "content": ""}\n\n{"role": "assistant", "tool_calls": [{"id": 1}]}',
            r", line 3, at tool_calls\[0\].name: expected a name, found nothing",
        ),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_an_error_names_the_file_the_place_and_the_cause(content, message):
    upload = io.BytesIO(content)
    upload.name = "upload.json"
    with pytest.raises(FormatError, match=f"^upload.json{message}"):
        load(upload)


def test_sources_that_are_not_there(tmp_path):
    with pytest.raises(FormatError, match=r"absent\.json: No such file"):
        load(tmp_path / "absent.json")
    with pytest.raises(FormatError, match="holds no transcript"):
        load_all(tmp_path)
    with pytest.raises(FormatError, match=r"io\.StringIO"):
        load(json.dumps(MESSAGES))
    with pytest.raises(UsageError, match="not NoneType"):
        load(None)
    with pytest.raises(UsageError, match="repeats must be"):
        load(MESSAGES, repeats=3)


def test_a_log_that_is_still_being_written_loses_only_its_last_line():
    data = as_lines([*MESSAGES, {"role": "user", "content": "☂"}]).encode()[:-4]
    with pytest.warns(TranscriptWarning, match=r"broken last lines: 1 \(first in <file>, line 9\)"):
        run = load(data)
    assert run.events == load(MESSAGES).events
    assert run.metadata["skipped"] == {"broken last lines": 1}


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_too_much_is_refused_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BYTES", 8 * 2**20)
    large, packed = tmp_path / "large.json", tmp_path / "packed.json.gz"
    large.write_bytes(b" " * 9 * 2**20)
    packed.write_bytes(gzip.compress(large.read_bytes()))

    def refuse():
        for path in large, packed:
            with pytest.raises(FormatError, match=f"{path.name} holds .* limit of 8 MiB"):
                load(path)

    assert peak_memory(refuse) < 2 * 2**20


def count_calls(work):
    """A measure of work that, unlike time, is the same on a busy machine."""
    count = 0

    def tally(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(tally)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("name", WRITERS)
def test_ten_times_the_file_is_about_ten_times_the_work_and_memory(name):
    small, large = (json.dumps(WRITERS[name](rounds)).encode() for rounds in (30, 300))
    load(small)
    for measure in count_calls, peak_memory:
        assert measure(lambda: load(large)) < 13 * measure(lambda: load(small))


def test_a_folder_reports_the_files_that_it_leaves_out(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/b.traj").write_text(json.dumps(samples.swe_agent(2)))
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(json.dumps(MESSAGES).encode()))
    (tmp_path / "broken.json").write_text("{")
    (tmp_path / "config.json").write_text('{"debug": true}')
    (tmp_path / "notes.md").write_text("# Notes")
    with pytest.warns(TranscriptWarning) as caught:
        runs = load_all(tmp_path)
    assert [run.metadata["format"] for run in runs] == ["openai_chat", "swe_agent"]
    foreign, damaged = (str(warning.message) for warning in caught)
    assert "no transcript: 1 (config.json)" in foreign
    assert "broken.json, line 1" in damaged


def test_our_own_file_keeps_its_marks_and_gives_its_last_run(tmp_path):
    looping = samples.chat("hi", *[("poll", {}, "no")] * 3)
    assert load(looping, repeats=None).findings == []
    load(MESSAGES).save(tmp_path / "first")
    load(looping).save(tmp_path / "last")
    both = (tmp_path / "first").read_bytes() + (tmp_path / "last").read_bytes()
    assert len(load_all(both)) == 2
    assert load(both, repeats=RepeatPolicy(threshold=9)).findings[0].level == "warn"


def test_loading_imports_nothing_heavy():
    code = (
        f"import sys; from agentsim import Simulator, load; load({MESSAGES!a}).findings\n"
        "print(*{'pandas', 'matplotlib', 'pydantic', 'tqdm'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == ""


@pytest.mark.parametrize("mode", ["r", "rb"])
def test_what_was_saved_loads_beyond_every_limit(tmp_path, monkeypatch, mode):
    nested = json.loads("[" * 200 + "]" * 200)
    run = load(samples.chat(("f", {}, "x" * 2**20), ("g", {}, nested)))
    run.metadata["notes"] = "x" * 21 * 10**6
    run.save(tmp_path / "run.jsonl")
    monkeypatch.setattr(decoding, "MAX_BYTES", 2**19)
    assert load(tmp_path / "run.jsonl").events == run.events
    with (tmp_path / "run.jsonl").open(mode) as file:
        assert load(file).metadata == run.metadata
    with pytest.raises(FormatError, match="more than the limit"):
        load(gzip.compress((tmp_path / "run.jsonl").read_bytes(), 1))
