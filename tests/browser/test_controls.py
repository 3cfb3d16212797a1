"""Each control of the panel, in JupyterLab."""

import json
import re

import pytest
from playwright.sync_api import expect


def printed(tab, expression):
    return tab.run_cell(2, f"print({expression})")


def test_step_run_reset_and_the_message_box(user):
    user.step(2)
    expect(user.rows).to_contain_text(["Where is my order", "asks for", "order_id", "desk lamp"])
    expect(user.button("Send")).to_be_disabled()
    user.press("Run")
    user.sees("aborted")
    user.field("Message").fill("And B42?")
    user.press("Run")
    expect(user.messages).to_contain_text("Your kettle is in transit")
    user.press("Reset")
    expect(user.rows).to_have_count(0)
    user.press("Where is my order A17?")
    user.sees("paused")


def test_a_refused_message_is_explained_and_kept(user):
    user.field("Message").fill("too early")
    user.field("Message").press("Enter")
    expect(user.alert).to_contain_text("A turn is in progress")
    expect(user.field("Message")).to_have_value("too early")
    user.press("Dismiss")
    expect(user.alert).to_have_count(0)


def test_play_pause_and_speed(show, tab):
    user = show(
        "sim = Simulator(Agent(lambda chat: call('count', n=chat.position)))\nsim.say('go')\nsim"
    )
    user.field("Play speed").select_option("20")
    user.press("Play")
    user.sees("playing")
    expect(user.rows.filter(has_text='{"n": 3}')).to_have_count(1)
    user.press("Pause")
    user.sees("paused")
    expect(printed(tab, "Player(sim).speed, Player(sim).playing")).to_have_text("20 False")


def test_breakpoints_on_a_tool_an_error_and_a_repeat(user):
    for label, button, reason in (
        ("Pause before track_parcel", "Run", "step 4 calls track_parcel"),
        ("Pause on error", "Play", "a tool failed before step 5"),
        ("Pause on repeat", "Run", "step 8 is a repeat"),
    ):
        user.field(label).check()
        user.press(button)
        expect(user.reason).to_contain_text(reason)
        user.sees("paused")
        user.field(label).uncheck()


@pytest.mark.parametrize("runner", ["thread", "nested"])
def test_text_streams_and_stop_ends_a_slow_call(show, runner):
    user = show(f"""
async def slow(chat):
    chat.stream("Let me ")
    chat.stream("think")
    await asyncio.Event().wait()
sim = Simulator(Agent(slow), runner={runner!r})
sim""")
    user.say("hello")
    user.press("Step")
    expect(user.messages).to_contain_text("Let me think")
    user.sees("running")
    user.press("Stop")
    user.sees("paused")
    expect(user.rows.last).to_contain_text("Interrupted")
    expect(user.messages).not_to_contain_text("Let me think")


def test_stop_holds_a_run_whose_toolset_is_still_opening(show, tab):
    user = show("""
from agentsim import Toolset
may_open = threading.Event()
class Slow(Toolset):
    def open(self): may_open.wait(120)
    def get_tools(self): return []
sim = Simulator(Agent(lambda chat: "Too far.", tools=[Slow()]))
sim""")
    user.field("Message").fill("hello")
    user.press("Run")
    user.sees("running")
    user.press("Stop")
    expect(user.field("Message")).to_have_value("")  # Sending has returned.
    tab.run_cell(2, "may_open.set()")
    user.sees("paused")
    user.press("Step")
    expect(user.messages).to_contain_text("Too far.")


def test_it_follows_a_cell_that_is_running_and_its_interrupt(show, tab):
    user = show("def hang(): threading.Event().wait(120)\nsim = once(hang)\nsim")
    user.sees("paused")
    tab.start_cell(2, "sim.run()")
    expect(user.group("Step 2: hang")).to_contain_text("running")
    tab.command("notebook:interrupt-kernel")
    expect(tab.output(2)).to_contain_text("KeyboardInterrupt")
    user.sees("paused")


def test_cards_run_edit_answer_and_fail(user):
    user.press("Run call")
    user.press("Edit arguments")
    user.field("Arguments").fill('{"order_id": ')
    user.press("Apply")
    expect(user.alert).to_contain_text("not valid JSON")
    expect(user.field("Arguments")).to_have_value('{"order_id": ')
    user.field("Arguments").fill('{"order_id": "B42"}')
    user.press("Apply")
    expect(user.rows.last).to_contain_text("B42")
    user.step(2)
    user.press("Fail")
    user.field("Error message").fill("TimeoutError: too slow")
    user.press("Send error")
    expect(user.rows.last).to_contain_text(re.compile("error.*TimeoutError: too slow.*by hand"))
    user.step()
    user.press("Answer")
    user.field("Output").fill('{"status": "on the moon"}')
    user.press("Send output")
    expect(user.rows.last).to_contain_text("on the moon")
    user.press("Run")
    expect(user.messages).to_contain_text("Your kettle is on the moon.")


