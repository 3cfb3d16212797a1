"""What each command does to a real simulator, and to the screen."""

import asyncio
import json

import pytest

from agentsim import (
    Agent,
    HumanModel,
    RepeatPolicy,
    Sandbox,
    ScriptedModel,
    Simulator,
    call,
    load,
    mock_tools,
    one_of,
)
from agentsim.demos import refund_agent, support_agent
from agentsim.notebook.screen.lines import row_at
from tests.panel.remote import Refused, Remote


def outputs(remote):
    return [event for event in remote.cell.events if event.kind == "function_call_output"]


def save_mock(remote, text, *, name="mine", tool="track_parcel", is_error=False):
    remote.ask("save_mock", tool=tool, name=name, text=text, is_error=is_error)


def test_a_click_takes_no_mock_from_the_context_that_it_arrives_in(shop):
    with mock_tools("support", {"find_order": "leaked"}):
        shop.step(2)
    assert outputs(shop)[0].source == "real"


def test_a_card_says_who_will_answer(shop):
    shop.step(3)
    assert shop.screen["cards"]["4"]["by"] == "real"
    shop.cell.allow_real = False
    shop.wait_for(lambda screen: screen["cards"]["4"]["by"] == "hand")
    save_mock(shop, "no status")
    assert shop.screen["cards"]["4"]["outlook"] == "◆ mock: mine"
    shop.step(4)
    assert shop.screen["cards"]["8"]["by"] == "guard"


def test_the_scope_that_wins_is_shown(connect):
    sim = Simulator(support_agent())
    remote = connect(sim.cell(mocks={"find_order": one_of(a=1, b=2)}))
    sim.mocks["find_order"] = 3
    remote.ask("choose_mock", tool="find_order", name="b")
    row = remote.tool("find_order")
    assert (row["mock"], row.get("origin"), row["answer"]) == ("b", None, "2")
    remote.ask("choose_mock", tool="find_order", name=None)
    row = remote.tool("find_order")
    assert (row["origin"], row["answer"], row["unmocked"]) == ("shared by all cells", "3", "shared")


def test_agents_that_share_a_tool_get_a_row_each(connect):
    inner = support_agent()
    remote = connect(Agent(HumanModel(), tools=[inner.tools[0], inner.as_tool()], name="desk"))
    save_mock(remote, "1", tool="support.find_order")
    keys = ("find_order", "desk.find_order", "support.find_order")
    assert [remote.tool(key).get("mock") for key in keys] == [None, None, "mine"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": [1, null]}', {"a": [1, None]}),
        ("null", None),
        ("plain words", "plain words"),
        ('"42"', "42"),
        ("1 + 1", "1 + 1"),
        ("{'a': 1}", "{'a': 1}"),
        ("NaN", "NaN"),
        ("\ud83d alone", "\ud83d alone"),
    ],
)
def test_a_mock_is_json_or_text_and_survives_its_editor(shop, text, value):
    save_mock(shop, text)
    assert shop.cell.mocks["track_parcel"] == value
    save_mock(shop, shop.ask("read_mock", tool="track_parcel")["text"])
    assert shop.cell.mocks["track_parcel"] == value


def test_a_new_mock_starts_from_the_latest_output_and_can_be_deleted(shop):
    shop.step(2)
    start = shop.ask("read_mock", tool="find_order")
    assert json.loads(start["text"]) == outputs(shop)[0].output
    save_mock(shop, "1", tool="find_order")
    shop.ask("remove_mock", tool="find_order", name="mine")
    assert (shop.tool("find_order")["options"], dict(shop.cell.mocks)) == ([], {})


def test_a_recorded_error_becomes_a_mock_word_for_word(shop):
    shop.step(4)
    shop.ask("mock_from_row", row=4)
    shop.step(2)
    real, mocked = outputs(shop)[1:]
    assert (mocked.source, mocked.is_error, mocked.output) == ("mock", True, real.output)
    shop.ask("mock_from_row", row=4)
    assert shop.tool("track_parcel")["options"] == ["step 4", "step 4 (2)"]


def test_bad_arguments_change_nothing(shop):
    shop.step()
    for text, why in (("{", "not valid JSON"), ("[1]", "one JSON object")):
        with pytest.raises(Refused, match=why):
            shop.ask("edit_arguments", call=2, text=text)
    assert (shop.cell.pending[0].arguments, shop.cell.branches) == ({"order_id": "A17"}, ())


