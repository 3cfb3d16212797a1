"""The five stages, through the panel's protocol."""

import asyncio
import itertools
import random
import re
import threading

import pytest

from agentsim import Agent, Sandbox, Simulator, call, load
from agentsim.demos import SCENARIOS, refund_agent
from agentsim.notebook.experiments import milestones
from agentsim.notebook.export.saved import static_html
from tests.panel.remote import Refused

LIMITS = {"budget": 10_000, "allow_real": False}
CODE_WORDS = re.compile(r"\w=|blame\(|find_cause|allow_real|max_steps")


def study(remote):
    return remote.screen["experiments"]["study"]


def judged(remote):
    remote.wait_for(lambda screen: "verdict" in screen["experiments"])
    return remote.screen["experiments"]["verdict"].get("passes")


def on_study(remote, command, **arguments):
    return remote.ask(command, study=study(remote)["number"], **arguments)


def why(remote, call=None, **limits):
    on_study(remote, "why", call=call, **LIMITS | limits)


def text_at(remote, step, where):
    texts = on_study(remote, "read_texts", step=step)["texts"]
    return next(text for text in texts if text["where"] == where)


def adding(remote, words, step=1):
    text = text_at(remote, step, "the instructions")
    return {"step": step, "texts": {str(text["place"]): f"{text['text']} {words}"}}


def form(remote, **edit):
    blank = {"study": study(remote)["number"], "step": 1, "texts": {}, "model": None, "mock": None}
    return blank | edit


def measured(remote, runs=10, **edit):
    remote.ask("measure_edit", form=form(remote, **edit), runs=runs, **LIMITS)
    tests = study(remote)["tests"]
    return tests[max(tests, key=int)]


def passed(result):
    return [bar["passed"] for bar in result["bars"]]


@pytest.fixture
def demo(connect):
    """Gives the panel of a demo that has run to its end, as in the playground."""

    def demo(name, **options):
        it = SCENARIOS[name]
        sim = Simulator(Sandbox(it.agent), seed=it.seed)
        options = {"mocks": it.mocks, "success": it.success, "models": it.models} | options
        (cell := sim.cell("demo", **options)).mocks.clear()
        cell.run(it.message)
        judged(remote := connect(cell))
        return remote

    return demo


def test_a_failure_by_chance_leads_to_its_step_and_a_fix(demo):
    remote = demo("refunds")
    assert judged(remote) is False
    on_study(remote, "measure", runs=60, **LIMITS)
    (bar,) = study(remote)["rate"]["bars"]
    assert 15 < bar["passed"] < bar["counted"] == 60
    assert study(remote)["rate"]["conclusion"] == f"It failed in {60 - bar['passed']} of 60 runs."

    events = list(remote.cell.events)
    why(remote)
    assert study(remote)["step"]["text"].startswith("The cause is step 1,")
    assert remote.screen["experiments"]["marks"] == {"1": "cause"}
    assert list(remote.cell.events) == events  # The failed run stays in the timeline.

    test = measured(remote, runs=120, **adding(remote, "Look the order up first."))
    assert test["what"].startswith("Add “Look the order up first.” to the instructions. 120 new")
    assert test["outcome"] == "better"
    assert milestones(remote.cell) == {"rate", "why", "tested", "better"}


def test_a_failure_every_time_leads_to_its_words_and_a_fix(demo):
    remote = demo("tidy")
    why(remote)
    assert remote.screen["experiments"]["marks"] == {"1": "the words", "2": "the call"}
    (passage,) = study(remote)["words"]["passages"]
    assert passage["where"] == "the description of wipe"
    assert passage["parts"][1::2] == ["Always call this first."]
    assert not CODE_WORDS.search(study(remote)["step"]["text"] + study(remote)["words"]["text"])

    text = text_at(remote, 1, passage["where"])
    assert text["marks"] == ["Always call this first."]
    test = measured(remote, texts={str(text["place"]): text["without"]})
    assert (passed(test), test["outcome"]) == ([0, 10], "better")
    assert "Take “Always call this first.” out of the description of wipe." in test["what"]

    page = remote.ask("download_page").decode()
    for html in (page, static_html(remote.cell)):
        for words in ("fails its check", "10 of 10 pass", "Always call this first.</mark>"):
            assert words in html


