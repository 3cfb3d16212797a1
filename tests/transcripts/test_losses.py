"""A file whose text, calls or results a reader would drop is refused, and no other file is."""

import json

import pytest

from agentsim import FormatError, TranscriptWarning, load, load_all
from tests.transcripts import checks, samples, tool_logs
from tests.transcripts.samples import ANSWER, QUESTION, as_lines, chat_call
from tests.transcripts.tool_logs import asks
from tests.transcripts.writers import WRITERS

pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")
USER, REPLY = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}
ASKS = asks("a", {"city": "Köln"})
TEXT, CALL, RESULT = "the text `", "a call of weather", "the result `"


def renamed(data, key):
    """`data` with another name for a key, also inside JSON text."""
    if isinstance(data, dict):
        return {"other" if name == key else name: renamed(v, key) for name, v in data.items()}
    if isinstance(data, list):
        return [renamed(item, key) for item in data]
    if isinstance(data, str) and data.startswith(("{", "[")):
        return json.dumps(renamed(json.loads(data), key))
    return data


def answers(content, **fields):
    return {"role": "tool", "tool_call_id": "a", "content": content, **fields}


@pytest.mark.parametrize(
    ("name", "key", "lost"),
    [
        ("openai_chat", "content", TEXT),
        ("openai_chat", "tool_calls", CALL),
        ("openai_chat", "arguments", CALL),
        ("openai_responses", "text", TEXT),
        ("openai_responses", "arguments", CALL),
        ("anthropic_messages", "input", CALL),
        ("claude_code", "input", CALL),
        ("adk_session", "text", TEXT),
        ("adk_session", "functionCall", CALL),
        ("adk_session", "response", RESULT),
        ("langchain", "tool_calls", CALL),
        ("livekit", "output", RESULT),
        ("pydantic_ai", "content", RESULT),
        ("atif", "message", TEXT),
        ("atif", "tool_calls", CALL),
        ("atif", "observation", RESULT),
        ("otlp", "parts", TEXT),
        ("codex", "output", RESULT),
        ("gemini_cli", "toolCalls", CALL),
        ("openhands_sdk", "content", TEXT),
        ("vcr", "arguments", CALL),
        ("har", "arguments", CALL),
    ],
)
def test_a_format_with_one_key_renamed_is_refused(name, key, lost):
    with pytest.raises(FormatError, match=f"{lost}.* would be lost"):
        load_all(renamed(WRITERS[name](2), key))


def test_a_refusal_says_what_would_be_lost_and_where():
    records = samples.claude_code(2)
    block = records[4]["message"]["content"][0]
    block["outcome"] = block.pop("content")[0]["text"]
    with pytest.raises(FormatError) as caught:
        load(as_lines(records).encode())
    assert str(caught.value).startswith(
        '<file>, line 5, at message.content[0]: the result `{"degrees": 1}` would be lost if the '
        "file were read as claude_code."
    )


@pytest.mark.parametrize(
    ("data", "lost"),
    [
        ([USER, {"role": "critic", "content": "Too short."}], "cannot read its .* role 'critic'"),
        ([USER, REPLY | {"content": [{"type": "markdown", "text": "Rain."}]}], "text `Rain.`"),
        ([USER, ASKS, answers("", result={"degrees": 3})], RESULT),
        ({"request": {"messages": [USER]}, "response": {"message": REPLY}}, TEXT),
        ({"messages": [USER, REPLY], "tool_calls": [chat_call("a", {})]}, CALL),
        ([{"messages": [USER]}, {"turns": [{"from": "human", "value": "And now?"}]}], TEXT),
    ],
)
def test_content_in_a_place_that_no_reader_knows_is_refused(data, lost):
    with pytest.raises(FormatError, match=lost):
        load_all(data)


def test_a_folder_reports_the_refused_file_and_loads_the_others(tmp_path):
    (tmp_path / "good.json").write_text(json.dumps([USER, REPLY]))
    (tmp_path / "odd.json").write_text(json.dumps(renamed(samples.livekit(1), "output")))
    with pytest.warns(TranscriptWarning, match=f"Left out a file.*odd.json.*{RESULT}"):
        assert checks.said(load(tmp_path)) == [("user", QUESTION), ("agent", ANSWER)]


