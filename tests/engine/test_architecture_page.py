"""The architecture page's account of a step and of a fork is what a trace of them shows."""

import importlib
import re
import sys
from pathlib import Path

import pytest

from agentsim import Simulator, call, load
from tests.kit import counted, scripted

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")


def account(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^\| `(\S+\.py)` `(\S+)` \|", section, re.MULTILINE)


def traced(work, wanted):
    """Return those of the wanted functions that `work` calls, in the order of their first calls."""
    seen = {}

    def note(frame, event, _):
        file = Path(frame.f_code.co_filename).as_posix().rpartition("/agentsim/")[2]
        if event == "call" and (function := (file, frame.f_code.co_qualname)) in wanted:
            seen.setdefault(function)

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return list(seen)


@pytest.fixture
def agent():
    return scripted(call("lookup", n=1), call("lookup", n=2), "Done.", tools=[counted()[0]])


def test_one_step(simulate, agent):
    sim, told = simulate(agent, runner="nested"), account("One step")
    sim.say("Go.")
    sim.step()
    assert len(told) > 5
    assert traced(sim.step, told) == told


def test_one_fork_and_a_resume_from_a_file(simulate, agent, tmp_path):
    sim, told = simulate(agent, runner="nested"), account("One fork")
    sim.run("Go.")
    sim.save(path := tmp_path / "run.jsonl")
    assert len(told) > 5
    assert traced(lambda: sim.fork(at=4).close(), told) == told
    resume = lambda: Simulator.resume(load(path), agent, at=4, runner="nested").close()  # noqa: E731
    assert traced(resume, told) == told


def test_the_times_are_those_in_the_code():
    names = ("runtime.waiting", "runtime.portal", "adapters.transport.relay")
    modules = [importlib.import_module(f"agentsim.{name}") for name in names]
    in_code = {name: value for module in modules for name, value in vars(module).items()}
    told = re.findall(r"^\| `([A-Z_]+)` \| ([\d.]+) \|", PAGE, re.MULTILINE)
    assert [in_code[name] for name, _ in told] == [float(seconds) for _, seconds in told] != []
