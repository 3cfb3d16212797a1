"""What is particular to the logs of tracing tools, harnesses and coding agents."""

import io
import json
import zipfile

import pytest

from agentsim import FormatError, TranscriptWarning, load, load_all
from agentsim.formats.input import decoding
from tests.transcripts import checks, samples, tool_logs
from tests.transcripts.checks import calls, outputs, said
from tests.transcripts.samples import ANSWER, QUESTION, as_lines, chat_call
from tests.transcripts.tool_logs import WEATHER, archive, asks, inspect_model

pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")
USER = {"role": "user", "content": QUESTION}


@pytest.mark.parametrize("name", ["langfuse", "langsmith", "inspect", "vcr"])
def test_the_tools_and_the_model_are_kept_and_saved(name, tmp_path):
    load(getattr(tool_logs, name)(2)).save(tmp_path / "run.jsonl")
    run = load(tmp_path / "run.jsonl")
    request = run.request(1)
    assert [(tool.name, tool.description) for tool in request.tools] == [("weather", "By city.")]
    assert (list(request.messages), request.exact) == ([USER], name == "vcr")
    assert set(run.model_calls.model) == {"m"}


def test_a_chat_log_keeps_its_request_and_never_speaks_its_reasoning():
    message = {"role": "assistant", "content": "<think>Hm.</think>\nRain.", "reasoning": "Wet?"}
    request = {"messages": [USER], "tools": [{"function": WEATHER}], "seed": 1, "api_key": "k"}
    response = {"model": "m-1", "choices": [{"message": message, "finish_reason": "length"}]}
    run = load({"request": request, "response": response})
    assert said(run) == [("user", QUESTION), ("agent", "Rain.")]
    row = run.model_calls.iloc[0]
    assert (row.model, row.finish_reason, row.reasoning) == ("m-1", "length", "Wet?\n\nHm.")
    assert (run.request(1).settings, run.request(1).tools[0].description) == (
        {"seed": 1},
        "By city.",
    )


@pytest.mark.parametrize(
    "block",
    [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "Hm.", "thought": True},
        {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
    ],
)
def test_reasoning_in_any_spelling(block):
    run = load([USER, {"role": "assistant", "content": [block, {"type": "text", "text": ANSWER}]}])
    assert (run.events[1].text, run.events[1].reasoning) == (ANSWER, "Hm.")


@pytest.mark.parametrize(
    "wrapped",
    [
        {"type": "tool", "content": "No city", "tool_call_id": "c0", "status": "error"},
        {"type": "tool", "data": {"content": "No city", "status": "error"}},
        {
            "output": {
                "lc": 1,
                "type": "constructor",
                "id": ["ToolMessage"],
                "kwargs": {"content": "Error: no"},
            }
        },
        {"id": "c0", "name": "weather", "response": {"error": "No city"}},
    ],
)
def test_an_error_inside_a_frameworks_wrapper(wrapped):
    attributes = {"gen_ai.tool.name": "weather", "output.value": json.dumps(wrapped)}
    (output,) = outputs(load([{"span_id": "1", "attributes": attributes}]))
    assert output.is_error
    assert output.output in ("No city", "Error: no", {"error": "No city"})


def test_langfuse_gives_a_run_for_each_trace_of_a_listing():
    one = tool_logs.langfuse(1)["observations"]
    runs = load_all({"data": one + [item | {"traceId": "u"} for item in one], "meta": {}})
    assert [(run.metadata["trace_id"], len(calls(run))) for run in runs] == [("t", 1), ("u", 1)]
    assert list(runs[0].model_calls.input_tokens) == [7, 7]


def test_langsmith_merges_what_was_posted_and_then_patched():
    runs = [run | {"trace_id": "t"} for run in tool_logs.langsmith(3)["child_runs"]]
    posts = [run | {"outputs": None, "error": None} for run in runs]
    patches = [{key: run[key] for key in ("id", "outputs", "error")} for run in runs]
    assert load(posts + patches).events == load(tool_logs.langsmith(3)).events