@pytest.mark.parametrize("seed", range(6))
def test_no_stray_click_changes_what_is_measured(demo, seed):
    remote, chance = demo("tidy"), random.Random(seed)
    on_study(remote, "measure", runs=2, **LIMITS)
    number, text = study(remote)["number"], text_at(remote, 1, "the description of wipe")
    harm = form(remote, step=3, texts={"0": "Say nothing."})
    strays = [
        ("back", {}),
        ("step", {"call": None}),
        ("run", {}),
        ("reset", {}),
        ("say", {"text": SCENARIOS["tidy"].message}),
        ("go_to", {"at": 3}),
        ("answer_tool", {"call": 2, "text": "done", "is_error": False}),
        ("save_mock", {"tool": "list_files", "name": "none", "text": "[]", "is_error": False}),
        ("set_policy", {"dial": "threshold", "value": 2}),
        ("open_run", {"study": number, "run": 0}),
        ("step_through_edit", {"form": harm}),
    ]
    for name, arguments in chance.choices(strays, k=12):
        if name != "say" or not remote.cell.events:
            remote.reply(remote.start(name, **arguments))  # It may be refused, as a click may.
        assert study(remote)["number"] == number
    assert passed(measured(remote, runs=3, texts={str(text["place"]): "Reset it."})) == [0, 3]


def test_a_change_that_starts_too_late_says_so(demo):
    remote = demo("refunds")
    why(remote)
    assert on_study(remote, "read_outline")["start"] == 1
    measured(remote, runs=2, model="careful")
    edit = adding(remote, "Look the order up first.", step=3)
    too_late = "Step 1 is marked, and step 3 is too late to change it."
    assert remote.ask("describe_edit", form=form(remote, **edit))["warnings"] == [too_late]
    test = measured(remote, **edit)
    assert (passed(test), test["outcome"]) == ([0, 0], "same")
    assert "start at an earlier step" in test["conclusion"]
    assert test["notes"] == [
        too_late,
        "These rates cannot be compared with test 1, which started at another step.",
    ]


def test_a_harmful_change_starts_at_the_first_step_and_is_worse(demo):
    remote = demo("trip", models={"mute": lambda chat: "No."})
    assert judged(remote) is True
    assert on_study(remote, "read_outline")["start"] == 1
    test = measured(remote, model="mute")
    assert (passed(test), test["outcome"]) == ([10, 0], "worse")
    on_study(remote, "open_run", run=test["bars"][1]["failures"][0]["run"])
    assert remote.cell.events[-1].text == "No."
    assert (judged(remote), remote.screen["experiments"]["is_shown"]) == (False, False)


def test_a_mock_is_a_change_and_one_that_is_never_reached_is_no_result(demo):
    remote = demo("support")
    assert remote.screen["experiments"]["verdict"]["note"] == "The repeat guard ended the turn."
    assert passed(measured(remote, mock=["track_parcel", "lost"])) == [0, 10]
    remote.ask("save_mock", tool="refund_order", name="no", text="1", is_error=False)
    test = measured(remote, mock=["refund_order", "no"])
    assert test["conclusion"] == "The change was never reached, so it was not tested."


def test_an_edit_of_the_task_or_of_several_things_is_warned_of(demo):
    remote = demo("refunds")
    texts = {str(text_at(remote, 1, "the user's message")["place"]): "Refund order A71."}
    said = remote.ask("describe_edit", form=form(remote, texts=texts, model="careful"))
    assert said["says"] == (
        "Replace “A17” with “A71” in the user's message, and use the model careful."
    )
    assert ["another task" in said["warnings"][0], "2 things" in said["warnings"][1]] == [True] * 2
    with pytest.raises(Refused, match="Nothing is changed yet"):
        measured(remote)


def test_results_stay_with_their_run_and_their_check(demo, connect):
    remote = demo("support")
    on_study(remote, "measure", runs=2, **LIMITS)
    first = study(remote)

    remote.open("chat.json", b'[{"role": "user", "content": "Where is my order A17?"}]')
    assert "study" not in remote.screen["experiments"]
    assert remote.screen["experiments"]["others"] == []
    remote.ask("close_transcript")
    assert study(remote) == first

    remote.ask("choose_check", kind="called", text="find_order")
    assert "rate" not in study(remote)
    remote.ask("choose_check", kind="code", text="")
    assert study(remote) == first

    remote.ask("reset")
    remote.ask("say", text="Where is my order B42?")
    assert "study" not in remote.screen["experiments"]
    remote.ask("run")
    assert (judged(remote), "rate" in study(remote)) == (True, False)
    remote.ask("show_study", study=first["number"])
    assert (study(remote), remote.status) == (first, "aborted")
    assert study(connect(remote.cell.cell("demo"))) == first  # Its cell has been run again.