def test_a_person_plays_the_model_with_parallel_calls(connect):
    remote = connect(Agent(HumanModel(), tools=support_agent().tools))
    remote.ask("say", text="hello")
    blanks = dict(remote.ask("callable_tools", call=1))
    assert json.loads(blanks["find_order"]) == {"order_id": ""}
    with pytest.raises(Refused, match="Write a reply"):
        remote.ask("answer_model", call=1, text=" ", tools=[], arguments=[])
    with pytest.raises(Refused, match="no tool call"):
        remote.ask("answer_tool", call=1, text="1", is_error=False)
    orders = ['{"order_id": "A17"}', '{"order_id": "B42"}']
    remote.ask("answer_model", call=1, text="", tools=["find_order"] * 2, arguments=orders)
    assert [card["arguments"] for card in remote.screen["cards"].values()] == orders


def test_streamed_text_is_cut_to_its_end(connect):
    async def model(chat):
        chat.stream("x" * 100_000 + "the end")
        await asyncio.Event().wait()

    remote = connect(Agent(model))
    remote.ask("say", text="hello")
    step = remote.start("step", call=None)
    remote.wait_for(lambda screen: screen["cards"]["1"].get("streamed", "").endswith("the end"))
    assert len(remote.screen["cards"]["1"]["streamed"]) < 3000
    remote.ask("stop")
    remote.finish(step)
    assert (remote.status, remote.screen["cards"]["1"].get("streamed")) == ("paused", None)


def test_closing_a_panel_pauses_its_own_play_and_no_other(connect):
    watcher = connect(Agent(lambda chat: call("count", n=chat.position)))
    playing, idle = Remote(watcher.cell), Remote(watcher.cell)
    playing.ask("say", text="go")
    playing.start("play")
    watcher.wait_for(lambda screen: screen["status"]["name"] == "playing")
    idle.link.close()
    watcher.ask("set_speed", speed=5)
    assert watcher.status == "playing"
    playing.link.close()
    watcher.wait_for(lambda screen: screen["status"]["name"] == "paused")


def test_quick_clicks_on_back_each_count(shop):
    shop.step(5)
    for request in [shop.start("back") for _ in range(3)]:
        shop.finish(request)
    assert shop.screen["travel"] == {"at": 3, "end": 6}


def test_the_way_ahead_lasts_until_the_run_differs(shop):
    shop.ask("run")
    whole, end = shop.cell.fork(), shop.screen["travel"]["end"]
    shop.ask("go_to", at=2)
    shop.step(2)
    shop.ask("go_to", at=end)
    assert shop.status == "aborted"
    assert shop.cell.diff(whole).empty
    assert list(shop.screen["branches"]) == ["0"], "the others are only starts of that one"
    shop.ask("go_to", at=4)
    shop.ask("answer_tool", call=4, text='{"status": "lost"}', is_error=False)
    assert shop.screen["travel"] == {"at": 5, "end": 5}
    with pytest.raises(Refused, match="not reached step 9"):
        shop.ask("go_to", at=9)


def test_back_undoes_one_call_inside_a_sub_agent(connect):
    model = ScriptedModel([call("support", request="Where is C03?"), "done"])
    remote = connect(Agent(model, tools=[support_agent().as_tool()]))
    remote.ask("say", text="go")
    seen = []
    while remote.status == "paused":
        seen.append(list(remote.screen["cards"]))
        remote.step()
    assert len(seen) == 6
    for cards in reversed(seen):
        remote.ask("back")
        assert list(remote.screen["cards"]) == cards


def test_the_diff_shows_long_values_where_they_part(shop):
    shop.step()
    for ending in ("red", "blue"):
        shop.ask("go_to", at=2)
        shop.ask("answer_tool", call=2, text="same " * 200 + ending, is_error=False)
    found = shop.ask("compare", left=None, right=len(shop.cell.branches) - 1)
    pair = found["rows"][-1]
    assert (found["differences"], pair["first"]) == (1, True)
    assert pair["left"]["text"] == "…same same same same blue"
    assert pair["right"]["text"] == "…same same same same red"


def test_a_reset_offers_the_message_again(shop):
    shop.ask("reset")
    assert (shop.screen["prompts"], shop.rows()) == (["Where is my order A17?"], [])


def test_a_repeat_shows_until_the_next_call_or_turn(shop):
    shop.step(7)
    notice = shop.screen["repeat"]
    assert [notice[key] for key in ("count", "abort", "first", "blocks")] == [3, 7, 4, True]
    shop.ask("run")
    assert shop.screen["repeat"]["level"] == "abort"
    shop.ask("say", text="B42")
    assert "repeat" not in shop.screen


