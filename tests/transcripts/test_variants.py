"""The other shapes that each format takes."""

import json

import pytest

from agentsim import FormatError, TranscriptWarning, load, load_all
from tests.transcripts import samples, variants
from tests.transcripts.checks import calls, exchanges, outputs, said
from tests.transcripts.variants import VARIANTS, says

pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_tells_the_same_story(name):
    format_name, write = VARIANTS[name]
    run = load(json.dumps(write()).encode())
    assert run.metadata["format"] == format_name
    assert exchanges(run) == variants.EXCHANGES
    spoken = [pair for pair in said(run) if not pair[1].startswith("Action:")]
    assert spoken == [("user", "hi"), ("agent", "bye")]


def test_fields_beside_a_wrapped_transcript_are_counted():
    run = load(variants.under_a_field_of_its_own())
    assert run.metadata["skipped"] == {"fields beside the transcript": 1}
    by_name = {"first": samples.openai_chat(1), "second": samples.openai_chat(2)}
    assert [len(calls(run)) for run in load_all(by_name)] == [1, 2]


def test_a_list_of_saved_states_is_no_stream_of_updates():
    states = [{"values": {"messages": samples.langchain(n)}} for n in (1, 2)]
    assert [len(calls(run)) for run in load_all(states)] == [1, 2]


def test_a_system_field_does_not_hide_a_call_of_the_first_chat_api():
    asking = says("assistant", None, function_call={"name": "f", "arguments": "{}"})
    assert exchanges(load({"system": "Be brief.", "messages": [asking]})) == [("f", {})]


def test_a_second_output_is_named_as_such():
    messages = samples.chat(("f", {}, "started"))
    with pytest.warns(TranscriptWarning, match="further outputs of a call: 1"):
        assert exchanges(load([*messages, messages[-1]])) == [("f", {}, "started", False)]


def test_a_program_in_responses_is_a_call():
    items = [
        {"type": "current_time_reminder", "current_time": "noon"},
        {"type": "program", "id": "1", "call_id": "p", "code": "go()", "fingerprint": "x"},
        {"type": "program_output", "id": "2", "call_id": "p", "result": "went"},
        {"type": "reasoning"},
    ]
    assert exchanges(load(items)) == [("program", {"code": "go()"}, "went", False)]


def test_what_adk_writes_as_an_eval_set():
    schema = pytest.importorskip("google.adk.evaluation.eval_set")
    data = variants.eval_set()
    turn = data["evalCases"][0]["conversation"][0]
    turn["intermediateData"]["intermediateResponses"] = [["helper", [{"text": "Looking."}]]]
    for answer in turn["intermediateData"]["toolResponses"]:
        answer["response"] = {"result": answer["response"]}
    eval_set = schema.EvalSet(eval_set_id="s", eval_cases=data["evalCases"] * 2)
    for source in eval_set, eval_set.model_dump_json(by_alias=True).encode():
        _, run = load_all(source)
        assert [exchange[3] for exchange in exchanges(run)] == [False, True]
        assert said(run) == [("user", "hi"), ("helper", "Looking."), ("agent", "bye")]


def test_an_eval_result_is_read_from_its_session():
    case = {"eval_metric_result_per_invocation": [], "session_details": samples.adk_session(2)}
    run = load({"eval_case_results": [{**case, "final_eval_status": 2}]})
    assert run.events == load(samples.adk_session(2)).events
    assert run.metadata["final_eval_status"] == 2


def test_voices_that_overlap_stay_whole():
    def tick(agent, user, utterance="1"):
        usage = {"prompt_tokens": 2, "completion_tokens": 1}
        chunk = {"content": agent, "utterance_ids": [utterance], "usage": usage if agent else None}
        return {"agent_chunk": chunk, "user_chunk": {"content": user}}

    ticks = [tick("Ple", ""), tick("ase.", "No"), tick("Wait.", " wa", "2"), tick("", "y")]
    ticks += [tick("Oh.", "", "3"), {"user_tool_calls": [{"id": "u", "name": "reboot"}]}]
    run = load({**variants.voice(), "ticks": ticks})
    assert said(run) == [("agent", "Please. Wait."), ("user", "No way"), ("agent", "Oh.")]
    assert [event.input_tokens for event in run.events] == [6, None, 2, None]
    assert (exchanges(run), calls(run)[0].agent) == ([("reboot", {})], "user")


def test_tau2_results_that_keep_each_simulation_in_a_file(tmp_path):
    index = [{"id": key, "task_id": 1, "termination_reason": "x", "reward": 1} for key in "st"]
    results = {"info": {"agent_info": {"llm": "m"}}, "simulation_index": index}
    (tmp_path / "results.json").write_text(json.dumps(results))
    with pytest.raises(FormatError, match="only lists its simulations"):
        load_all(tmp_path / "results.json")
    (tmp_path / "simulations").mkdir()
    (tmp_path / "simulations/s.json").write_text(json.dumps(variants.voice()))
    for source in tmp_path, tmp_path / "results.json":
        with pytest.warns(TranscriptWarning, match="simulations whose file is missing: 1"):
            runs = load_all(source)
        assert [(len(calls(run)), run.metadata["model"]) for run in runs] == [(2, "m"), (0, "m")]


def test_a_swe_agent_history_alone():
    acting = says("assistant", "Look.", agent="main", thought="Look.", action="ls -a")
    history = [says("user", "Fix it"), acting, says("user", "a.py")]
    for source in history, {"messages": json.dumps(history)}:
        assert exchanges(load(source)) == [("ls", {"command": "ls -a"}, "a.py", False)]


def test_several_atif_results_for_one_call_are_its_output():
    trajectory = samples.atif(1)
    trajectory["steps"][1]["observation"]["results"] = [
        {"source_call_id": "c0", "content": "out"},
        {"source_call_id": "c0", "content": "err", "extra": {"is_error": True}},
    ]
    assert exchanges(load(trajectory)) == [("weather", {"city": "city 0"}, "out\nerr", True)]


def test_spans_of_the_javascript_sdk_keep_their_parents_and_times():
    def span(key, parent, start, end):
        return {
            "_spanContext": {"traceId": "t", "spanId": key},
            "parentSpanContext": parent and {"spanId": parent},
            "startTime": [samples.START, start * 10**8],
            "endTime": [samples.START, end * 10**8],
            "attributes": json.dumps({"gen_ai.tool.name": key}),
        }

    run = load([span("inner", "outer", 1, 2), span("outer", None, 0, 5), {"note": "no span"}])
    assert [(o.tool, o.depth, o.duration) for o in outputs(run)] == [
        ("inner", 1, pytest.approx(0.1, abs=1e-5)),
        ("outer", 0, pytest.approx(0.5, abs=1e-5)),
    ]
    assert run.metadata["skipped"]["records with no span"] == 1


def test_each_chain_of_responses_is_a_run_with_its_instructions_once():
    first, second = variants.chained_responses()
    first["request"]["instructions"] = second["request"]["instructions"] = "Be brief."
    other = {"object": "response", "id": "3", "output": []}
    chained, alone = load_all([first, other, second])
    assert said(chained) == [("system", "Be brief."), ("user", "hi"), ("agent", "bye")]
    assert alone.metadata["id"] == "3"


def test_an_adk_session_with_no_events_yet():
    run = load({"id": "s", "app_name": "app", "state": {"a": 1}, "events": []})
    assert (run.events, run.metadata["state"]) == ((), {"a": 1})