def test_an_inspect_archive_is_its_log():
    log, zstd = tool_logs.inspect(3), decoding.zipfile
    running = archive(log, header="_journal/start.json")
    for content in archive(log), archive(log, zstd, zstd.ZIP_ZSTANDARD), running:
        assert load(content).events == load(log).events
        assert (load(content).metadata["reward"], load(content).metadata["task_id"]) == (1, 1)


def test_an_archive_past_the_limit_is_refused_unopened(monkeypatch):
    content = archive(tool_logs.inspect(300))
    monkeypatch.setattr(decoding, "MAX_BYTES", 2 * len(content))
    with pytest.raises(FormatError, match="more than the limit"):
        load(content)


@pytest.mark.parametrize("member", ["header.json", "samples/1_epoch_1.json"])
def test_an_archives_member_with_a_broken_last_line_is_refused(member):
    whole, damaged = zipfile.ZipFile(io.BytesIO(archive(tool_logs.inspect(1)))), io.BytesIO()
    with whole, zipfile.ZipFile(damaged, "w") as packed:
        for name in whole.namelist():
            packed.writestr(name, whole.read(name) + b'\n{"id": 2, "epo' * (name == member))
    with pytest.raises(FormatError, match=f"{member}, line 2: not valid JSON"):
        load(damaged.getvalue())


def test_other_archives_are_named():
    with pytest.raises(FormatError, match="is a zip archive: unpack it first"):
        load(archive({"samples": []}, header="notes.json"))
    with pytest.raises(FormatError, match="an Inspect log with no samples"):
        load(archive(tool_logs.inspect(1) | {"samples": []}))


def test_inspects_sub_agents_are_inside_their_call_and_its_scorers_are_left_out():
    log = tool_logs.inspect(1)
    events = log["samples"][0]["events"]
    inner = inspect_model(
        {"role": "assistant", "content": "Mild."},
        "a",
        input=[
            USER | {"id": "i"},
            {"role": "tool", "tool_call_id": "c0", "content": "Handed over."},
        ],
    )
    events[3:3] = [
        {"event": "span_begin", "id": "a", "parent_id": "c0", "type": "agent", "name": "aide"},
        inner,
    ]
    events += [{"event": "span_begin", "id": "s", "type": "scorer"}, inner | {"span_id": "s"}]
    run = load(log)
    assert [(e.agent, e.depth) for e in run.events[2:5]] == [("user", 1), ("aide", 1), ("agent", 0)]
    assert (said(run)[-1], run.metadata["skipped"]) == (("agent", ANSWER), {"calls of scorers": 1})
    checks.assert_replays(run)


def test_what_codex_tells_the_model_starts_no_turn():
    context = {"role": "user", "content": "<environment_context>…"}
    records = tool_logs.codex(1)
    records.insert(2, {"type": "response_item", "payload": context})
    run = load(records)
    assert [agent for agent, _ in said(run)] == ["system", "user", "agent"]
    assert list(run.model_calls.reasoning.dropna()) == ["Look."]


def test_gemini_cli_rewinds_and_has_sub_agents_in_files(tmp_path):
    records = tool_logs.gemini_cli(2)
    records[3]["toolCalls"][0]["agentId"] = "aide"
    records.insert(-2, {"$rewindTo": "c1"})
    (tmp_path / "s").mkdir()
    (tmp_path / "s/aide.jsonl").write_text(as_lines(tool_logs.gemini_cli(1)), "utf-8")
    (tmp_path / "session.jsonl").write_text(as_lines(records), "utf-8")
    run = load(tmp_path)
    assert [call.depth for call in calls(run)] == [0, 1]
    assert run.metadata["skipped"] == {"messages that were rewound": 1}


@pytest.mark.parametrize(
    "command",
    [
        "```bash\nls\n```",
        "```mswea_bash_command\nls\n```",
        "<mswea_bash_command>ls</mswea_bash_command>",
    ],
)
def test_mini_swe_agents_commands(command):
    turns = [(command * 2, "Give one action."), (command, "<returncode>2</returncode>")]
    messages = [USER]
    for reply, answer in turns:
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": answer}]
    run = load(messages)
    assert checks.exchanges(run) == [("bash", {"command": "ls"}, turns[1][1], True)]
    assert run.events[-1].turn == 1


