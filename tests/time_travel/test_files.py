import dataclasses
import errno
import json
import os
import random
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from agentsim import Event, FormatError, Simulator, TranscriptWarning, call, load, load_all
from tests.kit import WAIT, counted, outputs, scripted, values

VERSION_1 = Path(__file__).with_name("version_1.jsonl")
VERSION_2 = Path(__file__).with_name("version_2.jsonl")


def agent():
    return scripted(call("lookup", n=1), call("lookup", n=2), "done", tools=[counted()[0]])


def test_a_version_1_file_loads_for_ever(simulate):
    recording = load(VERSION_1)
    header, *lines = map(json.loads, VERSION_1.read_text(encoding="utf-8").splitlines())
    assert recording.metadata == header["metadata"]
    assert len(recording.events) == len(lines)
    for event, line in zip(recording.events, lines, strict=True):
        assert {name: json.loads(json.dumps(getattr(event, name))) for name in line} == line
    sim = simulate.replay(recording)
    sim.run()
    assert (sim.status, sim.diff(recording).empty, sim.state) == (
        "aborted",
        True,
        {"cart": ["tea"]},
    )


def test_a_version_2_file_loads_for_ever(simulate, tmp_path):
    recording = load(VERSION_2)
    recording.save(again := tmp_path / "again.jsonl", branches=True)
    old, new = ([*map(json.loads, path.read_bytes().splitlines())] for path in (VERSION_2, again))
    assert [line for line in new if line.get("kind") != "mark"] == [
        line | {"version": 3} if "format" in line else line for line in old
    ]
    request = recording.request(4)
    assert (request.model, request.settings, request.exact) == ("small", {"temperature": 0}, True)
    assert [m["role"] for m in request.messages] == ["system", "user", "assistant", "tool", "tool"]
    assert (recording.stale_replies, len(recording.branches)) == ([1, 4], 1)
    assert recording.model_calls.reasoning[0] == "Both are needed."
    sim = simulate.replay(recording)
    sim.run()
    assert sim.diff(recording).empty


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"base": 99}, "its base, step 99, is no earlier request"),
        ({"messages": [[0, 50]]}, "item 1 of field 'messages' cannot be read"),
        ({"messages": [{"output_of": 99}]}, "item 1 of field 'messages' cannot be read"),
        ({"tools": ["lookup"]}, "needs a name"),
        ({"row": "first"}, "field 'row' has the wrong type"),
        ({"headers": {}}, "unknown field 'headers'"),
        ({"parent": 9}, "its parent, step 9"),
    ],
)
def test_a_damaged_request_is_refused_with_the_place(tmp_path, change, says):
    lines = VERSION_2.read_text(encoding="utf-8").splitlines()
    lines[2] = json.dumps(json.loads(lines[2]) | change)
    (tmp_path / "run.jsonl").write_text("\n".join(lines), encoding="utf-8")
    with pytest.raises(FormatError, match=f"line 3: .*{says}"):
        load(tmp_path / "run.jsonl")


def test_every_field_is_documented():
    assert [
        f.name for f in dataclasses.fields(Event) if f"- `{f.name}` (" not in Event.__doc__
    ] == []


def rewritten(tmp_path, change):
    lines = VERSION_1.read_text(encoding="utf-8").splitlines()
    change(lines)
    path = tmp_path / "run.jsonl"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("line", "text", "says"),
    [
        (0, '{"format": "agentsim", "version": 4}', "line 1: .*version 4, from a newer agentsim"),
        (2, '{"kind": "mess', "line 3: not valid JSON"),
        (2, "[]", "line 3: an event must be an object"),
        (2, '{"kind": "nap", "step": 1, "turn": 1, "agent": "a"}', "line 3: field 'kind'"),
        (2, '{"kind": "error", "step": 1, "turn": 1}', "line 3: field 'agent'"),
        (2, '{"kind": "error", "step": 1, "turn": 1, "agent": "a", "x": 1}', "unknown field 'x'"),
        (2, '{"kind": "error", "step": 1, "turn": 1, "agent": "a", "parent": 9}', "its parent"),
        (2, '{"kind": "error", "step": 1, "turn": 1, "agent": "a", "time": 1e99}', "out of range"),
        (2, '{"kind": "error", "step": 1, "turn": 1, "agent": "a", "state": {"set": 1}}', "state"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_with_the_place(tmp_path, line, text, says):
    with pytest.raises(FormatError, match=says):
        load(rewritten(tmp_path, lambda lines: lines.__setitem__(line, text)))


def test_a_file_cut_at_any_byte_of_its_last_line_loads_with_a_warning(simulate, tmp_path):
    sim, path = simulate(scripted("déjà vu 🙂")), tmp_path / "run.jsonl"
    sim.run("go")
    sim.save(path)
    whole = path.read_bytes()
    for end in range(whole.rindex(b"\n", 0, -1) + 2, len(whole) - 1):
        path.write_bytes(whole[:end])
        with pytest.warns(TranscriptWarning, match="line 4"):
            assert load(path).events == sim.events[:1]


def test_a_full_disk_leaves_the_old_file_and_the_log_whole(simulate, tmp_path, monkeypatch):
    sim, path = simulate(agent()), tmp_path / "run.jsonl"
    sim.run("go", max_steps=2)
    sim.save(path)
    before = path.read_bytes()
    sim.run()

    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(FormatError, match="Nothing was changed"):  # noqa: PT012
        patch.setattr(os, "fsync", no_space)
        sim.save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)
    with pytest.raises(FormatError, match="Cannot write"):
        sim.save(tmp_path / "no such folder" / "run.jsonl")
    sim.save(path)
    assert load(path).events == sim.events


def test_a_journal_that_runs_out_of_room_stops_the_run_and_catches_up_later(tmp_path):
    pytest.importorskip("resource")
    script = """
import resource, signal, sys
from agentsim import FormatError, Simulator, load
from tests.time_travel.test_files import agent
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
sim, limits = Simulator(agent(), journal=sys.argv[1]), resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
try:
    sim.run("go")
except FormatError as error:
    print(sim.status, "whole in memory" in str(error))
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
sim.run()
print(sim.status, load(sys.argv[1]).events == sim.events)
"""
    command = [sys.executable, "-c", script, tmp_path / "run.jsonl"]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=WAIT, cwd=Path(__file__).parents[2]
    )
    assert done.stdout.split() == ["paused", "True", "idle", "True"], done.stderr


