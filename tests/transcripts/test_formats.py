"""Each format gives the same story, and its own particulars."""

import io
import json

import pytest

from agentsim import FormatError, TranscriptWarning, load, load_all
from tests.transcripts import checks, samples
from tests.transcripts.checks import calls, outputs, said
from tests.transcripts.samples import ANSWER, QUESTION, as_lines, chat_call
from tests.transcripts.writers import OTHER_SPELLINGS, WRITERS

pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_tells_the_same_story(name):
    run = load(json.dumps(WRITERS[name](4)).encode())
    assert run.metadata["format"] == OTHER_SPELLINGS.get(name, name)
    assert said(run) == [("user", QUESTION), ("agent", ANSWER)]
    assert [
        (call.arguments, output.output, output.is_error)
        for call, output in zip(calls(run), outputs(run), strict=True)
    ] == [facts[1:] for facts in samples.story(4)]
    assert run.diff(load(samples.openai_chat(4))).empty
    checks.assert_keeps_the_rules(run)
    checks.assert_survives_saving(run)
    checks.assert_replays(run)


def reply(*requests):
    return {"role": "assistant", "content": None, "tool_calls": list(requests)}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def test_a_reused_id_pairs_with_the_latest_unanswered_call():
    first, second = (reply(chat_call("x", {"n": n})) for n in (1, 2))
    run = load([first, second, result("x", "second"), result("x", "first")])
    assert [(output.step, output.output) for output in outputs(run)] == [
        (4, "second"),
        (2, "first"),
    ]


def test_an_empty_id_is_replaced_on_both_the_call_and_its_output():
    run = load([reply(chat_call("", {}, "a"), chat_call("", {}, "b")), *[result("", "ok")] * 2])
    ids = [call.call_id for call in calls(run)]
    assert [output.call_id for output in outputs(run)] == ids
    assert len(set(filter(None, ids))) == 2


@pytest.mark.parametrize(
    ("given", "read"), [({"a": 1}, {"a": 1}), ("", {}), (None, {}), ('{"a', '{"a'), ("[1]", "[1]")]
)
def test_arguments_as_servers_send_them(given, read):
    run = load([reply({"id": "x", "function": {"name": "f", "arguments": given}})])
    assert calls(run)[0].arguments == read


@pytest.mark.parametrize(
    ("given", "read"),
    [
        *(("[1]", [1]), ("25.5", 25.5), ("1.10", "1.10"), ("007", "007"), ("NaN", "NaN")),
        ([{"type": "file", "name": "a"}], [{"type": "file", "name": "a"}]),
    ],
)
def test_outputs_become_values_and_lose_nothing(given, read):
    assert outputs(load([reply(chat_call("x", {})), result("x", given)]))[0].output == read


def test_the_function_calls_of_the_first_chat_api():
    asked = {"role": "assistant", "function_call": {"name": "f", "arguments": '{"a": 1}'}}
    run = load([asked, {"role": "function", "name": "f", "content": "ok"}])
    assert [(e.tool, e.arguments, e.output) for e in run.events] == [
        ("f", {"a": 1}, None),
        ("f", None, "ok"),
    ]


def test_with_no_ids_outputs_pair_by_name_across_replies():
    asked = [reply(chat_call(None, {}, name)) for name in "ab"]
    run = load([*asked, *({"role": "tool", "name": name, "content": name} for name in "ab")])
    assert [(output.tool, output.output) for output in outputs(run)] == [("a", "a"), ("b", "b")]


def test_fields_that_are_not_read_stay_in_the_metadata():
    assert load({"messages": samples.chat("hi"), "response": "x"}).metadata["response"] == "x"
    run = load({"input": samples.chat("hi"), "output": {"a": 1}, "format": "v2"})
    assert (run.metadata["output"], run.metadata["own_format"]) == ({"a": 1}, "v2")


def test_a_request_and_its_response():
    response = {
        "created": samples.START,
        "choices": [{"message": reply(chat_call("x", {}))}, {"message": reply()}],
        "usage": {"prompt_tokens": 11, "completion_tokens": 3},
    }
    request = {"model": "m", "messages": samples.chat("hi")}
    run = load({"request": {"body": request}, "response": {"body": response}})
    (call,) = calls(run)
    assert (call.input_tokens, call.output_tokens, call.time) == (11, 3, samples.START)
    assert (run.metadata["model"], run.metadata["skipped"]) == ("m", {"further choices": 1})
    assert "1 with no output" in repr(run)


def test_fine_tuning_lines_are_a_run_each():
    text = as_lines({"messages": samples.openai_chat(n)} for n in (1, 2, 3))
    assert [len(calls(run)) for run in load_all(io.StringIO(text))] == [1, 2, 3]
    with pytest.raises(FormatError, match=r"holds 3 runs\. Use load_all"):
        load(io.StringIO(text))