def test_you_are_the_model(show):
    user = show("Simulator(Agent(HumanModel(), tools=support_agent().tools))")
    user.say("Where are my orders?")
    for tool in ("find_order", "refund_order", "track_parcel"):
        user.field("Add a tool call").select_option(tool)
    user.press("Remove refund_order")
    user.field("Arguments for find_order").fill('{"order_id": "B42"}')
    user.press("Send reply")
    expect(user.cards).to_have_count(2)
    user.press("Run call", user.group("Step 3: track_parcel"))
    expect(user.cards).to_contain_text(["find_order"])
    expect(user.cards).to_have_count(1)
    user.press("Step")
    user.field("Reply").fill("On its way.")
    user.field("Reply").press("Control+Enter")
    user.sees("idle")
    expect(user.messages).to_contain_text("On its way.")


def test_a_model_that_fails_can_be_tried_again(show):
    user = show("""
replies = iter([None, "Better now."])
def model(chat): return next(replies) or 1 / 0
Simulator(Agent(model))""")
    user.say("hello")
    user.press("Step")
    user.sees("failed")
    expect(user.reason).to_contain_text("ZeroDivisionError")
    user.press("Try again")
    expect(user.messages).to_contain_text("Better now.")


def test_details_of_a_call_an_error_and_a_model_call(user):
    user.step(4)
    user.row(2, "call").click()
    expect(user.group("Arguments")).to_contain_text('order_id: "A17"')
    price = user.group("Output").get_by_text("39")
    expect(price).to_be_visible()
    user.group("Output").get_by_text("3 keys").click()
    expect(price).to_be_hidden()
    user.rows.last.click()
    expect(user.group("Traceback")).to_contain_text("in track_parcel")
    user.row(3, "model").click()
    expect(user.group("Asked for")).to_contain_text("track_parcel")
    seen = user.group("What the model saw")
    expect(seen).to_contain_text(re.compile("Tell customers.*Where is my.*desk lamp.*3 tools"))
    expect(seen).not_to_contain_text("ConnectionError")
    user.press("What it sees")
    expect(seen).to_contain_text("ConnectionError")


def test_back_the_scrubber_a_fork_the_diff_and_the_branch_picker(user):
    user.step(6)
    user.press("Back")
    user.is_at(5, of=6)
    user.scrubber.fill("2")
    expect(user.cards).to_contain_text("find_order")
    user.scrubber.fill("7")
    expect(user.rows).to_have_count(10)
    user.row(3, "model").click()
    user.press("Fork here")
    user.is_at(2, of=6)
    user.scrubber.fill("7")
    user.row(4, "call").click()
    user.press("Fork here")
    user.is_at(3, of=6)
    user.open_tab("Mocks")
    user.define_mock("track_parcel", '{"status": "lost"}')
    user.press("Run")
    user.sees("idle")
    user.open_tab("Branches")
    first = user.group("Differences").locator("[data-first]")
    expect(first).to_contain_text(re.compile("lost.*ConnectionError"))
    for status in ("paused", "idle", "paused"):
        user.press("Switch to it")
        user.sees(status)
    user.field("Compare").select_option("0")
    user.field("Branch").select_option(index=1)
    expect(first).to_contain_text(re.compile("ConnectionError.*lost"))
    user.press("Switch to it")
    expect(user.messages).to_contain_text("refunded")


def test_a_message_can_be_edited_into_a_fork(user):
    user.step(2)
    user.messages.get_by_text("Where is my order").click()
    user.press("Edit and fork")
    user.field("Edited message").fill("Where is C03?")
    user.press("Fork with this message")
    expect(user.rows).to_have_count(1)
    user.press("Run")
    expect(user.messages).to_contain_text("still being packed")


def test_named_mocks_scopes_a_mock_from_an_output_and_the_python(show, tab):
    user = show("""sim = shop()
sim.mocks["track_parcel"] = {"status": "shared"}
sim.cell("mine", mocks=SCENARIOS["support"].mocks)""")
    parcel = user.group("Tool track_parcel")
    user.choose("track_parcel", "shared")
    expect(parcel).to_contain_text('◆ mock, shared by all cells{"status": "shared"}')
    user.choose("track_parcel", "lost")
    expect(parcel).to_contain_text('◆ lost{"status": "lost"}')
    user.define_mock("refund_order", "no money", name="broke", fails=True)
    user.press("Run")
    expect(user.messages).to_contain_text("the refund failed")
    user.row(2, "real tool").click()
    user.press("Use as mock")
    expect(user.mock("find_order", "step 2")).to_be_checked()
    user.press("Edit mock for refund_order")
    user.press("Delete")
    expect(user.mock("refund_order", "broke")).to_have_count(0)

    user.open_tab("Python")
    tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    user.press("Copy")
    expect(user.button("Copied")).to_be_visible()
    source = tab.page.evaluate("navigator.clipboard.readText()")
    again = show(f"sim = shop()\n{source}")
    expect(again.mock("find_order", "step 2")).to_be_checked()
    again.press("Run")
    expect(again.messages).to_contain_text("refunded €39")


