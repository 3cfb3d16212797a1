import html.parser

import pandas as pd
import pytest

from agentsim import Agent, Recording, Reply, ToolCall, Usage, call
from agentsim.views.rows import as_lines, rows_of
from tests.kit import counted, scripted

HOSTILE = '<img src=x onerror="alert(1)"></table><script>1</script>\x1b[2J$x$'


@pytest.fixture
def sim(simulate):
    tools = [counted(name, {"list": [1]})[0] for name in ("real", "mocked", "broken")]
    first = Reply("Hm.", [call("real", q=[1]), call("mocked"), call("broken")], Usage(5, 0))
    sim = simulate(scripted(first, *[call("real")] * 3, "done", tools=tools))
    sim.mocks.update(mocked=[], broken=OSError("down"))
    sim.run("go")
    return sim


def test_columns_and_dtypes_are_the_same_when_empty(sim):
    assert sim.timeline.dtypes.equals(Recording([]).timeline.dtypes)
    assert len(sim.timeline) == len(sim.events)
    contract = "step turn agent depth kind tool call_id arguments output text is_error source"
    assert set(contract.split()) <= set(sim.timeline.columns)


def test_values_are_python_values_and_unknown_is_na(sim):
    timeline = sim.timeline
    results = timeline[timeline.kind == "function_call_output"]
    assert results.output.tolist()[:3] == [{"list": [1]}, [], "OSError: down"]
    assert results.source.tolist() == ["real", "mock", "mock", "real", "real", "guard"]
    assert timeline.source.count() == len(results)
    assert timeline[timeline.is_error].tool.tolist() == ["broken"]
    assert timeline.arguments[2] == {"q": [1]}
    assert timeline.output_tokens.dropna().tolist() == [0]
    assert timeline.repeat_count.dropna().tolist() == [3]
    assert pd.isna(timeline.duration[0])
    assert timeline.time[0].timestamp() == pytest.approx(sim.events[0].time, abs=1e-5)
    assert [row.step for row in timeline.itertuples() if row.tool == "mocked"] == [3, 3]


def test_rows_are_told_apart_without_colour(sim):
    looks = {row.look for row in rows_of(sim.events)}
    assert {row.style for row in looks} >= {"call", "output", "mock", "error", "repeat", "guard"}
    assert len({row.sign for row in looks}) == len({row.label for row in looks}) == len(looks)
    assert all(f"{row.sign} {row.label}" in sim.styled.to_html() for row in looks)


def tags_in(page):
    tags, parser = set(), html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(page)
    return tags


def test_text_stays_text_in_every_view(simulate):
    def model(chat):
        return Reply(HOSTILE, [] if chat.position else [ToolCall(HOSTILE, {HOSTILE: HOSTILE})])

    sim = simulate(Agent(model, name=HOSTILE))
    sim.run(HOSTILE, max_steps=1)
    terminal = repr(sim)
    sim.run()
    for page in (sim.styled.to_html(), sim.side_by_side(Recording([])).to_html()):
        assert tags_in(page) == {"style", "table", "thead", "tbody", "tr", "th", "td"}
        assert "mathjax_ignore" in page
    assert "\x1b" not in terminal + as_lines(sim.events)
