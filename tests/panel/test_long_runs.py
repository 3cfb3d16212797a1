"""A long log costs the browser no more than a short one."""

import pytest

from agentsim import Agent, Simulator, call
from agentsim.notebook.screen import glimpse, run_view
from agentsim.notebook.screen.lines import event_key


def count(n: int):
    return {"n": n}


def counter(events):
    """Paused with this many events in its log."""
    sim = Simulator(Agent(lambda chat: call("count", n=chat.position), tools=[count]))
    sim.mocks[count] = {"ok": True}
    sim.run("Count.", max_steps=events - 1)
    assert len(sim.events) == events
    return sim.cell()


@pytest.fixture(scope="module")
def long_run():
    with counter(10_000) as cell:
        yield cell


def bytes_for_two_steps(remote):
    remote.received.clear()
    remote.step(2)
    return sum(map(len, remote.received))


def test_a_step_sends_no_more_with_10_000_events_than_with_100(connect, long_run):
    short, long = connect(counter(100)), connect(long_run.fork())
    assert bytes_for_two_steps(long) <= 2 * bytes_for_two_steps(short)
    assert len(long.link.whole()) <= 2 * len(short.link.whole())
    assert len(long.rows()) == run_view.TIMELINE_ROWS


def test_a_step_looks_only_at_the_new_events(connect, long_run):
    remote, looked_at = connect(long_run.fork()), []
    remote.link._state.view.timeline._keys_at = lambda row: looked_at.append(row) or ()
    remote.step(2)
    assert looked_at == [10_000, 10_001]


def test_paging_reaches_every_row_and_then_follows_the_end_again(connect):
    remote, seen = connect(counter(300)), set()
    remote.ask("turn_page", pane="timeline", page="first")
    while True:
        seen |= remote.screen["timeline"]["rows"].keys()
        if not remote.screen["timeline"]["later"]:
            break
        remote.ask("turn_page", pane="timeline", page="later")
    assert len(seen) == 300 + 150, "each event, and each model call"
    remote.step()
    assert str(event_key(300)) in remote.screen["timeline"]["rows"]


def test_a_search_covers_the_rows_that_are_not_on_the_page(connect, long_run):
    remote = connect(long_run.fork())
    remote.ask("set_filter", show="tools", tool="count", search='"N": 17}')
    assert [row["text"] for row in remote.rows()] == ['{"n": 17}']


def test_a_drag_reads_a_stretch_and_leaves_the_agent_where_it_is(connect, monkeypatch):
    monkeypatch.setattr(glimpse, "_REACH", 20)
    remote = connect(counter(300))
    before, stretch = remote.screen, remote.ask("read_stretch", at=200)
    assert (stretch["first"], stretch["last"], len(stretch["cards"])) == (180, 220, 41)
    pane = stretch["timeline"]
    assert (len(pane["items"]), pane["earlier"] + len(pane["items"])) == (92, 330)
    assert [remote.dragged_to(at)[-1]["step"] for at in (250, 101, 7)] == [250, 100, 6]
    assert (remote.screen, remote.cell.branches) == (before, ())


def test_the_page_turns_to_a_step(connect):
    remote = connect(counter(300))
    line = str(remote.ask("show_step", step=11))
    assert remote.screen["timeline"]["rows"][line]["text"] == "asks for count"
    assert remote.ask("show_step", step=999) is None
