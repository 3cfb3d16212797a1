import pytest

from agentsim import ExpectationError, Recording, ScriptedModel, UsageError, call
from tests.kit import counted, scripted


@pytest.fixture(params=["simulator", "recording"])
def run(request, simulate):
    (find, _), (pay, _) = counted("find", {"paid": True}), counted("pay", None)
    till = scripted(call("pay", amount=3), "You have paid.", tools=[pay], name="till")
    calls = [call("find", id="A", deep={"x": 1}), call("find", id="B"), call("transfer_to_till")]
    sim = simulate(scripted(*calls, tools=[find], handoffs=[till]))
    sim.run("Pay for A.")
    return sim if request.param == "simulator" else Recording(sim.events)


def test_walking_through_the_events(run):
    run.expect.next_event().is_message("Pay", role="user")
    run.expect.next_event().is_function_call("find", {"id": "A"})
    assert run.expect.skip_next_event_if("message") is None
    assert run.expect.skip_next_event_if("function_call_output", name="find").event.step == 2
    run.expect.skip_next(1)
    run.expect.next_event().is_function_call_output(output={"paid": True}, is_error=False)
    run.expect.next_event("agent_handoff").is_agent_handoff("till", agent="agent")
    run.expect.next_event("message").is_message(role="assistant", agent="till")
    run.expect.no_more_events()
    assert run.expect.from_start().next_event().event.text == "Pay for A."


def test_searching_counting_and_order(run):
    expect = run.expect
    assert expect[-1].is_message("paid").event is run.events[-1]
    assert expect[3:].contains_function_call("find").event.arguments == {"id": "B"}
    expect[1:][1].is_function_call_output("find")
    expect.contains_function_call("pay", {"amount": lambda amount: amount > 2})
    expect.contains_function_call_output("pay", None, source="real")
    expect.contains_agent_handoff("till")
    expect.contains_message("paid", role="assistant")
    expect.called("find", times=2).called("find", {"id": "B"}, times=1).called("pay")
    expect.never_called("refund").called_in_order("find", "find", "pay").no_repeats()


@pytest.mark.parametrize(
    ("check", "says", "marked"),
    [
        (lambda e: e[1].is_message(), "row 1 to be message", [1]),
        (lambda e: e[1].is_function_call("find", {"deep": {"x": True}}), "row 1", [1]),
        (lambda e: e[2].is_function_call_output(output=None), "output=None", [2]),
        (lambda e: e[11], "there are 11", []),
        (lambda e: e[:3].contains_function_call("pay"), "found none", []),
        (lambda e: e.contains_function_call("find", {"id": "C"}), "found none", [1, 3]),
        (lambda e: e.contains_message("Pay for", role="assistant"), "found none", [0, 10]),
        (lambda e: e.contains_agent_handoff("boss"), "to='boss'", [7]),
        (lambda e: e.called("find", times=1), "found 2", [1, 3]),
        (lambda e: e.never_called("pay"), "found 1", [8]),
        (lambda e: e.called_in_order("pay", "find"), "no find after row 8", [8]),
        (lambda e: e.skip_next(10).no_more_events(), "found 1", [10]),
        (lambda e: e.skip_next(12), "there is none", []),
        (lambda e: e[-1].judge(lambda text: (False, "Too curt.")), "Too curt", [10]),
    ],
    ids=range(14),
)
def test_a_failure_prints_the_timeline_with_the_row_marked(run, check, says, marked):
    with pytest.raises(AssertionError, match=says) as failure:
        check(run.expect)
    lines = str(failure.value).splitlines()
    assert isinstance(failure.value, ExpectationError)
    assert [int(line.split()[1]) for line in lines if line.startswith(">>")] == marked
    assert "Pay for A." in str(failure.value)


def test_no_repeats(simulate):
    sim = simulate(scripted(*[call("lookup")] * 3, "done", tools=[counted()[0]]))
    sim.run("go")
    with pytest.raises(ExpectationError, match=r"(?s)found 1.*>>.*repeat: warn"):
        sim.expect.no_repeats()


def test_a_judge_is_a_callable_or_a_model(run):
    async def with_intent(text, intent):
        return intent in text

    def model(chat):
        return "**Pass**: it does." if "You have paid." in chat.messages[-1]["content"] else "FAIL"

    reply = run.expect[-1]
    reply.judge(lambda text: "paid" in text).judge(with_intent, intent="paid")
    reply.judge(model, intent="Confirms the payment")
    for judge in (with_intent, ScriptedModel(["FAIL: no."]), ScriptedModel(["Perhaps."])):
        with pytest.raises(ExpectationError, match="for the intent 'refund'"):
            reply.judge(judge, intent="refund")


def test_a_check_that_could_never_fail_is_refused(run):
    for mistake in (
        lambda: run.expect.contains_function_call("find", is_eror=True),
        lambda: run.expect.next_event("call"),
        lambda: run.expect[-1].judge(lambda text: "FAIL"),
    ):
        with pytest.raises(UsageError):
            mistake()
