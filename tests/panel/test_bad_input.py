"""Messages that our own page would never send, and values that are hard to show."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentsim import Agent, ScriptedModel, call, sequence
from agentsim.log.values import shorten
from agentsim.notebook import transfers
from agentsim.notebook.commands import registry
from agentsim.notebook.screen.patches import changes
from agentsim.notebook.screen.trees import preview
from tests.panel.remote import Refused, merge

json_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
)
screens = st.recursive(
    st.dictionaries(st.sampled_from("abc"), st.none() | st.text("xy") | st.lists(st.integers())),
    lambda inner: st.dictionaries(st.sampled_from("abc"), inner | st.none() | st.integers()),
)


@given(screens, screens)
def test_a_patch_turns_one_screen_into_the_other(old, new):
    assert merge(merge({}, old), changes(old, new)) == merge({}, new)
    assert changes(new, new) == {}


@given(json_data, st.integers(2, 60))
def test_a_preview_reads_like_the_other_views(data, limit):
    assert preview(data, limit) == shorten(data, limit)


@pytest.mark.parametrize(
    "content",
    [None, 7, {"do": "run"}, "", "[]", "[" * 100_000, '{"id": 1, "do": "run", "with": {}}'],
    ids=lambda content: repr(content)[:20],
)
def test_an_unreadable_message_does_nothing(shop, content):
    shop.link.receive(content)
    assert "cannot be read" in shop.reply(None)[0]["error"]
    assert len(shop.cell.events) == 1


def test_only_listed_commands_exist(shop):
    for name in ("save", "_rewind", "perform", "__class__", ""):
        with pytest.raises(Refused, match="no command"):
            shop.ask(name)


def test_each_command_refuses_arguments_of_the_wrong_shape(shop):
    for name in registry._commands:
        wanted = registry._form(name).model_fields
        with pytest.raises(Refused, match=f"Cannot {name}: "):
            shop.ask(name, path="run.jsonl")
        if wanted:
            with pytest.raises(Refused, match=f"Cannot {name}: "):
                shop.ask(name, **{field: {"a": 1} for field in wanted})
    assert (len(shop.cell.events), shop.status) == (1, "paused")


@pytest.mark.parametrize("number", [-1, 99, 10**30])
def test_a_number_out_of_range_is_a_clear_error(shop, number):
    for name, arguments in {
        "step": {"call": number},
        "go_to": {"at": number},
        "fork": {"row": number, "message": None},
        "inspect_row": {"row": number, "more": False},
        "inspect_step": {"step": number, "more": False},
        "inspect_chat": {"call": number, "more": False},
        "mock_from_row": {"row": number},
        "switch_branch": {"index": number},
        "compare": {"left": None, "right": number},
        "pick_run": {"index": number},
    }.items():
        with pytest.raises(Refused) as refusal:
            shop.ask(name, **arguments)
        assert "Error" not in str(refusal.value), name
    assert len(shop.cell.events) == 1


def test_an_upload_is_never_taken_for_a_path(shop, tmp_path):
    on_server = tmp_path / "run.jsonl"
    shop.cell.save(on_server)
    for content in (str(on_server), json.dumps(str(on_server)), json.dumps([str(on_server)])):
        with pytest.raises(Refused):
            shop.open(str(on_server), content.encode())
    with pytest.raises(Refused):
        shop.ask("open_upload", name=str(on_server))
    assert "opened" not in shop.screen


def test_an_upload_with_a_gap_or_too_many_bytes_is_refused(shop, monkeypatch):
    monkeypatch.setattr(transfers, "LARGEST_UPLOAD", 2_000_000)
    piece = [bytes(1_500_000)]
    with pytest.raises(Refused, match="lost on the way"):
        shop.ask("upload", offset=5, buffers=piece)
    shop.ask("upload", offset=0, buffers=piece)
    with pytest.raises(Refused, match="up to 2 MB"):
        shop.ask("upload", offset=1_500_000, buffers=piece)


def deep():
    value = []
    for _ in range(500):
        value = [value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: "x" * 50_000_000,
        lambda: {"rows": [{"n": n} for n in range(100_000)]},
        lambda: {"k" * 5_000_000: 1},
        lambda: ["\ud800", float("nan"), 10**400, b"\xff"],
        deep,
    ],
    ids=["50 MB", "wide", "long key", "not JSON", "deep"],
)
def test_a_hard_value_makes_only_small_messages(connect, make):
    value = make()
    model = ScriptedModel([call("echo", value=value), "done"])

    def echo(value):
        return value

    remote = connect(Agent(model, tools=[echo]))
    remote.ask("say", text="\udc00")
    remote.step(3)
    remote.ask("mock_from_row", row=2)
    assert remote.ask("inspect_row", row=2, more=False)["values"][1][0] == "Output"
    assert remote.ask("inspect_chat", call=3, more=False)["messages"]
    assert remote.status == "idle"
    assert max(map(len, remote.received)) < 200_000


def test_a_mock_that_cannot_be_printed_is_still_listed(shop):
    class Unprintable:
        def __repr__(self):
            raise RuntimeError

    shop.cell.mocks.update(find_order=Unprintable(), track_parcel=sequence(Unprintable()))
    shop.step()
    assert shop.tool("find_order")["answer"] == "<Unprintable>"
    assert shop.tool("track_parcel")["mock"] == "mock"


def test_an_edited_message_cannot_be_empty(shop):
    with pytest.raises(Refused, match="Type a message"):
        shop.ask("fork", row=0, message=" ")
    assert not shop.cell.branches


def test_a_mock_cannot_pass_for_the_real_tool(shop):
    with pytest.raises(Refused, match="word for no mock"):
        shop.ask("save_mock", tool="find_order", name=" Real", text="1", is_error=False)
    assert not shop.cell.mocks
