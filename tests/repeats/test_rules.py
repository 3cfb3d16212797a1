"""The loop rules, on recordings."""

import tracemalloc

import pytest

from agentsim import (
    Cycle,
    Event,
    Finding,
    NoProgress,
    RepeatPolicy,
    Rule,
    SameError,
    Simulator,
    UsageError,
    call,
    load,
)
from agentsim.log.failures import reads_as_error
from agentsim.repeats.watcher import Watcher
from tests.kit import scripted
from tests.transcripts.samples import chat

A, B, C = (("a", {}, "same"), ("b", {"x": 1}, "same"), ("c", {}, "same"))


def loops(*entries, **policy):
    run = load(chat("go", *entries), repeats=RepeatPolicy(**policy))
    return [(finding.rule, finding.steps) for finding in run.findings]


def failing(n, error="Error: no access"):
    return "open", {"path": n}, error


@pytest.mark.parametrize("period", [2, 3, 4, 5])
def test_a_cycle_is_reported_at_the_end_of_its_third_round(period):
    calls = [(f"tool{n}", {}, "same") for n in range(period)] * 3
    assert loops(*calls[:-1], rules=[Cycle()]) == []
    (finding,) = load(chat("go", *calls), repeats=RepeatPolicy(rules=[Cycle()])).findings
    assert finding.steps == tuple(range(2, 6 * period + 1, 2))
    assert (finding.level, finding.count) == ("notice", 3)
    assert f"period {period}" in finding.text


def test_a_cycle_is_one_finding_however_long_it_lasts():
    assert loops(*[A, B] * 100) == [("cycle", tuple(range(2, 401, 2)))]


def test_a_cycle_may_hold_one_call_twice():
    assert loops(*[A, A, B] * 3, rules=[Cycle()]) == [("cycle", tuple(range(2, 19, 2)))]


@pytest.mark.parametrize("output", [lambda n: {"id": f"T-{n}"}, lambda n: f"Sent at 10:0{n}."])
def test_a_new_id_or_time_does_not_excuse_a_cycle(output):
    calls = [call for n in range(3) for call in (("send", {}, output(n)), B)]
    assert [rule for rule, _ in loops(*calls)] == ["cycle"]


PAGES = ["apples", "pears", "plums", "figs", "limes", "dates"]
NOT_LOOPS = {
    "paging": [("list", {"page": n}, [n]) for n in range(20)],
    "paging with a check between": [c for n in range(9) for c in (("list", {"page": n}, []), B)],
    "paging with no arguments": [c for p in PAGES for c in (("next", {}, "ok"), ("read", {}, p))],
    "pages of numbers": [c for n in range(6) for c in (A, ("read", {}, {"items": [n, n + 1]}))],
    "a re-check after each action": [c for n in range(9) for c in (("fix", {"n": n}, "ok"), A)],
    "writes that all say ok": [("write", {"n": n}, "ok") for n in range(9)],
    "asked for again by the user": [A, B, "again", A, B, "again", A, B],
    "one batch that fails alike": [[failing(n) for n in range(5)]],
    "one batch that reads again": [[("get", {"n": n}, n) for n in range(5)]] * 2,
    "errors with success between": [
        c for n in range(5) for c in (failing(n), failing(-n - 1, "ok"))
    ],
    "different errors": [failing(n, f"Error: {page}") for n, page in enumerate(PAGES)],
}


@pytest.mark.parametrize("name", NOT_LOOPS)
def test_what_is_no_loop(name):
    assert loops(*NOT_LOOPS[name]) == []


def test_the_same_error_is_reported_at_the_third_across_turns():
    assert loops(failing(1), failing(2)) == []
    (finding,) = load(chat("go", failing(1), "retry", failing(2), A, "retry", failing(3))).findings
    assert (finding.rule, finding.tool, finding.steps) == ("same_error", "open", (2, 4, 8))
    assert finding.text == "open failed 3 times with the same error: Error: no access"


@pytest.mark.parametrize(
    "output",
    [
        *(
            "Error: x",
            "error",
            " ValueError: x",
            "requests.HTTPError: 500",
            "[ERROR] x",
            "fatal: x",
        ),
        *(
            "Error executing tool",
            "An error occurred.",
            "Failed to connect",
            "Traceback (most recent",
        ),
        *({"error": "x"}, {"isError": True}, {"success": False}, {"result": "Error: x"}),
    ],
)
def test_results_that_read_as_errors(output):
    assert reads_as_error(output)


