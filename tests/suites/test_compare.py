"""`Suite.compare`."""

import json
from pathlib import Path

import pytest

from agentsim import Agent, ModelError, Reply, ScriptedModel, Suite, UsageError, call
from agentsim.demos import returns, returns_agent
from agentsim.experiments import asking
from agentsim.testing.suite.comparing import Comparison
from tests.suites.kit import QUIET, Program, ran, rows, transcript


def find(order="A"):
    raise AssertionError("No tool runs.")


A, B = call("find", order="A"), call("find", order="B")


def suite_of(*replies):
    agent = Agent(ScriptedModel(replies), tools=[find], instructions="Help.")
    (suite := Suite("runs", agent)).add(ran(agent, mocks={find: "open"}), "a")
    return suite


@pytest.fixture
def desk():
    suite, agent = Suite("runs", returns_agent()), returns_agent(varies=0)
    for number in (1, 2, 3, 4, 5, 7):
        suite.add(ran(agent, f"Take back A{number}."), f"A{number}")
    return suite


def test_a_harmless_edit_and_a_harmful_one(desk):
    assert desk.compare(**QUIET).empty
    harmless = desk.compare(replace={"Be brief.": "Be kind."}, seed=1, **QUIET)
    assert set(harmless.verdict) == {"same", "unsteady"}
    harmful = Suite("runs", returns_agent(returns.INSTRUCTIONS.replace("100", "500")))
    table = harmful.compare(seed=1, **QUIET)
    changed = table[table.verdict == "changed"]
    assert rows(changed, "run", "step", "was", "now") == [
        ("A7", 3, 'ask_a_person({"order_id": "A7"})', 'refund({"order_id": "A7"})')
    ]
    assert list(changed.index) == [0]
    assert rows(table, "run", "step", "verdict") == rows(
        harmful.compare(seed=1, concurrency=1, **QUIET), "run", "step", "verdict"
    )
    first = table._repr_html_().split("</details>")[0]
    assert ("first difference" in first, "ask_a_person" in first) == (True, True)


@pytest.mark.parametrize(
    ("answers", "n", "verdict"),
    [
        ([A], 5, "same"),
        ([B, B, B], 5, "changed"),
        ([B, A, A, A], 5, "unsteady"),
        ([B, A, B, A, B], 5, "changed"),
        (["Words."], 1, "changed"),
        ([B, A], 2, "unsteady"),
    ],
)
def test_it_draws_only_until_the_verdict_is_certain(answers, n, verdict):
    left = list(answers)
    table = suite_of(A, "Done.").compare(
        n, model=lambda chat: "Other words." if chat.position else left.pop(0), **QUIET
    )
    assert rows(table.sort_values("step"), "verdict", "model_calls") == [
        *((verdict, len(answers)), ("same", 1))
    ]


def test_each_step_is_asked_on_the_recorded_past_and_only_if_its_request_differs():
    heard = []

    def model(chat):
        heard.append(list(chat.messages))
        return Reply("Let me see.", [B, A]) if chat.position == 0 else "Done."

    suite = suite_of(Reply(calls=[A, B]), "Done.")
    table = suite.compare(agent=Agent(model, tools=[find]), **QUIET)
    assert list(table.verdict) == ["same", "same"]
    assert [message["content"] for message in heard[1]] == ["Go.", None, "open", "open"]
    assert list(suite.compare(replace={"open": "closed"}, **QUIET).step) == [4]


@pytest.mark.parametrize(
    ("said", "verdict"), [("SAME", "same"), ("Different: it", "changed"), ("Hm.", "unknown")]
)
def test_a_judge_says_whether_words_differ(said, verdict):
    def judge(chat):
        assert json.loads(chat.messages[-1]["content"]) == {"was": "Yes.", "now": "No."}
        return said

    table = suite_of("Yes.").compare(1, model=lambda chat: "No.", judge=judge, **QUIET)
    assert rows(table, "verdict", "model_calls") == [(verdict, 2)]


def test_what_the_budget_or_a_failure_leaves_is_unknown_and_never_the_same(
    desk, monkeypatch, caplog
):
    table = desk.compare(budget=5, model=returns.usual_reply, **QUIET)
    assert (table.model_calls.sum(), (table.verdict == "same").sum()) == (5, 5)
    assert set(table[table.verdict != "same"].now) == {"The budget ran out."}
    assert "could not be compared" in caplog.text

    def down(chat):
        raise ConnectionError("down") if chat.position else ModelError("too long")

    monkeypatch.setattr(asking, "WAITS_AFTER_AN_OUTAGE", ())
    table = desk.compare(model=down, **QUIET)
    assert set(table.verdict) == {"unknown"}
    assert {text.split()[1] for text in table.now} == {"failed:", "provider"}


def test_an_interrupt_returns_what_is_known(desk, monkeypatch):
    def interrupted(self, entry, of=Comparison.of):
        if entry.name == "A2":
            raise KeyboardInterrupt
        return of(self, entry)

    monkeypatch.setattr(Comparison, "of", interrupted)
    table = desk.compare(model=returns.usual_reply, concurrency=1, **QUIET)
    assert set(table[table.verdict == "same"].run) == {"A1"}
    assert list(table[table.verdict == "unknown"].now) == ["It was interrupted."] * 5


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"replace": {"Be breif.": ""}}, "in no request"),
        ({"instructions": {"nobody": "Hi."}}, "reached no request"),
        ({"instruction": "Hi."}, "Did you mean 'instructions'"),
        ({"model": "gpt-5"}, "cannot use 'gpt-5'"),
        ({"n": 0}, "1 or more"),
        ({"judge": "gpt-5"}, "one of agentsim's models"),
    ],
)
def test_a_change_that_cannot_apply_is_refused(desk, change, words):
    with pytest.raises(UsageError, match=words):
        desk.compare(**change, **QUIET)


def test_every_step_of_an_imported_log_is_asked_with_todays_request():
    def policy(got, messages):
        return "Done." if got or "Hurry" in messages[0]["content"] else ("find", {"order": "A"})

    Path("runs").mkdir()
    log = transcript(("find", {"order": "A"}, '{"a":1}'), "Done.", system="Help.")
    Path("runs/a.json").write_text(json.dumps(log))
    Path("runs/bad.json").write_text("[")
    suite = Suite("runs", (program := Program(policy, find, system="Help.")).agent)
    assert rows(suite.compare(**QUIET), "run", "verdict") == [
        ("bad", "unknown"),
        *[("a", "same")] * 2,
    ]
    assert program.last_heard == '{"a":1}'
    table = suite.compare(instructions="Hurry.", **QUIET)
    assert rows(table, "step", "verdict")[0] == (1, "changed")