def test_a_repeat_counts_explains_and_goes_back_and_sliders_change_it(user):
    user.step(7)
    repeat = user.group("Repeat")
    expect(repeat).to_contain_text("Repeat 3 of 7")
    expect(repeat).to_contain_text("The guard answers before any mock")
    user.press("Go back to the first call (step 4)")
    user.is_at(3, of=7)
    user.open_tab("Repeat guard")
    user.field("First warning at call").fill("2")
    user.field("Warnings before the abort").fill("1")
    user.press("Run")
    user.sees("aborted")
    expect(repeat).to_contain_text("Repeat 3 of 3")
    user.field("Block them").uncheck()
    expect(user.drawer).to_contain_text("are reported, and still run")
    user.field("Look for repeats").uncheck()
    user.open_tab("Python")
    expect(user.group("Python source")).to_contain_text("sim.repeats = None")


def test_filters(user):
    user.press("Run")
    user.sees("aborted")
    user.field("Show").select_option("errors")
    expect(user.rows).to_have_count(2)
    user.field("Show").select_option("all")
    user.field("Only this tool").select_option("find_order")
    expect(user.rows).to_have_count(2)
    user.field("Search").press_sequentially("DESK LAMP")
    expect(user.rows.locator("mark")).to_have_text(["desk lamp"])
    expect(user.panel.get_by_text("1 match", exact=True)).to_be_visible()
    user.field("Search").fill("nowhere")
    expect(user.panel).to_contain_text("No row matches")


def test_a_real_transcript_steps_to_its_end_and_diverges_under_a_mock(shared, show, tab):
    path = shared / "traces" / "openai_chat" / "tau1_run109.json"
    user = show(f"Simulator.replay(load({str(path)!r}))")
    user.sees("paused")
    user.field("Show").select_option("tools")
    user.step(int(user.scrubber.get_attribute("max")) - 1)
    user.sees("idle")
    expect(user.rows.and_(tab.page.locator("[data-style=call]"))).to_have_count(23)
    expect(user.rows).to_have_count(46)

    user.press("Reset")
    user.sees("paused")
    user.define_mock("book_reservation", '{"reservation_id": "MOCKED"}')
    user.press("Run")
    user.sees("diverged")
    expect(user.rows.last).to_contain_text(re.compile("◆mockedbook_reservation.*MOCKED"))
    expect(user.reason).to_contain_text("the output of book_reservation differs")


def test_a_stale_reply_is_marked_and_shows_both_requests(show):
    user = show(
        "model = ScriptedModel(['Hello.'])\n"
        "old = Simulator(Agent(model, instructions='Be brief.'))\n"
        "old.run('Hi.')\n"
        "sim = Simulator.replay(old, agent=Agent(model, instructions='Be kind.'))\n"
        "sim"
    )
    user.press("Run")
    user.rows.filter(has_text="stale").click()
    expect(user.panel.get_by_role("note", name="Stale reply")).to_contain_text("instructions.")
    expect(user.group("The recorded request")).to_contain_text("Be brief.")
    expect(user.group("Today's request")).to_contain_text("Be kind.")


def test_every_real_log_steps_to_its_end(shared, show):
    for name in json.loads((shared / "logs/expected.json").read_text()):
        user = show(f"Simulator.replay(load({str(shared / 'logs' / name)!r}))")
        user.press("Step")
        user.press("Run")
        user.sees("idle")
        expect(user.rows.first).to_be_visible()


def test_the_timeline_follows_a_drag_and_the_agent_its_end(user, tab):
    user.step(6)
    user.scrubber.hover()
    box, mouse = user.scrubber.bounding_box(), tab.page.mouse
    mouse.down()  # in its middle
    mouse.move(box["x"] + box["width"] / 3, box["y"] + box["height"] / 2, steps=3)
    expect(user.rows.last).to_contain_text("desk lamp")
    expect(user.group("Step 3: the model")).to_be_visible()
    mouse.up()
    user.is_at(2, of=6)
    user.step()
    expect(user.rows.last).to_contain_text("track_parcel")