@pytest.mark.parametrize(
    "output",
    [
        *("No errors", "Error rate is 2%", "errors: 0", "error.log", "Failed jobs are listed", ""),
        *({"error": None}, {"error": 0.02}, {"status": "failed"}, {"status": {}}, ["Error: x"], 5),
    ],
)
def test_results_that_do_not(output):
    assert not reads_as_error(output)


def test_no_progress_needs_no_pattern():
    assert loops(A, B, C, B, A, C) == []
    assert loops(A, B, C, B, A, C, A) == [("no_progress", (2, 4, 6, 8, 10, 12, 14))]
    assert loops(A, B, C, B, A, ("c", {}, "changed"), A) == []


@pytest.mark.parametrize("threshold", [3, 9])
def test_a_plain_run_is_the_guards_alone(threshold):
    timeline = load(chat("go", *[failing(1)] * 12), repeats=RepeatPolicy(threshold)).timeline
    assert list(timeline.repeat_rule.dropna()) == ["consecutive"] * (13 - threshold)


def test_a_tool_that_is_exempt_or_within_its_own_policy_gets_no_notices():
    polling = [("wait", {}, "ok"), ("status", {}, "Error: not ready")]
    assert loops(*polling * 9, tools={"status": None}) == []
    assert loops(*polling * 5, tools={"status": RepeatPolicy(6)}) == []
    assert "cycle" in dict(loops(*polling * 6, tools={"status": RepeatPolicy(6)}))
    assert "cycle" in dict(loops(*[A, B] * 3, tools={"status": None}))


class Chatty(Rule):
    def on_call(self, call, recent):
        steps = [seen.step for seen in recent if seen.turn == call.turn]
        return Finding("Too many calls.", steps) if len(steps) > 2 else None


def test_a_users_own_rule():
    assert loops(A, B, "more", A, B, C, rules=[Chatty()]) == [("Chatty", (6, 8, 10))]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: 1 / 0, "failed at step 2: ZeroDivisionError"),
        (lambda: "yes", "must return a Finding"),
    ],
)
def test_a_broken_rule_is_named(answer, message):
    class Broken(Rule):
        def on_output(self, call, recent):
            return answer()

    with pytest.raises(UsageError, match=f"'Broken' {message}"):
        loops(A, rules=[Broken()])


@pytest.mark.parametrize(
    "make",
    [
        lambda: RepeatPolicy(rules=[Cycle]),
        lambda: RepeatPolicy(rules=None),
        lambda: Cycle(1),
        lambda: Cycle(max_period=99),
        lambda: SameError("3"),
        lambda: NoProgress(99),
        lambda: Finding("no steps", []),
    ],
)
def test_bad_settings(make):
    with pytest.raises(UsageError):
        make()


def test_memory_stays_bounded_with_many_sub_agents():
    watcher = Watcher(RepeatPolicy(), requires=lambda call, name: False)

    def delegate(steps):
        for step in steps:
            outer = {"step": step, "turn": 1, "agent": "agent", "tool": "ask"}
            inner = {**outer, "step": step + 1, "parent": step, "depth": 1}
            for fields in outer, inner:
                watcher.observe(Event(kind="function_call", arguments={"n": step}, **fields))
            for fields in inner, outer:
                watcher.observe(Event(kind="function_call_output", **fields))
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = delegate(range(0, 1000, 2)), delegate(range(1000, 6000, 2))
    finally:
        tracemalloc.stop()
    assert late < 1.2 * early


def test_a_count_of_errors_goes_on_past_the_call_that_the_guard_reports():
    rooms = ["Attic", "Library", "Studio", "Studio", "Studio"]
    messages = []
    for number, room in enumerate(rooms):
        function = {"name": "book", "arguments": {"room": room}}
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": f"{number}", "function": function}]}
        )
        messages.append({"role": "tool", "tool_call_id": f"{number}", "content": "Error: no"})
    assert "book failed 5 times" in load(messages).findings[0].text


def test_the_first_try_of_each_required_message_is_not_wasted():
    def send(to: str, message: str) -> str:
        return "Nobody is there."

    cycle = [call("send", to="sales", message=text) for text in ["Hello?", "Anyone?"] * 4]
    with Simulator(scripted(*cycle, "I give up.", tools=[send])) as sim:
        sim.run("Reach sales.")
        assert list(sim.summary().wasted_calls) == [6]