def test_a_journal_keeps_every_branch_and_every_earlier_run(simulate, tmp_path):
    path = tmp_path / "run.jsonl"
    sim = simulate(agent(), journal=path)
    sim.run("go", max_steps=2)
    assert load(path).events == sim.events
    sim.rewind(at=2).answer("by hand")
    assert load(path).events == sim.events
    sim.close()
    with path.open("ab") as file:
        file.write(b'{"kind": "torn')
    simulate(agent(), journal=path).run("again")
    with pytest.warns(TranscriptWarning):
        assert [values(run) for run in load_all(path)] == [["real"], ["by hand"], ["real", "real"]]


def test_a_journal_leaves_someone_elses_file_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine")
    with pytest.raises(FormatError, match="left alone"):
        Simulator(agent(), journal=path)
    assert path.read_text() == "mine"


ENDLESS = """
import sys
from agentsim import Agent, Simulator, call

async def echo(n: int):
    return "é" * (n * 7919 % 60_000)

agent = Agent(lambda chat: call("echo", n=chat.position), tools=[echo])
sim = Simulator(agent, journal=sys.argv[1])
sim.say("go")
while True:
    sim.run(max_steps=2)
    print(sim.pending[0].step // 2, flush=True)
"""


@pytest.mark.parametrize("seed", range(10))
def test_a_process_killed_while_appending_loses_no_finished_step(tmp_path, seed):
    path, rounds = tmp_path / "run.jsonl", random.Random(seed).randint(1, 150)
    with subprocess.Popen([sys.executable, "-c", ENDLESS, path], stdout=subprocess.PIPE) as child:
        reported = [child.stdout.readline() for _ in range(rounds)]
        child.kill()  # It has run on meanwhile, to wherever it happens to be.
        reported += child.stdout.readlines()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TranscriptWarning)
        saved = outputs(load(path))
    assert len(saved) >= int(reported[-1]) >= rounds
    assert [len(event.output) for event in saved] == [n * 7919 % 60_000 for n in range(len(saved))]


def test_two_simulators_can_share_a_journal_and_it_survives_deletion(simulate, tmp_path):
    path = tmp_path / "run.jsonl"
    first, second = simulate(agent(), journal=path), simulate(agent(), journal=path)
    first.run("first", max_steps=2)
    second.run("second")
    first.run()
    assert [run.events for run in load_all(path)[-2:]] == [second.events, first.events]
    first.rewind(at=2)
    path.unlink()
    first.run()
    assert load(path).events == first.events


@pytest.mark.parametrize("path", [None, 3, "a\0b"])
def test_a_path_that_is_none(simulate, path):
    with pytest.raises(FormatError, match="Cannot write"):
        simulate(agent()).save(path)


def test_a_journal_cut_at_any_byte_and_then_used_again_keeps_every_finished_step(tmp_path):
    path, greeter = tmp_path / "run.jsonl", scripted("Tschüß 😀")

    def converse():
        with Simulator(greeter, journal=path) as sim:
            sim.run("Grüße")
        return sim.events

    first, whole = converse(), path.read_bytes()
    for end in range(whole.rindex(b"\n", 0, -1) + 2, len(whole) - 1):
        # The second writer may have been killed too, early in its header.
        path.write_bytes(whole[:end] + b'\n{"form' * (end % 2))
        second = converse()
        with pytest.warns(TranscriptWarning, match="cut short"):
            assert [run.events for run in load_all(path)] == [first[:1], second]


KILLED_SAVE = """
import os, sys
from agentsim import Recording
os.fsync = lambda _: (print(flush=True), sys.stdin.read())
Recording([]).save(sys.argv[1])
"""


def test_the_next_save_removes_the_draft_of_a_killed_one_but_not_of_a_live_one(simulate, tmp_path):
    sim, path = simulate(agent()), tmp_path / "run.jsonl"
    anybodys = tmp_path / ".0123456789ab.tmp"
    anybodys.write_text("mine")
    command = [sys.executable, "-c", KILLED_SAVE, tmp_path / "other.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        sim.save(path)
        assert len(set(tmp_path.iterdir()) - {path, anybodys}) == 1
        child.kill()
    sim.save(path)
    assert set(tmp_path.iterdir()) == {path, anybodys}


@pytest.mark.parametrize("levels", [200, 201])
def test_nesting_past_the_limit_is_warned_of(tmp_path, recwarn, levels):
    deep = "[" * levels + "]" * levels
    note = f'{{"kind": "error", "step": 1, "turn": 1, "agent": "a", "output": {deep}}}'
    run = load(rewritten(tmp_path, lambda lines: lines.insert(2, note)))
    warned = ["line 3: what is nested deeper than 200" in str(w.message) for w in recwarn]
    assert (warned, "too deeply" in str(run.events[1].output)) == (
        [True] * (levels - 200),
        levels > 200,
    )