def test_what_cannot_be_read_is_counted_and_named():
    messages = [
        {"role": "user", "content": [{"type": "image_url"}, {"type": "hologram"}]},
        result("nobody", "lost"),
        {"role": "assistant", "content": "hi", "timestamp": "yesterday"},
    ]
    with pytest.warns(
        TranscriptWarning, match=r"outputs with no call: 1 \(first in <list>, at \[1"
    ):
        run = load(messages)
    assert said(run) == [("user", "[image]"), ("agent", "hi")]
    assert run.metadata["skipped"] == {
        "attachments": 1,
        "content of type 'hologram'": 1,
        "outputs with no call": 1,
        "unreadable times": 1,
    }


def test_tools_that_the_server_runs_in_responses():
    items = [
        {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "q"}},
        {"type": "mcp_call", "id": "m", "name": "roll", "arguments": "{}", "error": "down"},
        {"type": "custom_tool_call", "call_id": "c", "name": "sh", "input": "ls"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "a.txt"},
    ]
    run = load(items)
    assert [call.arguments for call in calls(run)] == [
        {"action": {"query": "q"}},
        {},
        {"input": "ls"},
    ]
    assert [(output.tool, output.output, output.is_error) for output in outputs(run)] == [
        ("web_search", None, False),
        ("roll", "down", True),
        ("sh", "a.txt", False),
    ]
    assert load([{"type": "response_item", "payload": item} for item in items]).diff(run).empty


def test_an_anthropic_response_with_a_server_tool_and_cached_tokens():
    failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": failure},
    ]
    usage = {"input_tokens": 2, "cache_read_input_tokens": 40, "output_tokens": 5}
    run = load({"role": "assistant", "content": content, "stop_reason": "end", "usage": usage})
    assert (calls(run)[0].input_tokens, calls(run)[0].output_tokens) == (42, 5)
    assert (outputs(run)[0].output, outputs(run)[0].is_error) == (failure, True)


def test_the_user_of_tau2_has_calls_of_its_own():
    data = samples.tau2_bench(0)
    data["simulations"][0]["messages"][1:1] = [
        {"role": "user", "tool_calls": [{"id": "u", "name": "reboot", "arguments": {}}]},
        {"role": "tool", "tool_messages": [{"role": "tool", "id": "u", "content": "ok"}]},
    ]
    run = load(data)
    assert [(call.agent, call.model_step) for call in calls(run)] == [("user", None)]
    assert (outputs(run)[0].agent, run.events[-1].turn, run.metadata["reward"]) == ("user", 1, 0.5)
    checks.assert_replays(run)


def test_a_tau_bench_run_that_crashed_keeps_its_place():
    crashed = {"task_id": 1, "reward": 0, "info": {"error": "boom"}, "traj": []}
    runs = load_all([crashed, *samples.tau_bench(1)])
    assert [(event.kind, event.text) for event in runs[0].events] == [("error", "boom")]
    assert [run.metadata["reward"] for run in runs] == [0, 1]


def test_swe_agent_actions_that_are_written_as_text():
    history = [
        {"role": "user", "content": "an example", "agent": "main", "is_demo": True},
        {"role": "user", "content": "Fix it", "agent": "main"},
        {"role": "assistant", "content": "Look.", "action": "ls -a\n", "agent": "main"},
        {"role": "user", "content": "a.py", "agent": "main"},
        {"role": "assistant", "content": "Done.", "action": "submit", "agent": "main"},
    ]
    steps = [
        {"action": "ls -a\n", "observation": "a.py", "execution_time": 0.5},
        {"action": "submit", "observation": "diff"},
    ]
    for run in load({"history": history, "trajectory": steps}), load({"trajectory": steps}):
        assert calls(run)[0].arguments == {"command": "ls -a"}
        assert [(output.tool, output.output, output.duration) for output in outputs(run)] == [
            ("ls", "a.py", 0.5),
            ("submit", "diff", None),
        ]


def test_adk_partial_events_errors_and_transfers():
    session = samples.adk_session(0)
    session["events"][1:1] = [
        {"author": "desk", "partial": True, "content": {"parts": [{"text": "Do"}]}},
        {"author": "desk", "errorMessage": "quota"},
        {"author": "desk", "actions": {"transferToAgent": "agent"}},
    ]
    run = load(session)
    assert [(event.kind, event.text or event.to_agent) for event in run.events[1:]] == [
        ("error", "quota"),
        ("agent_handoff", "agent"),
        ("message", ANSWER),
    ]
    assert run.metadata["skipped"] == {"partial events": 1}


def test_one_atif_result_for_a_batch_is_the_last_calls():
    trajectory = samples.atif(1)
    step = trajectory["steps"][1]
    step["tool_calls"].append({"tool_call_id": "z", "function_name": "last", "arguments": {}})
    step["observation"] = {"results": [{"content": "screen"}]}
    assert [(output.tool, output.output) for output in outputs(load(trajectory))] == [
        ("last", "screen")
    ]
