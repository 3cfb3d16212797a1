"""Summaries of one run or many, and the picture."""

import io
import json
import re

import pytest

from agentsim import (
    Agent,
    Recording,
    Recordings,
    ScriptedModel,
    Simulator,
    UsageError,
    call,
    load,
    load_all,
)
from agentsim.cli import main
from agentsim.views import progress
from agentsim.views.lanes import MOST_LANES, lay_out
from agentsim.views.overview import worst_first
from tests.transcripts import samples
from tests.transcripts.samples import chat

POLL = ("poll", {}, "Error: busy")


def with_tokens(messages):
    usage = {"prompt_tokens": 90, "completion_tokens": 10}
    return [{**message, "usage": usage} for message in messages]


@pytest.fixture
def runs():
    polling = with_tokens(chat("go", ("find", {}, 1), POLL, [POLL, POLL], POLL))
    cycling = chat("go", *[("find", {}, 1), ("think", {}, "")] * 3)[:-1]
    return load_all([{"messages": polling, "reward": 0}, {"messages": cycling}])


def rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def test_one_timeline_for_many_runs(runs):
    timeline = runs.timeline
    second = timeline[timeline.run == 1].drop(columns="run").reset_index(drop=True)
    assert timeline.columns[0] == "run"
    assert second.equals(runs[1].timeline)
    assert Recordings().timeline.dtypes.equals(timeline.dtypes)
    assert list(runs[1:].timeline.run.unique()) == [0]


def test_the_summary_by_run(runs):
    assert rows(runs.summary()) == [
        [0, "<list>[0]", 0, 1, "warn", 5, 4, 0, 2, 3, 200, 360, 40],
        [1, "<list>[1]", None, 1, "notice", 6, 0, 1, 1, 4, None, None, None],
    ]
    assert Recordings().summary().dtypes.equals(runs.summary().dtypes)


def test_the_summary_by_tool(runs):
    assert rows(runs.summary("tool")) == [
        ["poll", 1, 4, 4, 0, 2, 3, 200],
        ["find", 2, 4, 0, 0, 0, 2, None],
        ["think", 1, 3, 0, 1, 1, 2, None],
    ]
    assert rows(runs[0].summary())[1] == ["find", 1, 1, 0, 0, 0, 0, 0]


def test_bad_arguments(runs):
    for attempt in (
        lambda: runs.summary("agent"),
        lambda: Recordings(["run.json"]),
        lambda: Recordings(runs[0]),
        lambda: runs[0].plot("size"),
        lambda: runs[0].plot("time"),
    ):
        with pytest.raises(UsageError):
            attempt()


def test_slow_work_shows_a_bar_unless_told_not_to(runs, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    quiet = runs.summary(progress=False)
    assert capsys.readouterr().err == ""
    assert runs.summary().equals(quiet)
    assert "0/2" in capsys.readouterr().err


def test_names_stay_text_in_a_notebook():
    upload = io.StringIO('[{"role": "user", "content": [{"type": "<b>"}]}]')
    upload.name = "<b>.json"
    with pytest.warns(UserWarning, match="Left out"):
        runs = load_all(upload)
    for shown in runs._repr_html_(), runs[0]._repr_html_():
        assert "&lt;b&gt;" in shown
        assert "<b>" not in shown


def test_lanes_stack_overlapping_calls():
    run = load(chat("go", [("get", {"n": n}, n) for n in range(3)], ("get", {}, 0), POLL))
    assert [
        (lane.agent, lane.tool, [bar.row for bar in lane.bars])
        for lane in lay_out(run.events, "order")
    ] == [
        ("user", None, [0]),
        ("agent", None, [0, 0, 0]),
        ("agent", "get", [0, 1, 2, 0]),
        ("agent", "poll", [0]),
    ]


def test_bars_by_time_are_as_long_as_their_calls():
    *_, replies, tool = lay_out(load(samples.otel_genai(2)).events, "time")
    assert [(bar.start, bar.end) for bar in tool.bars] == [(1, 3), (5, 7)]
    assert [(bar.start, bar.end) for bar in replies.bars] == [(0, 1), (4, 5), (8, 9)]


def test_rare_tools_share_a_lane_when_there_are_too_many():
    lanes = lay_out(load(chat("go", *[(f"t{n}", {}, n) for n in range(100)])).events, "order")
    assert len(lanes) == MOST_LANES
    assert sum(len(lane.bars) for lane in lanes) == 201


def test_a_simulators_picture_marks_mocks_errors_and_loops():
    def pay() -> str:
        return "paid"

    with Simulator(Agent(ScriptedModel([call("pay")] * 7), tools=[pay])) as sim:
        sim.mocks["pay"] = TimeoutError()
        sim.run("go")
    figure = sim.plot()
    marks = {text.get_text() for text in figure.legends[0].get_texts()}
    assert marks == {"message", "reply", "error", "blocked", "mocked", "in a loop"}
    assert rows(Recordings([sim]).summary()[["calls", "errors", "repeats"]]) == [[7, 2, 5]]


@pytest.mark.filterwarnings("error")
def test_any_name_can_be_drawn_and_a_notebook_gets_an_image():
    from IPython.core.formatters import DisplayFormatter

    run = load(chat("go", (r"$\nosuch{$", {}, 1), ("天気\n\ud800", {}, 1)))
    for figure in run.plot(), Recording([]).plot():
        assert DisplayFormatter().format(figure)[0]["image/png"]
    assert run.plot().axes[0].get_yticklabels()[2].get_text() == r"$\nosuch{$"


def test_many_runs_display_with_their_loops_first_and_no_nan():
    answer = "A long answer. " * 10 + "The end."
    calm = [*chat("hi"), {"role": "assistant", "content": answer}]
    page = load_all([calm, chat("go", *[("poll", {}, "no")] * 4)])._repr_html_()
    assert page.index("poll was called 4 times") < page.index("The end.")
    assert not {"nan", "na", "none"} & set(
        re.findall(r"[a-z]+", re.sub("<style.*</style>|<[^>]*>", " ", page, flags=re.S).lower())
    )


def test_the_worst_runs_come_first_however_late_they_stand(tmp_path, capsys):
    def polls(times):
        return {"messages": chat("go", *[("poll", {}, "no")] * times)}

    erring = {"messages": chat("go", ("get", {}, "Error: no"))}
    last = [polls(1), erring, polls(1) | {"reward": 0}, polls(5), polls(8)]
    page = load_all([*[polls(3)] * 30, *last])._repr_html_()
    assert re.findall(r"poll was called (\d+)", page)[:3] == ["8", "5", "3"]
    runs = load_all(last)
    assert worst_first([r.events for r in runs], [r.metadata for r in runs]) == [4, 3, 2, 1, 0]
    (tmp_path / "runs.json").write_text(json.dumps(last[-2:]))
    main(["loops", str(tmp_path)])
    assert re.findall(r"poll was called (\d+)", capsys.readouterr().out) == ["8", "5"]
    main(["show", str(tmp_path), "--format", "html"])
    assert re.findall(r'href="#run-(\d)"', capsys.readouterr().out) == ["1", "0"]