@pytest.mark.parametrize(
    ("write", "name"),
    [(tool_logs.openhands, "{}.json"), (tool_logs.openhands_sdk, "event-{:05}-abcdef01.json")],
)
def test_a_folder_of_openhands_events_is_one_run(write, name, tmp_path):
    for number, event in enumerate(write(6)):
        (tmp_path / name.format(number)).write_text(json.dumps(event))
    assert load(tmp_path).events == load(write(6)).events
    with pytest.warns(TranscriptWarning, match="this is a single event"):
        load(write(1)[0])


def test_the_results_of_boto3_and_of_the_vercel_sdk():
    use = {"toolUse": {"toolUseId": "a", "name": "weather", "input": {}}}
    converse = {
        "output": {"message": {"role": "assistant", "content": [use]}},
        "stopReason": "tool_use",
    }
    assert [(e.tool, e.finish_reason) for e in load(converse).events] == [("weather", "tool_use")]
    about = {"toolCallId": "a", "toolName": "weather"}
    messages = [
        {"role": "assistant", "content": [{"type": "tool-call", "input": {}, **about}]},
        {"role": "tool", "content": [{"type": "tool-result", "output": 3, **about}]},
    ]
    for result in {"response": {"messages": messages}}, messages:
        assert checks.exchanges(load(result)) == [("weather", {}, 3, False)]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        ([{"object": "trace.span", "span_data": {"input": [USER]}}], "the OpenAI Agents SDK"),
        ([{"op_name": "chat", "trace_id": "t", "inputs": {"messages": [USER]}}], "Weave"),
        ([{"id": "a"}, {"id": "b", "parent_id": "a", "data": [USER]}], "a tracing tool's export"),
        ({"asked": [USER], "answered": [asks("a", {})]}, "one conversation in pieces"),
        ([{"data": [USER]}, {"data": [asks("a", {})]}], "one conversation in pieces"),
    ],
)
def test_what_could_be_read_only_in_pieces_is_refused_by_name(data, name):
    with pytest.raises(FormatError, match=f"seems to .*{name}"):
        load_all(data)


@pytest.mark.parametrize(
    ("data", "lost"),
    [
        (
            {"output": [USER], "steps": [{"tool": "weather", "tool_input": {}}]},
            r"steps\[0\]: a call of weather",
        ),
        ({"data": [USER], "more": samples.chat("Another?")}, r"more\[0\]: the text `Another"),
        (
            [USER, {"role": "assistant", "content": "", "used": [chat_call("a", {})]}],
            r"used\[0\].function: a call of weather",
        ),
    ],
)
def test_messages_and_calls_that_are_left_out_are_refused(data, lost):
    with pytest.raises(FormatError, match=lost):
        load(data)


def test_a_copy_of_the_transcript_beside_it_is_no_loss():
    run = load({"inputs": {"messages": [USER]}, "outputs": {"messages": samples.openai_chat(1)}})
    assert len(calls(run)) == 1


@pytest.mark.parametrize(
    ("code", "failed"), [(2, True), (2.0, True), ("2", True), ("0", False), (-1.0, False)]
)
def test_an_exit_code_however_it_is_written(code, failed):
    events = tool_logs.openhands_sdk(1)
    events[2]["observation"]["exit_code"] = code
    assert outputs(load(events))[0].is_error is failed


def test_phoenixs_spans_are_read_whole_or_refused_by_name():
    asked = [{"tool_call": {"id": "a", "function": {"name": "weather", "arguments": "{}"}}}]
    llm = {
        "input_messages": [{"message": USER}],
        "output_messages": [{"message": {"role": "assistant", "tool_calls": asked}}],
    }
    spans = [
        {"context": {"span_id": "1"}, "span_kind": "LLM", "attributes": {"llm": llm}},
        {
            "context": {"span_id": "2"},
            "span_kind": "TOOL",
            "name": "weather",
            "attributes": {"output": {"value": "Rain"}},
        },
    ]
    run = load(spans)
    assert (said(run), checks.exchanges(run)) == (
        [("user", QUESTION)],
        [("weather", {}, "Rain", False)],
    )
    with pytest.raises(FormatError, match="a table of Phoenix's spans"):
        load([{"context.span_id": "1", "attributes.llm.input_messages": [USER]}])
