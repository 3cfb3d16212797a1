"""Other people's transcripts, read in place."""

import json

import pytest

from agentsim import FormatError, RepeatPolicy, TranscriptWarning, load, load_all
from tests.transcripts import checks

FOLDERS = [
    *("adk_session", "anthropic_messages", "atif", "claude_code", "langchain", "livekit"),
    *("openai_chat", "openai_responses", "otel_genai", "swe_agent", "tau2"),
]
pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")


@pytest.fixture(scope="module")
def traces(shared):
    expected = json.loads((shared / "traces/expected.json").read_text())
    assert {name.split("/")[0] for name in expected} == set(FOLDERS)
    return {name: (load(shared / "traces" / name), facts) for name, facts in expected.items()}


@pytest.fixture(scope="module")
def corpus(shared):
    expected = json.loads((shared / "corpus/expected.json").read_text())
    return [(load_all(shared / "corpus" / name), facts) for name, facts in expected.items()]


def in_folder(traces, folder):
    return [pair for name, pair in traces.items() if name.startswith(f"{folder}/")]


@pytest.mark.parametrize("folder", FOLDERS)
def test_calls_and_outputs_are_as_expected(traces, folder):
    for run, facts in in_folder(traces, folder):
        calls = [call for call in checks.calls(run) if call.agent != "user"]
        outputs = [output for output in checks.outputs(run) if output.agent != "user"]
        assert run.metadata["format"].startswith(folder)
        assert [call.tool for call in calls] == facts["names"], run.name
        assert (len(calls), len(outputs)) == (facts["calls"], facts["outputs"]), run.name
        assert sum(call.depth > 0 for call in calls) == facts.get("sidechain_calls", 0)
        assert len(checks.calls(run)) - len(calls) == facts.get("user_calls", 0)
        assert len(checks.outputs(run)) - len(outputs) == facts.get("user_outputs", 0)
        checks.assert_keeps_the_rules(run)


@pytest.mark.parametrize("folder", FOLDERS)
def test_saving_keeps_the_timeline(traces, folder, tmp_path):
    for run, _ in in_folder(traces, folder):
        run.save(tmp_path / "run.jsonl")
        assert load(tmp_path / "run.jsonl").timeline.equals(run.timeline), run.name


@pytest.mark.parametrize("folder", FOLDERS)
def test_each_trace_replays_to_its_end(traces, folder):
    for run, _ in in_folder(traces, folder):
        checks.assert_replays(run)


def test_a_folder_gives_every_trace(shared, traces):
    with pytest.warns(TranscriptWarning, match=r"no transcript: 1 \(expected.json\)"):
        assert len(load_all(shared / "traces")) == len(traces)


def test_the_guard_reaches_the_expected_levels(corpus):
    for runs, facts in corpus:
        timeline, summary = runs.timeline, runs.summary()
        assert (len(runs), summary.calls.sum()) == (facts["runs"], facts["calls"])
        assert list(summary.run[summary.reward == 1]) == facts["solved"]
        for level in ("warn", "abort"):
            assert list(timeline.run[timeline.repeat_level == level].unique()) == facts[level]


def flagged(corpus):
    """How many failed runs have a finding, and how many solved ones."""
    solved = [
        i in facts["solved"] for runs, facts in corpus for i, r in enumerate(runs) if r.findings
    ]
    return solved.count(False), solved.count(True)


def test_the_rules_flag_more_failed_runs_than_the_guard(shared, corpus):
    expected = json.loads((shared / "corpus/expected.json").read_text())
    guard_only = [
        (load_all(shared / "corpus" / name, repeats=RepeatPolicy(rules=())), facts)
        for name, facts in expected.items()
    ]
    assert flagged(guard_only) == (18, 5)
    failed, solved = flagged(corpus)
    assert failed >= 26
    assert solved <= 6


LOGS = [
    *("bedrock", "codex", "gemini_cli", "inspect", "langfuse", "langsmith", "mini_swe_agent"),
    *("openhands", "openinference", "pydantic_ai", "vcr"),
]


@pytest.mark.parametrize("folder", LOGS)
def test_the_logs_of_other_tools(shared, folder, tmp_path, recwarn):
    expected = json.loads((shared / "logs/expected.json").read_text())
    assert {name.split("/")[0] for name in expected} == set(LOGS)
    for name in (name for name in expected if name.startswith(f"{folder}/")):
        runs, facts = load_all(shared / "logs" / name), expected[name]
        summary, run = runs.summary(), runs[0]
        counts = {"runs": len(runs), "calls": summary.calls.sum(), "errors": summary.errors.sum()}
        assert counts == {key: facts[key] for key in counts}, name
        assert sorted({call[0] for call in checks.exchanges(run)}) == facts["tools"], name
        assert not any("<think" in text for agent, text in checks.said(run) if agent != "system")
        run.save(tmp_path / "run.jsonl")
        again = load(tmp_path / "run.jsonl")
        assert again.model_calls.equals(run.model_calls), name
        assert all(again.request(n) == run.request(n) for n in run.model_calls.step), name
    # One file is an excerpt, with a result whose call was cut.
    assert len(recwarn.list) == (folder == "openhands"), [str(w.message) for w in recwarn]


@pytest.mark.parametrize("folder", ["amp", "opencode"])
def test_a_format_that_only_looks_known_is_refused_by_name(shared, folder):
    with pytest.raises(FormatError, match=f"(?i)seems to be a \\w+ of {folder}"):
        load(*(shared / "more_logs" / folder).iterdir())


def test_the_logs_that_are_easily_misread(shared):
    expected = json.loads((shared / "more_logs/expected.json").read_text())
    readable = {name: facts for name, facts in expected.items() if not facts.get("or_refused")}
    assert {name.split("/")[0] for name in readable} == {"codex", "har", "langfuse", "vcr"}
    for name, facts in readable.items():
        run = load(shared / "more_logs" / name)
        found = {
            "runs": 1,
            "calls": len(checks.calls(run)),
            "tools": sorted({call[0] for call in checks.exchanges(run)}),
            "errors": run.summary().errors.sum(),
            "outputs": sum(bool(output.output) for output in checks.outputs(run)),
            "replies": sum(agent == "agent" for agent, _ in checks.said(run)),
        }
        assert {key: found[key] for key in facts} == facts, name
