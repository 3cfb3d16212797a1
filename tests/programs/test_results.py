"""A program gets each tool's result as it was returned: in a fork, and from a file."""

import dataclasses
import datetime
import enum
import json
import sys
import threading
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import PurePosixPath
from typing import NamedTuple

import pytest
from pydantic import BaseModel

from agentsim import AgentSimError, Simulator, adapt, load


@dataclasses.dataclass
class Row:
    status: str
    sizes: tuple[int, ...] = (1, 2)


class Point(NamedTuple):
    x: int
    y: int


class Colour(enum.Enum):
    RED = "red"


class Order(BaseModel):
    number: int
    due: datetime.date


class Handle:
    def __init__(self):
        self.lock = threading.Lock()


@pytest.fixture
def resumed(simulate, tmp_path):
    def resume(sim, program, edit=lambda text: text):
        sim.save(path := tmp_path / "run.jsonl")
        path.write_text(edit(path.read_text(encoding="utf-8")), encoding="utf-8")
        return simulate.add(Simulator.resume(load(path), program))

    return resume


def played(simulate, tool, use=lambda result: result):
    program = adapt(lambda text: use(tool()), tools={"tool": tool})
    sim = simulate(program)
    sim.run("Go.")
    return sim, program


@pytest.mark.parametrize(
    "make",
    [
        lambda: Row("shipped"),
        lambda: {1: 9.5, 2: (3, 4), (5, 6): None},
        lambda: [Point(1, 2), {Colour.RED}],
        lambda: Order(number=1, due=datetime.date(2024, 5, 6)),
        lambda: (Decimal("1.10"), b"bytes", PurePosixPath("a/b"), datetime.datetime(2024, 5, 6, 7)),
        lambda: [Counter("aab"), defaultdict(list, a=[1])],
    ],
)
def test_a_result_keeps_its_types(simulate, resumed, make):
    runs = []

    def tool():
        runs.append(1)
        return make()

    sim, program = played(simulate, tool, repr)
    again = [simulate.add(sim.fork()), resumed(sim, program)]
    assert ([run.result for run in (sim, *again)], runs) == ([repr(make())] * 3, [1])


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda: ["a", "b"], lambda items: items.pop(0)),
        (lambda: Row(["a", "b"]), lambda row: row.status.pop(0)),
        (lambda: (letter for letter in "ab"), next),
    ],
)
def test_forks_do_not_see_what_the_program_did_to_a_result(simulate, make, use):
    def tool():
        return make()

    sim, _ = played(simulate, tool, use)
    fork = simulate.add(sim.fork())
    runs = [sim, fork, simulate.add(sim.fork()), simulate.add(fork.fork())]
    assert [run.result for run in runs] == ["a"] * 4


def test_any_object_forks_in_memory_and_is_refused_from_a_file(simulate, resumed):
    def tool():
        return Handle()

    sim, program = played(simulate, tool, lambda handle: type(handle).__name__)
    assert simulate.add(sim.fork()).result == "Handle"
    with pytest.raises(AgentSimError, match=r"cannot be given the result of 'tool' \(step 1\)"):
        resumed(sim, program)


def test_a_file_cannot_have_a_module_imported(simulate, resumed, tmp_path, monkeypatch):
    def tool():
        return Row("shipped")

    (tmp_path / "planted.py").write_text("class Row: ...", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    sim, program = played(simulate, tool, repr)
    with pytest.raises(AgentSimError, match="neither its return type nor imported"):
        resumed(sim, program, lambda text: text.replace(f"{__name__}:Row", "planted:Row"))
    assert "planted" not in sys.modules


def test_a_result_in_a_version_2_file_is_rebuilt_by_the_return_type(simulate, resumed):
    def tool() -> Row:
        return Row("shipped")

    def as_version_2(text):
        header, *lines = map(json.loads, text.splitlines())
        lines = [{k: v for k, v in line.items() if k != "value_type"} for line in lines]
        return "".join(json.dumps(line) + "\n" for line in (header | {"version": 2}, *lines))

    sim, program = played(simulate, tool, repr)
    assert resumed(sim, program, as_version_2).result == repr(Row("shipped"))
