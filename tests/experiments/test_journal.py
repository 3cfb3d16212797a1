"""A journal gives its numbers only to the trials that made them."""

import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from agentsim import (
    Agent,
    FormatError,
    RepeatPolicy,
    Sandbox,
    SimulatedUser,
    Simulator,
    Trials,
    UsageError,
    call,
    flaky,
    load_all,
    sequence,
    trials,
)
from agentsim.formats.journal import open_journal
from tests.kit import WAIT

SOURCE = '''
import os
from dataclasses import dataclass
from pathlib import Path

from agentsim import Agent, Sandbox, call

LIMIT = 100
FEES = {"card": 2, "cash": 0}
API_KEY = "a made-up key"
CALLS = []

@dataclass
class Bank:
    rate: float = 1.5
    def quote(self, amount):
        return amount * self.rate

def fee(way):
    return FEES[way]

def pay(amount: int = 5) -> str:
    """Pay it."""
    CALLS.append(API_KEY)
    return f"{min(Bank().quote(amount), LIMIT) + fee('card')} {os.environ.get('CURRENCY')}"

def model(chat):
    return call("pay") if chat.position == 0 else "done"

def make():
    return Agent(model, tools=[pay], instructions=Path("prompt.txt").read_text()), None

def success(run):
    return run.result == "done"
'''


def defined_by(source):
    """As by a notebook whose cells are run again."""
    Path("cells.py").write_text(source)
    return runpy.run_path("cells.py", run_name="__main__")


def play(source=SOURCE, **options):
    names = defined_by(source)
    options = {
        "n": 2,
        "journal": "j.jsonl",
        "success": names["success"],
        "progress": False,
    } | options
    return trials(Sandbox(names["make"]), "Go.", **options), names["CALLS"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompt.txt").write_text("Be kind.")
    return tmp_path


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('else "done"', 'else "no"', "model"),
        ("FEES[way]", "FEES[way] * 2", "fee"),
        ("LIMIT = 100", "LIMIT = 1", "LIMIT"),
        ('"card": 2', '"card": 3', "FEES['card']"),
        ("amount * self.rate", "amount / self.rate", "Bank.quote"),
        ("float = 1.5", "float = 2.5", "Bank.rate"),
        ("int = 5", "int = 6", "pay.defaults[0]"),
        ("amount: int", "amount: float", "pay"),
        ("Pay it.", "Never pay.", "pay"),
        ("tools=[pay]", "tools=[pay, fee]", "agent.make"),
        ('== "done"', '!= "done"', "success"),
    ],
)
def test_edited_code_is_refused_by_name_and_the_file_is_left_alone(old, new, named, folder):
    play()
    before = (folder / "j.jsonl").read_bytes()
    with pytest.raises(UsageError, match="other trials") as refusal:
        play(SOURCE.replace(old, new))
    assert f"What has changed: {named}" in str(refusal.value)
    assert (folder / "j.jsonl").read_bytes() == before


def test_a_file_or_a_variable_that_the_code_reads_is_part_of_it(folder, monkeypatch):
    play()
    monkeypatch.setenv("CURRENCY", "EUR")
    with pytest.raises(UsageError, match="variable CURRENCY"):
        play()
    (folder / "prompt.txt").write_text("Be curt.")
    with pytest.raises(UsageError, match=r"the file prompt\.txt"):
        play()


def test_what_cannot_change_a_result_is_no_change():
    play()
    moved = "\n\n# A comment.\nunused = 1\n" + SOURCE.replace("made-up key", "newer key")
    table, calls = play(moved, n=3, concurrency=1, budget=50, variants={"default": {}, "b": {}})
    assert (len(table), len(calls)) == (6, 4)


def test_a_name_that_only_sounds_like_a_secrets_hides_no_change():
    source = SOURCE.replace("FEES[way]", "FEES[SORT_KEY]") + 'SORT_KEY = "card"\n'
    play(source)
    with pytest.raises(UsageError, match="What has changed: SORT_KEY"):
        play(source + 'SORT_KEY = "cash"')

    def check_password(): ...

    agent = Agent(lambda chat: "Hi.", tools=[check_password])
    options = {"n": 1, "journal": "mocked.jsonl", "progress": False}
    trials(agent, "Go.", mocks={"check_password": "ok"}, **options)
    with pytest.raises(UsageError, match=r"What has changed: mocks.*check_password"):
        trials(agent, "Go.", mocks={"check_password": "wrong"}, **options)


def test_what_the_runs_themselves_change_is_no_change():
    names = defined_by(SOURCE)
    for n in (3, 4, 5):
        trials(Sandbox(names["make"]), "Go.", n=n, journal="j.jsonl", progress=False)
    assert len(names["CALLS"]) == 5


def test_a_large_world_that_refers_to_itself_is_a_few_parts(folder):
    source = SOURCE.replace("FEES[way]", "FEES[way] + len(BANKS) + len(ROWS)")
    source += "ROWS = {str(n): {'n': n} for n in range(50_000)}\n"
    source += "BANKS = [Bank(n) for n in range(2_000)]\nfor bank in BANKS: bank.others = BANKS\n"
    play(source)
    assert (folder / "j.jsonl").stat().st_size < 20_000
    for edit, named in (("ROWS['7']['n'] = 0", "ROWS"), ("BANKS[1500].rate = 0", "BANKS")):
        with pytest.raises(UsageError, match=f"What has changed: {named}\\."):
            play(source + edit)


