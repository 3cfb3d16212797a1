"""The widget, its static stand-in, and its lifetime."""

import asyncio
import contextvars
import gc
import json
import queue
import weakref

import pytest
from ipywidgets.widgets.widget import _instances

from agentsim import Simulator, UsageError
from agentsim.demos import support_agent
from agentsim.notebook import Panel, panel

VIEW = "application/vnd.jupyter.widget-view+json"


def test_displaying_gives_the_widget_a_table_and_text():
    with Simulator(support_agent()) as sim:
        sim.run("<script>alert(1)</script> $x$ \ud800 A17", max_steps=3)
        data, _ = sim.cell("<b>", mocks={"track_parcel": 1})._repr_mimebundle_()
        _instances[data[VIEW]["model_id"]].close()
    html = data["text/html"]
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "cell &lt;b&gt;" in html
    assert "Pending: step 4, track_parcel" in html
    assert "Mocked in this cell: track_parcel" in html
    assert "paused" in data["text/plain"]
    assert json.dumps(data, ensure_ascii=False).encode("utf-8")


def test_closing_lets_go_of_everything_but_the_simulator():
    with Simulator(support_agent()) as sim:
        before = set(_instances)
        widget = panel(sim)
        widget.close()
        widget.close()
        assert (set(_instances), sim._core.settings.listeners.all) == (before, ())
        sim.run("Where is B42?")
        assert sim.status == "idle"


def test_a_closed_panel_does_not_keep_a_dropped_simulator():
    sim = Simulator(support_agent())
    lifetime, widget = weakref.ref(sim._lifetime), panel(sim)
    runner = sim._core.portal
    del sim
    gc.collect()
    assert lifetime() is not None
    widget.close()
    del widget
    runner.block(asyncio.sleep(0))  # The loop has now done what closing gave it.
    gc.collect()
    assert lifetime() is None


def test_the_browser_can_set_no_state():
    with Simulator(support_agent()) as sim:
        widget = panel(sim)
        before = widget.get_state()
        update = {"method": "update", "state": {"_esm": "other", "_css": "", "_screen": "{}"}}
        widget._handle_msg({"content": {"data": update}, "buffers": []})
        assert widget.get_state() == before
        widget.close()


def test_it_sends_from_the_context_that_made_it(monkeypatch):
    """ipykernel 7.0 keeps the request that it is serving there, and fails without one."""
    request, seen = contextvars.ContextVar("request", default=None), queue.Queue()
    monkeypatch.setattr(Panel, "send", lambda *_: seen.put(request.get()))
    with Simulator(support_agent()) as sim:
        token = request.set("the cell")
        widget = panel(sim)
        request.reset(token)
        sim.say("hello")
        assert seen.get(timeout=30) == "the cell"
        widget.close()


def test_panel_says_what_it_takes():
    with pytest.raises(UsageError, match="not Agent"):
        panel(support_agent())
    with Simulator(support_agent()) as sim, pytest.raises(UsageError, match="list of messages"):
        panel(sim, prompts="hello")


def test_a_front_end_with_no_cell_ids_leaks_no_panels(kernel):
    setup = """
from ipywidgets.widgets.widget import _instances
from agentsim import Simulator
from agentsim.demos import support_agent
sim = Simulator(support_agent())"""
    check = "assert (len(_instances), len(sim._core.settings.listeners.all)) == (4, 4)"
    for code in (setup, "sim", "sim.cell('other')", "sim", "sim", check):
        reply = kernel.client.execute_interactive(code, timeout=120, output_hook=lambda _: None)
        assert reply["content"]["status"] == "ok", reply["content"]
