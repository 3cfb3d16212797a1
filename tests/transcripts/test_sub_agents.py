"""Sub-agents: Claude Code's side chains, ATIF's references, and spans inside a tool's span."""

import json

import pytest

from agentsim import FormatError, TranscriptWarning, load, load_all
from tests.transcripts import checks, samples
from tests.transcripts.checks import calls, outputs, said
from tests.transcripts.samples import as_lines, span

pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")


def record(role, block, message_id=None, **fields):
    return {"type": role, "message": {"role": role, "id": message_id, "content": [block]}, **fields}


def task(name):
    asked = {"prompt": f"job of {name}", "subagent_type": name}
    return record(
        "assistant", {"type": "tool_use", "id": name, "name": "Task", "input": asked}, "m"
    )


def task_result(name, **fields):
    return record("user", {"type": "tool_result", "tool_use_id": name, "content": "ok"}, **fields)


def chain(name):
    text = as_lines(samples.claude_code(1, name, isSidechain=True)).replace('"c0"', f'"{name}-c"')
    records = [json.loads(line) for line in text.splitlines()]
    records[0]["message"]["content"] = f"job of {name}"
    return records


def nesting(run):
    return [(call.agent, call.tool, call.parent) for call in calls(run)]


def test_interleaved_side_chains_go_under_the_calls_that_started_them():
    mixed = [each for pair in zip(chain("b"), chain("a"), strict=True) for each in pair]
    run = load([task("a"), task("b"), *mixed, task_result("a"), task_result("b")])
    assert nesting(run)[2:] == [("b", "weather", 3), ("a", "weather", 2)]
    assert [call.model_step for call in calls(run)[:2]] == [1, 1]
    checks.assert_keeps_the_rules(run)
    checks.assert_replays(run)


def test_stream_json_names_the_parent_call():
    inside = [{**each, "isSidechain": None, "parent_tool_use_id": "a"} for each in chain("a")]
    run = load([task("a"), *inside, task_result("a"), {"type": "result", "total_cost_usd": 0.5}])
    assert nesting(run) == [("agent", "Task", None), ("a", "weather", 2)]
    assert run.metadata["total_cost_usd"] == 0.5


def test_a_reply_in_several_records_counts_its_tokens_once():
    records = [record("assistant", {"type": "text", "text": "So."}, "m"), task("a")]
    for each, tokens in zip(records, (1, 30), strict=True):
        each["message"]["usage"] = {"input_tokens": 100, "output_tokens": tokens}
    timeline = load(records).timeline
    assert (timeline.input_tokens.sum(), timeline.output_tokens.sum()) == (100, 30)


@pytest.mark.parametrize("place", ["agent-x1.jsonl", "session/subagents/agent-x1.jsonl"])
def test_a_sub_agent_in_its_own_file(tmp_path, place):
    main = tmp_path / "session.jsonl"
    main.write_text(as_lines([task("a"), task_result("a", toolUseResult={"agentId": "x1"})]))
    (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / place).write_text(as_lines(chain("a")), encoding="utf-8")
    assert nesting(load(main)) == [("agent", "Task", None), ("a", "weather", 2)]
    assert len(load_all(tmp_path)) == 1
    assert nesting(load(tmp_path / place)) == [("agent", "weather", None)]
    # An upload names a file on someone else's machine.
    with main.open("rb") as file, pytest.warns(TranscriptWarning, match="whose file is missing"):
        assert len(calls(load(file))) == 1