def test_another_process_knows_the_same_code(folder):
    script = SOURCE + 'WAYS = {"a", "b", "c"}\nfee = lambda way: len(WAYS) + (way in {"x", "y"})\n'
    script += "from agentsim import trials\n"
    script += 'trials(Sandbox(make), "Go.", n=2, journal="j.jsonl")\nprint(len(CALLS))\n'
    (folder / "script.py").write_text(script)
    printed = [
        subprocess.check_output(
            [sys.executable, "script.py"], env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in "12"
    ]
    assert [text.strip() for text in printed] == [b"2", b"0"]


def pay():
    return "ok"


def payer(chat):
    return call("pay") if chat.position == 0 else "done"


def user(chat):
    return "###STOP###" if chat.position else "Go."


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ({}, {"start": Agent(payer, tools=[pay], instructions="New.")}, "agent.instructions"),
        ({}, {"mocks": {"pay": 1}}, "mocks"),
        ({"mocks": {"pay": sequence(1)}}, {"mocks": {"pay": sequence(ValueError())}}, "mocks"),
        ({"mocks": {"pay": flaky(1, 0)}}, {"mocks": {"pay": flaky(1, 1)}}, "mocks"),
        ({"mocks": {"pay": KeyError("a")}}, {"mocks": {"pay": KeyError("b")}}, "mocks"),
        ({}, {"variants": {"default": {"instructions": "New."}}}, "variants"),
        ({}, {"user": "Stop."}, "user"),
        (
            {"user": SimulatedUser(user, "Pay.")},
            {"user": SimulatedUser(user, "Pay.", max_turns=1)},
            "user",
        ),
        ({}, {"max_steps": 1}, "max_steps"),
        ({}, {"timeout": 1}, "timeout"),
        ({}, {"seed": 1}, "seed"),
        ({}, {"repeats": RepeatPolicy(threshold=2)}, "repeats"),
        ({}, {"allow_real": False}, "allow_real"),
        ({}, {"approve": True}, "approve"),
        ({}, {"success": lambda run: False}, "success"),
    ],
)
def test_other_arguments_are_refused_by_name(first, second, named):
    usual = {"start": Agent(payer, tools=[pay]), "user": "Go.", "n": 1, "allow_real": True}
    usual |= {"journal": "j.jsonl", "progress": False}
    for _ in range(2):
        assert list(trials(**usual | first).outcome) == ["passed"]
    with pytest.raises(UsageError, match=f"What has changed: {named}"):
        trials(**usual | first | second)


def test_another_fork_is_refused():
    options = {"n": 1, "allow_real": True, "journal": "j.jsonl", "progress": False}
    with Simulator(Agent(payer, tools=[pay])) as sim:
        sim.run("Go.")
        for _ in range(2):
            trials(sim.fork(at=1, instructions="Good."), **options)
        with pytest.raises(UsageError, match="the fork's changes"):
            trials(sim.fork(at=1, instructions="Bad."), **options)
        with pytest.raises(UsageError, match="the run that is forked"):
            trials(sim.fork(at=3, instructions="Good."), **options)


def test_runs_that_could_not_be_counted_give_way_to_the_cure():
    options = {"n": 2, "journal": "j.jsonl", "progress": False, "allow_real": False}
    agent = Agent(payer, tools=[pay])
    assert set(trials(agent, "Go.", **options).outcome) == {"unanswered"}
    assert set(Trials.from_runs(load_all("j.jsonl")).outcome) == {"unanswered"}
    assert set(trials(agent, "Go.", mocks={"pay": 1}, **options).outcome) == {"passed"}
    assert list(Trials.from_runs(load_all("j.jsonl")).outcome) == ["passed"] * 2


def test_two_trials_on_one_journal_lose_nothing():
    begun = []

    def success(run):
        if not begun:
            begun.append(1)
            on_the_journal("b")
        return True

    def on_the_journal(variant):
        options = {"n": 3, "success": success, "journal": "j.jsonl", "progress": False}
        trials(Agent(lambda chat: "Hi."), "Go.", variants={variant: {}}, concurrency=1, **options)

    on_the_journal("a")
    runs = load_all("j.jsonl")
    assert sorted(run.metadata["variant"] for run in runs) == [*"aaabbb"]
    with pytest.raises(FormatError, match="is a journal"):
        runs[0].save("j.jsonl")


@pytest.mark.skipif(sys.platform == "win32", reason="Journals are not locked on Windows.")
def test_trials_wait_for_another_writer_of_the_journal(folder):
    agent, path = Agent(lambda chat: "Hi."), folder / "j.jsonl"
    with ThreadPoolExecutor(1) as pool:
        with open_journal(path):
            table = pool.submit(trials, agent, "Go.", n=1, journal=path, progress=False)
            assert not wait([table], timeout=0.5).done
            assert path.read_bytes() == b""
        assert list(table.result(WAIT).outcome) == ["passed"]
    assert len(load_all(path)) == 1


def test_a_run_with_a_secret_goes_on_with_the_original_and_the_file_has_none(folder, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "made-up-key-0123456789")
    given, asked = [], []

    def sign_in(api_key: str) -> str:
        given.append(api_key)
        return f"Signed in with {api_key}."

    def model(chat):
        asked.append(1)
        return call("sign_in", api_key=key) if chat.position < 2 else "Done."

    agent = Agent(model, tools=[sign_in], instructions=f"Use {key}.")
    options = {"n": 1, "allow_real": True, "journal": "j.jsonl", "progress": False}
    assert trials(agent, "Go.", budget=2, **options).outcome[0] == "over_budget"
    assert trials(agent, "Go.", **options).outcome[0] == "passed"
    assert (set(given), len(asked)) == ({key}, 3)
    assert key not in (folder / "j.jsonl").read_text()


def test_a_file_with_other_line_ends_is_not_taken_for_one_that_was_cut(folder):
    play()
    path = folder / "j.jsonl"
    path.write_bytes(data := path.read_bytes().replace(b"\n", b"\r"))
    with pytest.raises(FormatError, match="left alone"):
        play()
    assert path.read_bytes() == data
