"""Whatever else is written to a journal's path, no run is lost or doubled."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import Agent, FormatError, Simulator, call, export_test, load, load_all
from agentsim.cli import main
from agentsim.formats import native
from tests.kit import WAIT, counted, scripted

GREETER = Agent(lambda chat: "hi")
TALKER = """
import sys
from agentsim import Agent, Simulator
sim = Simulator(Agent(lambda chat: "hi" * 5000), journal=sys.argv[1])
print(flush=True), input()
for _ in range(100):
    sim.run(sys.argv[2])
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test_it.jsonl"


def said(path):
    return sorted("".join(e.text for e in r.events if e.agent == "user") for r in load_all(path))


@pytest.mark.parametrize("runs", ["a", "abc"])
def test_nothing_is_saved_over_a_journal(simulate, path, tmp_path, runs):
    for text in runs:
        (sim := simulate(GREETER, journal=path)).run(text)
    before = path.read_bytes()
    (link := tmp_path / "link").symlink_to(path)
    for write in (sim.save, sim.to_html, load(path).save):
        with pytest.raises(FormatError, match="is a journal"):
            write(link)
    with pytest.raises(FormatError, match="is a journal"):
        export_test(sim, path.with_suffix(".py"), overwrite=True)
    sim.save(other := tmp_path / "other.jsonl")
    assert main(["show", str(other), "-o", str(path)]) == 2
    assert path.read_bytes() == before


@pytest.mark.parametrize(("count", "is_marked"), [(2, False), (1, True)])
def test_nor_over_a_file_of_several_runs_or_a_marked_one(simulate, path, count, is_marked):
    (sim := simulate(GREETER)).run("a")
    path.write_bytes(b"".join(native.lines(native.Run(sim.events, {}), is_marked)) * count)
    with pytest.raises(FormatError, match="left alone"):
        sim.save(path)
    assert said(path) == ["a"] * count


def test_a_saved_run_with_branches_is_replaced_until_a_journal_follows_it(simulate, path):
    (sim := simulate(GREETER)).run("a")
    sim.reset()
    sim.run("b")
    for _ in range(2):
        sim.save(path, branches=True)
    simulate(GREETER, journal=path).run("c")
    with pytest.raises(FormatError, match="is a journal"):
        sim.save(path)
    assert [len(run.branches) for run in load_all(path)] == [1, 0]


def test_simulators_that_take_turns_write_each_line_once(simulate, path, tmp_path):
    sims = [simulate(GREETER, journal=path) for _ in "ab"]
    for _ in range(50):
        for sim, text in zip(sims, "ab", strict=True):
            sim.run(text)
    runs = load_all(path)
    assert [run.events for run in runs] == [sim.events for sim in sims]
    assert runs[0].request(50) == sims[0].request(50)
    sims[0].save(one := tmp_path / "one.jsonl")
    assert path.stat().st_size < 3 * one.stat().st_size


def test_threads_that_start_on_a_new_journal_together(path):
    def talk(text):
        with Simulator(GREETER, journal=path) as sim:
            sim.run(text)
            sim.run(text)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(talk, "abcdefgh"))
    assert said(path) == [text * 2 for text in "abcdefgh"]


def test_processes_can_share_a_journal(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children = [subprocess.Popen([sys.executable, "-c", TALKER, path, t], **pipes) for t in "ab"]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write(b"\n")
        child.stdin.flush()
    for child in children:
        child.communicate(timeout=WAIT)
    assert said(path) == ["a" * 100, "b" * 100]


def test_a_journal_that_is_replaced_by_an_older_copy_has_each_run_once(simulate, path):
    first, second = (simulate(GREETER, journal=path) for _ in "ab")
    first.run("a")
    second.run("b")
    older = path.read_bytes()
    first.run("a")
    path.write_bytes(older)
    second.run("b")
    second.run("b")
    first.run("a")
    assert said(path) == ["aaa", "bbb"]


def test_a_journal_has_the_branches_and_the_present_and_no_more(simulate, path):
    agent = scripted(*[call("lookup", n=n) for n in range(4)], tools=[counted()[0]])
    sim = simulate(agent, journal=path)
    sim.run("go", max_steps=8)
    for step in (7, 5, 3):
        sim.rewind(at=step)
    assert [run.events for run in load_all(path)] == [sim.branches[0].events, sim.events]


def test_a_continuation_of_no_run_is_refused_with_the_place(path):
    path.write_bytes(native.header_line({}) + native.continuation_line("gone"))
    with pytest.raises(FormatError, match="line 2: it continues a run"):
        load(path)