def test_the_file_of_a_sub_agent_is_checked_too(tmp_path):
    trajectory = samples.atif(1)
    result = trajectory["steps"][1]["observation"]["results"][0]
    result["subagent_trajectory_ref"] = [{"trajectory_path": "sub.json"}]
    inner = samples.atif(0, "helper")
    inner["steps"][1] = {"step_id": 2, "source": "agent", "other": "It will rain."}
    (tmp_path / "main.json").write_text(json.dumps(trajectory))
    (tmp_path / "sub.json").write_text(json.dumps(inner))
    with pytest.raises(FormatError, match=r"sub.json, at steps\[1\]: the text `It will rain"):
        load(tmp_path / "main.json")


GOOD = {
    "an empty result": [USER, ASKS, answers("", note="It took a while.")],
    "a result of null": [USER, ASKS, answers("null")],
    "a result that has messages": [USER, ASKS, answers([REPLY, ASKS])],
    "a call that is still running": [USER, ASKS],
    "notes on a call": [USER, {"role": "assistant", "tool_calls": ASKS["tool_calls"], "by": "A B"}],
    "notes on an empty reply": [USER, REPLY | {"content": "", "note": "Out of tokens."}],
    "a profile": [USER | {"user": {"role": "admin", "display": "Jane Doe"}}],
    "reasoning": [USER, REPLY | {"details": [{"type": "reasoning.text", "text": "Let me see."}]}],
    "a call in words": [USER, REPLY | {"content": json.dumps(chat_call("a", {}))}],
    "a document": [USER, USER | {"content": [{"type": "text-plain", "text": "A report."}]}],
    "declared tools": {"data": [USER], "tools": [{"function": {"name": "f", "parameters": {}}}]},
    "what is expected": {"messages": [USER], "ground_truth": [ASKS], "rejected": [REPLY]},
    "further choices": {
        "request": {"messages": [USER]},
        "response": {"choices": [{"message": ASKS}, {"message": REPLY}]},
    },
    "the state of a graph": [
        {"node": {"messages": [USER | {"type": "human"}], "plan": [{"tool": "f", "args": {}}]}}
    ],
}


@pytest.mark.parametrize("name", GOOD)
def test_what_is_left_out_on_purpose_is_no_loss(name):
    assert checks.said(load(GOOD[name]))[0] == ("user", QUESTION)


def test_a_message_of_claude_code_needs_no_role_of_its_own():
    records = samples.claude_code(0)
    del records[0]["message"]["role"]
    assert checks.said(load(records)) == [("user", QUESTION), ("agent", ANSWER)]


def test_instructions_that_are_a_list_of_messages():
    data = samples.openai_responses(0)
    data["response"]["instructions"] = [{"role": "developer", "content": "Be brief."}]
    assert checks.said(load(data))[0] == ("system", "Be brief.")


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("apply_patch verification failed: no such lines", True),
        ("exec_command failed for `ls`: denied", True),
        ("patch rejected by user", True),
        ("unsupported call: dance", True),
        ("aborted by user after 2.0s", True),
        ("Exit code: 0\nOutput:\nbuild failed: see the log", False),
        ("Plan updated", False),
    ],
)
def test_a_call_that_codex_could_not_carry_out(output, failed):
    records = tool_logs.codex(1)
    records[5]["payload"]["output"] = output
    assert [each.is_error for each in checks.outputs(load(records))] == [failed]


@pytest.mark.parametrize("blank", [(), ("output",), ("input", "output", "usageDetails")])
def test_a_span_round_several_model_calls_fills_in_the_first_and_the_last(blank):
    trace = tool_logs.langfuse(1)
    last, _, first = trace["observations"]
    outer = first | {"id": "outer", "output": ANSWER, "usageDetails": {"input": 100}}
    for call in first, last:
        call["parentObservationId"] = "outer"
        call.update(dict.fromkeys(blank))
    trace["observations"].append(outer)
    run = load(trace)
    assert checks.said(run) == [("user", QUESTION), ("agent", ANSWER)]
    assert len(checks.exchanges(run)) == 1
    assert 100 not in [event.input_tokens for event in run.events]