def test_the_dials_keep_the_rest_of_the_policy(connect):
    remote = connect(support_agent(), repeats=RepeatPolicy(tools={"find_order": None}))
    remote.ask("set_policy", dial="threshold", value=5)
    remote.ask("set_policy", dial="on", value=False)
    assert remote.cell.repeats is None
    remote.ask("set_policy", dial="on", value=True)
    with pytest.raises(Refused, match="from 2 up"):
        remote.ask("set_policy", dial="threshold", value=1)
    assert remote.cell.repeats == RepeatPolicy(threshold=5, tools={"find_order": None})


def test_the_chat_that_is_downloaded_is_the_one_that_the_model_got(connect):
    seen = []
    remote = connect(
        Agent(lambda chat: seen.append(list(chat.messages)) or "ok", instructions="Hi")
    )
    for number in range(20):
        remote.ask("say", text=f"message {number}")
        remote.step()
    assert json.loads(remote.ask("download_chat", call=19))["messages"] == seen[18]
    short, full = (remote.ask("inspect_chat", call=19, more=more) for more in (False, True))
    assert short["earlier"] + len(short["messages"]) == len(full["messages"]) == len(seen[18])


def test_a_downloaded_run_opens_again_and_the_scrubber_moves_along_it(shop):
    shop.ask("run")
    content, end = shop.ask("download_run"), shop.screen["travel"]["end"]
    assert load(content).events == shop.cell.events
    shop.open("run.jsonl", content)
    assert shop.screen["travel"] == {"at": end, "end": end}
    shop.ask("go_to", at=5)
    assert shop.screen["travel"] == {"at": 5, "end": end}
    assert shop.rows()[3]["label"] == "recorded"
    shop.ask("close_transcript")
    assert (shop.status, shop.rows()[3]["label"]) == ("aborted", "real tool")


def test_a_file_of_several_runs_opens_one_at_a_time(shop):
    chats = [{"messages": [{"role": "user", "content": text}]} for text in ("one", "two")]
    shop.open("runs.jsonl", "\n".join(map(json.dumps, chats)).encode())
    shop.ask("pick_run", index=1)
    assert (shop.screen["opened"]["runs"], shop.rows()[0]["text"]) == (2, "two")
    with pytest.raises(Refused, match="no run 2"):
        shop.ask("pick_run", index=2)


def test_every_real_transcript_opens_and_plays(shop, shared, monkeypatch):
    monkeypatch.setattr("agentsim.simulator.pending_rewind.PAUSE", 0)  # No further click is coming.
    folder = shared / "traces"
    files = [path for path in sorted(folder.glob("*/*")) if path.suffix in (".json", ".jsonl")]
    assert len(files) > 10
    for path in files:
        shop.open(path.name, path.read_bytes())
        for place in (1, shop.screen["travel"]["end"]):
            shop.ask("go_to", at=place)
        assert shop.status in ("idle", "aborted", "paused"), path
        assert shop.screen["travel"]["at"] == shop.screen["travel"]["end"], path
        for key, line in list(shop.screen["timeline"]["rows"].items()):
            if line["style"] == "model":
                assert shop.ask("inspect_step", step=line["step"], more=False)["facts"]
            else:
                assert shop.ask("inspect_row", row=row_at(int(key)), more=False)["facts"]


def test_the_nested_runner_serves_clicks_while_its_loop_is_free():
    async def notebook():
        async with Simulator(support_agent(), runner="nested") as sim:
            remote = Remote(sim.cell(mocks={"track_parcel": {"status": "lost"}}))
            await asyncio.to_thread(remote.ask, "say", text="A17")
            await asyncio.to_thread(remote.ask, "run")
            content = await asyncio.to_thread(remote.ask, "download_run")
            await asyncio.to_thread(remote.open, "run.jsonl", content)
            await asyncio.to_thread(remote.ask, "run")
            remote.link.close()
            return remote.rows("conversation")[-1]["text"]

    assert "refunded" in asyncio.run(notebook())


def test_back_in_a_sandbox_brings_the_world_back(connect):
    remote = connect(Sandbox(refund_agent))
    remote.ask("say", text="Refund order B42.")
    remote.ask("run")
    worlds = [remote.cell.world.refunded]
    for _ in range(2):
        remote.ask("back")
        worlds.append(remote.cell.world.refunded)
    assert worlds == [["B42"], ["B42"], []]