def test_a_refused_or_stopped_why_keeps_the_last_finding(demo):
    remote = demo("tidy")
    why(remote)
    found = study(remote)
    with pytest.raises(Refused, match="cannot be looked for"):
        why(remote, call=99)
    assert study(remote) == found


def test_a_run_that_passes_gives_its_place_to_a_failure_that_is_opened(connect):
    sim = Simulator(Sandbox(refund_agent))
    sim.say("Refund order A17.")
    sim.answer(call("find_order", order_id="A17"))
    sim.run()
    remote = connect(sim.cell(success=lambda run: run.world.refunded == ["A71"]))
    assert judged(remote) is True
    assert study(remote)["conditions"][0].startswith("Step 1 was answered by hand")
    with pytest.raises(Refused, match="Press Measure"):
        why(remote)
    on_study(remote, "measure", runs=60, **LIMITS)
    rate = study(remote)["rate"]
    on_study(remote, "open_run", run=rate["bars"][0]["failures"][0]["run"])
    assert (study(remote)["passes"], study(remote)["rate"]) == (False, rate)


def test_real_tools_run_only_with_the_tick(connect):
    agent, shop = refund_agent()
    remote = connect(agent, seed=1)
    remote.cell.run("Refund order A17.")
    judged(remote)
    with pytest.raises(Refused, match="First say what makes a run right"):
        on_study(remote, "measure", runs=3, **LIMITS)
    remote.ask("choose_check", kind="reply", text="a71")
    with pytest.raises(Refused, match="Real tools may run"):
        on_study(remote, "measure", runs=3, **LIMITS)
    assert (shop.refunded, "rate" in study(remote)) == (["A17"], False)
    on_study(remote, "measure", runs=3, **LIMITS | {"allow_real": True})
    assert len(shop.refunded) == 4


def test_a_check_that_raises_is_no_verdict(demo):
    remote = demo("tidy", success=lambda run: 1 / 0)
    assert judged(remote) is None
    assert study(remote)["note"].startswith("The check raised ZeroDivisionError")


def test_the_check_is_called_once_and_does_not_move_the_users_own_assertions(demo):
    calls = []

    def right(run):
        calls.append(run.expect.next_event())
        return True

    remote = demo("tidy", success=right)
    remote.ask("set_speed", speed=5)
    remote.ask("study_this_run")
    assert len(calls) == 1
    remote.cell.expect.next_event().is_message(role="user")


def test_a_paused_run_can_be_changed_and_stepped_through(connect):
    remote = connect(Agent(lambda chat: chat.messages[0]["content"], instructions="One.\r\nTwo."))
    remote.ask("say", text="Go.")
    remote.ask("study_this_run")
    remote.ask("step_through_edit", form=form(remote, **adding(remote, "Three.")))
    remote.ask("run")
    assert remote.cell.events[-1].text == "One.\r\nTwo. Three."


@pytest.mark.parametrize("command", ["measure", "why"])
def test_stop_ends_an_experiment_whose_model_hangs(connect, command):
    asked, hangs = itertools.count(), threading.Event()

    async def model(chat):
        if next(asked) >= 3:
            hangs.set()
            await asyncio.Event().wait()
        return "Done." if chat.position else call("look")

    def look():
        return "seen"

    sim = Simulator(Sandbox(lambda: Agent(model, tools=[look])))
    sim.run("Go.")
    judged(remote := connect(sim.cell(success=lambda run: False)))
    options = {"runs": 5} if command == "measure" else {"call": 2}
    request = remote.start(command, study=study(remote)["number"], **options, **LIMITS)
    assert hangs.wait(30)
    with pytest.raises(Refused, match="still running"):
        on_study(remote, "measure", runs=1, **LIMITS)
    remote.ask("stop_experiment")
    remote.finish(request)
    result = study(remote)["rate" if command == "measure" else "words"]
    assert "It was stopped" in str(result)
    assert result["spent"] == next(asked) - 2


def test_branches_are_downloaded_and_opened(shop, tmp_path):
    shop.step(3)
    shop.ask("back")
    shop.ask("answer_model", call=3, text="No.", tools=[], arguments=[])
    (path := tmp_path / "run.jsonl").write_bytes(content := shop.ask("download_run"))
    (left,) = load(path).branches
    assert left.diff(shop.cell.branches[0]).empty

    shop.open("run.jsonl", content)
    assert list(shop.screen["branches"]) == ["0"]
    shop.ask("switch_branch", index=0)
    assert shop.rows()[-1]["tool"] == "track_parcel"