def delegating(**reference):
    trajectory = samples.atif(1)
    trajectory["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [reference]
    return trajectory


def test_atif_sub_agents_embedded_or_beside(tmp_path):
    helper = {**samples.atif(1, "helper"), "trajectory_id": "h"}
    embedded = load({**delegating(trajectory_id="h"), "subagent_trajectories": [helper]})
    assert nesting(embedded) == [("agent", "weather", None), ("helper", "weather", 2)]
    checks.assert_replays(embedded)
    (tmp_path / "helper.json").write_text(json.dumps(helper))
    (tmp_path / "main.json").write_text(json.dumps(delegating(trajectory_path="helper.json")))
    assert load(tmp_path / "main.json").events == embedded.events


@pytest.mark.parametrize("target", ["../outside.json", "main.json", "absent.json"])
def test_a_reference_stays_in_its_folder_and_cannot_loop(tmp_path, target):
    (tmp_path / "outside.json").write_text(json.dumps(samples.atif(1)))
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/main.json").write_text(json.dumps(delegating(trajectory_path=target)))
    with pytest.warns(TranscriptWarning, match="whose file is missing"):
        assert len(calls(load(tmp_path / "runs/main.json"))) == 1


def test_spans_inside_a_tool_are_a_sub_agent():
    run = load(
        [
            span("m", None, 0, 1, {"operation.name": "chat"}),
            span("ask", None, 1, 9, {"tool.name": "ask"}),
            span("other", None, 2, 3, {"tool.name": "other"}),
            span("sub", "ask", 2, 8, {"operation.name": "invoke_agent", "agent.name": "helper"}),
            span("find", "sub", 4, 5, {"tool.name": "find"}),
            span("find on the server", "find", 4, 5, {"tool.name": "find"}),
        ]
    )
    assert nesting(run) == [("agent", "ask", None), ("agent", "other", None), ("helper", "find", 2)]
    assert [(o.tool, o.duration) for o in outputs(run)] == [("other", 1), ("find", 1), ("ask", 8)]
    checks.assert_keeps_the_rules(run)
    checks.assert_replays(run)


def test_with_no_tool_spans_outputs_come_from_the_next_prompt():
    asked = {"operation.name": "chat", "prompt.0.role": "user", "prompt.0.content": "hi"}
    request = {"tool_calls.0.id": "x", "tool_calls.0.name": "f", "tool_calls.0.arguments": "{}"}
    first = asked | {f"completion.0.{key}": value for key, value in request.items()}
    second = asked | {f"prompt.1.{key}": value for key, value in request.items()}
    second |= {"prompt.1.role": "assistant", "completion.0.content": "bye"}
    second |= {"prompt.2.role": "tool", "prompt.2.tool_call_id": "x", "prompt.2.content": "ok"}
    spans = [span("1", None, 0, 1, first), span("2", None, 2, 3, second)]
    for run in load(spans), load(spans[1:]):
        assert said(run) == [("user", "hi"), ("agent", "bye")]
        assert [(output.tool, output.output) for output in outputs(run)] == [("f", "ok")]


def test_spans_with_no_content_are_not_taken_for_repeats():
    def run(**content):
        return load([span(f"s{n}", None, n, n, {"tool.name": "get", **content}) for n in range(5)])

    assert run().findings == []
    assert run().metadata["skipped"] == {"arguments that were not recorded": 5}
    recorded = run(**{"tool.call.arguments": "{}", "tool.call.result": '"text"'})
    assert (recorded.findings[0].count, outputs(recorded)[0].output) == (5, "text")


def test_messages_as_span_events():
    model = span("m", None, 0, 1, {"operation.name": "chat"})
    model["events"] = [
        {"name": "gen_ai.user.message", "attributes": {"content": "hi"}},
        {"name": "gen_ai.choice", "attributes": {"message": '{"content": "bye"}'}},
    ]
    assert said(load([model])) == [("user", "hi"), ("agent", "bye")]


def test_each_trace_is_a_run_and_a_failed_model_call_is_an_error():
    chat = {"operation.name": "chat"}
    spans = [span("m", None, 0, 1, chat, trace="a", failed=True), span("m", None, 0, 1, chat)]
    assert [run.events[0].kind for run in load_all(spans)] == ["error", "message"]
    with pytest.raises(FormatError, match="none is a model call or a tool call"):
        load([span("GET", None, 0, 1, {})])


def test_sub_agents_have_a_limit_on_depth():
    spans = [span(f"s{n}", f"s{n - 1}", n, 999 - n, {"tool.name": f"t{n}"}) for n in range(150)]
    checks.assert_survives_saving(load(spans[:100]))
    with pytest.raises(FormatError, match="deeper than the limit of 100"):
        load(spans)


def write_session(folder, records, files):
    for name, content in {"session.jsonl": records, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(as_lines(content), encoding="utf-8")
    return folder / "session.jsonl"


DELEGATED = [("agent", "Task", None), ("a", "weather", 2)]


@pytest.mark.parametrize("place", ["agent-x1.jsonl", "session/subagents/agent-x1.jsonl"])
@pytest.mark.parametrize("ending", [[], [task_result("a", toolUseResult="Error: interrupted")]])
def test_a_sub_agent_that_never_finished_is_found_by_its_prompt(tmp_path, place, ending):
    elsewhere = [{**each, "sessionId": "other"} for each in chain("a")[:1]]
    files = {place: chain("a"), "agent-x0.jsonl": elsewhere}
    run = load(write_session(tmp_path, [task("a"), *ending], files))
    assert nesting(run) == DELEGATED
    assert len(checks.exchanges(run)[0]) == 2 + 2 * len(ending)


def test_a_sub_agent_is_found_by_the_note_beside_its_file(tmp_path):
    files = {"x1.jsonl": chain("b"), "x1.meta.json": [{"toolUseId": "a"}], "x2.jsonl": chain("c")}
    files = {f"session/subagents/agent-{name}": content for name, content in files.items()}
    run = load(write_session(tmp_path, [task("a")], files))
    assert nesting(run) == DELEGATED
    assert run.metadata["skipped"] == {"sub-agent files that no call started": 1}
    assert len(load_all(tmp_path)) == 2


def test_the_agents_of_a_workflow(tmp_path):
    records = [task("a"), task_result("a", toolUseResult={"runId": "w"})]
    files = {f"session/subagents/workflows/w/agent-{name}.jsonl": chain(name) for name in "bc"}
    run = load(write_session(tmp_path, records, files))
    assert nesting(run) == [*DELEGATED, DELEGATED[1]]
    checks.assert_replays(run)


@pytest.mark.parametrize("files", [{}, {"session/subagents/agent-x1.jsonl": chain("a")}])
def test_progress_records_stand_in_for_a_file_and_do_not_double_it(tmp_path, files):
    data = {"type": "agent_progress", "agentId": "x1"}
    progress = [
        {"type": "progress", "parentToolUseID": "a", "data": {**data, "message": each}}
        for each in ({**each, "uuid": None} for each in chain("a"))
    ]
    records = [task("a"), *progress, task_result("a", toolUseResult={"agentId": "x1"})]
    run = load(write_session(tmp_path, records, files))
    assert (nesting(run), len(outputs(run))) == (DELEGATED, 2)


def test_a_side_chain_in_the_session_needs_no_file():
    ending = task_result("a", toolUseResult={"agentId": "x1"})
    assert nesting(load([task("a"), *chain("a"), ending])) == DELEGATED


@pytest.mark.parametrize(
    ("text", "problem", "count"),
    [("", "damaged files", 1), (as_lines(chain("a")) + '{"ty', "broken last lines", 2)],
    ids=["empty", "torn"],
)
def test_damage_to_a_sub_agents_file_is_reported(tmp_path, text, problem, count):
    records = [task("a"), task_result("a", toolUseResult={"agentId": "x1"})]
    (tmp_path / "agent-x1.jsonl").write_text(text, encoding="utf-8")
    with pytest.warns(TranscriptWarning, match=f"{problem}: 1 .*agent-x1.jsonl"):
        assert len(calls(load(write_session(tmp_path, records, {})))) == count


def test_queued_prompts_a_call_written_twice_and_a_failed_result():
    def queued(prompt, mode):
        attachment = {"type": "queued_command", "prompt": prompt, "commandMode": mode}
        return {"type": "attachment", "attachment": attachment}

    ending = {"type": "result", "subtype": "error_max_turns"}
    prompts = queued("Stop.", "prompt"), queued("Finished.", "task-notification")
    run = load([task("a"), task("a"), task_result("a"), *prompts, ending])
    assert (len(calls(run)), said(run)) == (1, [("user", "Stop."), ("system", "Finished.")])
    assert (run.events[-1].kind, run.events[-1].text) == ("error", "error_max_turns")


def test_an_atif_sub_agent_by_a_container_path_and_without_its_copied_calls(tmp_path):
    helper = samples.atif(2, "helper")
    helper["steps"][1]["is_copied_context"] = True
    (tmp_path / "helper.json").write_text(json.dumps(helper))
    main = delegating(trajectory_path="/logs/agent/helper.json")
    (tmp_path / "main.json").write_text(json.dumps(main))
    run = load(tmp_path)
    assert [exchange[1]["city"] for exchange in checks.exchanges(run)] == ["city 0", "city 1"]
    assert run.metadata["skipped"] == {"steps copied to a sub-agent": 1}


def test_embedded_atif_sub_agents_by_session_id_or_with_no_reference():
    helpers = [{**samples.atif(1, name), "session_id": name} for name in ("named", "loose")]
    run = load({**delegating(session_id="named"), "subagent_trajectories": helpers})
    assert nesting(run)[1:] == [("named", "weather", 2), ("loose", "weather", None)]
    assert (len(checks.exchanges(run)), run.events[-1].turn) == (3, 1)


def test_a_sub_agents_own_sub_agent_is_read_from_either_file(tmp_path):
    middle = [task("b"), task_result("b", toolUseResult={"agentId": "x2"})]
    files = {"x1": [{**each, "isSidechain": True} for each in middle], "x2": chain("b")}
    files = {f"session/subagents/agent-{name}.jsonl": content for name, content in files.items()}
    records = [task("a"), task_result("a", toolUseResult={"agentId": "x1"})]
    write_session(tmp_path, records, files)
    assert [call.depth for call in calls(load(tmp_path))] == [0, 1, 2]
    assert [call.depth for call in calls(load(tmp_path / next(iter(files))))] == [0, 1]
