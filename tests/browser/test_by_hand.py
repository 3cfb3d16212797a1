"""Stepping by hand, breakpoints, and reading a run, in JupyterLab."""

import json
import re

import pytest
from playwright.sync_api import expect

TRIP = 'sim = Simulator(trip_agent())\nsim.say("Lisbon")\nsim'
PAIR = """
def ping(n: int): return n
model = ScriptedModel([[call("ping", n=1), call("ping", n=2)], "done"])
sim = Simulator(Agent(model, tools=[ping]))
sim.run("go", max_steps=1)
sim"""
GUESSING = """
def book(day: int): raise ToolError("no such day")
replies = [*(call("book", day=n) for n in range(3)), "I give up."]
sim = Simulator(Agent(ScriptedModel(replies), tools=[book]))
sim.say("go")
sim"""


def transcript(*runs):
    def chat(calls):
        messages = [{"role": "user", "content": "go"}]
        for number, city in enumerate(calls):
            function = {"name": "look", "arguments": json.dumps({"city": city})}
            asked = [{"id": f"c{number}", "type": "function", "function": function}]
            messages.append({"role": "assistant", "tool_calls": asked})
            messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": "fine"})
        return json.dumps({"messages": [*messages, {"role": "assistant", "content": "Done."}]})

    return "\n".join(map(chat, runs)).encode()


def test_a_breakpoint_holds_a_call_that_was_already_pending(show):
    for button in ("Run", "Play"):
        user = show(TRIP)
        user.field("Pause before hotels").check()
        user.step()
        user.press(button)
        expect(user.reason).to_contain_text("step 4 calls hotels")
        expect(user.group("Step 4: hotels").get_by_text("breakpoint")).to_be_in_viewport()
        user.press("Run")
        expect(user.messages).to_contain_text("comes to €149")


def test_each_of_two_parallel_calls_is_held_once(show):
    user = show(PAIR)
    user.field("Pause before ping").check()
    for step in (2, 3):
        user.press("Run")
        expect(user.reason).to_contain_text(f"step {step} calls ping")


def test_a_breakpoint_that_is_ticked_during_play_holds_a_pending_call(show, tab):
    user = show("""
go = threading.Event()
def first(): go.wait(120)
def second(): pass
model = ScriptedModel([[call("first"), call("second")], "done"])
sim = Simulator(Agent(model, tools=[first, second]))
sim.run("go", max_steps=1)
Player(sim).speed = 0.1
sim""")
    user.press("Play")
    expect(user.group("Step 2: first")).to_contain_text("running")
    user.field("Pause before second").check()
    tab.run_cell(2, "Player(sim).speed = 1000; go.set()")
    expect(user.reason).to_contain_text("step 3 calls second")


def test_pause_on_repeat_stops_at_the_same_error_and_the_loop_stays_counted(show):
    user = show(GUESSING)
    user.field("Pause on repeat").check()
    user.press("Run")
    expect(user.reason).to_contain_text("step 6 was a repeat")
    user.press("Run")
    user.say("thanks")
    expect(user.group("Loops")).to_contain_text(re.compile("1 loop.*book failed 3 times"))


def test_what_is_done_by_hand_is_marked_also_after_back(user):
    user.step()
    user.press("Edit arguments")
    user.field("Arguments").fill('{"order_id": "B42"}')
    user.press("Apply")
    expect(user.row(2, "call")).to_contain_text(re.compile("B42.*by hand"))
    user.press("Answer")
    user.field("Output").fill("mine")
    user.press("Send output")
    user.is_at(2)
    user.press("Answer")
    user.field("Reply").fill("Typed.")
    user.press("Send reply")
    expect(user.rows.last).to_contain_text(re.compile("Typed.*by hand"))
    user.press("Back")
    user.is_at(2, of=3)
    user.step()
    expect(user.row(2, "call")).to_contain_text("by hand")
    expect(user.row(2, "by hand")).to_contain_text("mine")


def test_a_choice_of_mock_outlives_a_cell_whose_mocks_hold_a_function(show, tab):
    code = 'sim.cell("kept", mocks={"find_order": lambda order_id: 1})'
    tab.run_cell(2, "sim = shop()")
    show(code).define_mock("find_order", "2", name="mine")
    expect(show(code).mock("find_order", "mine")).to_be_checked()


def test_text_typed_in_one_card_outlives_the_use_of_another(show):
    user = show(PAIR)
    user.press("Answer", user.group("Step 2: ping"))
    user.field("Output").fill("half a thought")
    user.press("Edit arguments", user.group("Step 3: ping"))
    user.field("Arguments").fill('{"n": 7}')
    user.press("Apply")
    expect(user.rows.last).to_contain_text('{"n": 7}')
    user.press("Run call", user.group("Step 3: ping"))
    expect(user.cards).to_have_count(1)
    expect(user.field("Output")).to_have_value("half a thought")


def test_a_double_click_does_a_thing_once_and_gives_no_error(user):
    user.button("Run call").dblclick()
    user.is_at(1)
    user.button("Run").dblclick()
    user.sees("aborted")
    user.press("Back")
    user.sees("paused")
    user.button("Step").dblclick()
    user.sees("aborted")
    user.press("Reset")
    user.button("Where is my order A17?").dblclick()
    user.sees("paused")
    user.step()
    expect(user.rows).to_have_count(3)
    expect(user.alert).to_have_count(0)


def test_an_empty_message_and_a_mock_named_real_are_refused(user):
    user.press("New mock for find_order")
    user.field("Mock name").fill("real")
    user.press("Save mock")
    expect(user.alert).to_contain_text("word for no mock")
    user.rows.first.click()
    user.press("Edit and fork")
    user.field("Edited message").fill(" ")
    user.press("Fork with this message")
    expect(user.alert).to_contain_text("Type a message first")


def test_the_row_of_an_interruption_stays(show):
    user = show("""
waits = [True]
async def slow(n: int):
    if waits and waits.pop(): await asyncio.Event().wait()
sim = once(slow, n=1)
sim.step()
sim""")
    user.press("Step")
    user.sees("running")
    user.press("Stop")
    interrupted = user.rows.filter(has_text="Interrupted")
    expect(interrupted).to_have_count(1)
    user.press("Edit arguments")
    user.field("Arguments").fill('{"n": 2}')
    user.press("Apply")
    expect(user.cards).to_contain_text('{"n": 2}')
    user.step(2)
    for taken in (2, 1):
        user.press("Back")
        user.is_at(taken, of=3)
        expect(interrupted).to_have_count(1)
    user.step()
    expect(interrupted).to_have_count(1)


def test_a_repeats_notice_says_what_became_of_that_call_whatever_the_dials_say(show):
    user = show("sim = shop(repeats=RepeatPolicy(enforce=False))\nsim.run(until='repeat')\nsim")
    notice = user.group("Repeat")
    expect(notice).to_contain_text("not blocked.")
    user.open_tab("Repeat guard")
    user.field("Block them").check()
    expect(notice).to_contain_text("not blocked. The next one will be.")
    user.step(2)
    expect(notice).to_contain_text("The guard answers")
    expect(notice).not_to_contain_text("not blocked")


def test_a_transcript_opens_whole_with_its_loops_and_load_alls_numbers(user):
    user.upload("runs.jsonl", transcript(["Oslo"] * 3 + ["Rome"], ["Lima"]))
    expect(user.messages).to_contain_text("Done.")
    expect(user.group("Loops")).to_contain_text("1 loop")
    user.field("Search").fill("Rome")
    expect(user.rows).to_have_count(1)
    user.press("Show repeats")
    expect(user.rows).to_contain_text(["3 times in a row"])
    number = user.panel.get_by_role("spinbutton")
    expect(number).to_have_value("0")
    number.fill("1.5")
    number.press("Enter")
    expect(user.alert).to_contain_text("A run is a whole number from 0 to 1.")
    number.fill("1")
    number.press("Enter")
    expect(user.row(2, "call")).to_contain_text("Lima")


def test_search_finds_a_step_and_keeps_it_in_view_when_cleared(show):
    user = show("""
sim = Simulator(Agent(lambda chat: call("count", n=f"x{chat.position}")), repeats=None)
sim.run("go", max_steps=1_000)
sim""")
    expect(user.scrubber).to_have_attribute("aria-valuetext", "1,000 of 1,000 steps")
    found = user.rows.filter(has_text='"x149"')
    for search in ("300", "step 300", 'x149"'):
        user.field("Search").fill(search)
        expect(user.rows.first).to_contain_text('"x149"')
        user.field("Search").fill("")
        expect(user.rows).to_have_count(80)
        expect(found).to_be_in_viewport()


def test_a_structured_answer_and_narrow_spaces_read_as_they_should(show):
    user = show("""
import pydantic, pydantic_ai
from pydantic_ai.models.test import TestModel
class Quote(pydantic.BaseModel):
    price: str
model = TestModel(custom_output_args={"price": "1\\u202f200\\u00a0€"})
sim = Simulator(pydantic_ai.Agent(model, output_type=Quote))
sim.run("How much?")
sim""")
    expect(user.messages).to_contain_text(re.compile(r'answer\{\s+"price": "1\s200\s€"'))
    expect(user.row(2, "call")).to_contain_text(re.compile(r"1\s200\s€"))
    expect(user.rows.last).to_contain_text("answer")


def test_a_mock_is_described_by_name_and_a_sequence_says_when_it_is_used_up(show):
    user = show("""
import functools
def late(tracking, by): return {}
sim = shop()
sim.cell(mocks={"track_parcel": sequence(functools.partial(late, by=1), {})})""")
    row = user.group("Tool track_parcel")
    expect(row).to_contain_text("next: 1 of 2sequence(late, {})")
    user.step(6)
    expect(row).to_contain_text("used up: the last repeats")


def test_a_program_starts_reads_prints_and_shows_its_time(show, tab):
    user = show("""
done = threading.Event()
def brew(kind):
    done.wait()
    return f"a pot of {kind}"
def main():
    print("Welcome.")
    print(brew(input("Which tea?")))
sim = Simulator(adapt(main, tools=[brew]))
sim""")
    expect(user.panel.get_by_role("tab", name="Program")).to_have_count(0)
    user.press("Step")
    user.open_tab("Program")
    expect(user.group("Printed")).to_contain_text("Which tea?")
    user.say("green")
    user.press("Step")
    expect(user.panel.get_by_role("timer")).to_have_text(re.compile(r"\d+ s"))
    tab.run_cell(2, "done.set()")
    expect(user.group("Printed")).to_contain_text("a pot of green")
    expect(user.button("Send")).to_be_disabled()


def test_approve_and_reject(show):
    pytest.importorskip("pydantic_ai")
    user = show("""
import pydantic_ai
from pydantic_ai.models.test import TestModel
def pay(): return "paid"
kinds = [str, pydantic_ai.DeferredToolRequests]
tools = [pydantic_ai.Tool(pay, requires_approval=True)]
sim = Simulator(pydantic_ai.Agent(TestModel(), tools=tools, output_type=kinds))
sim.run("Pay.")
sim""")
    expect(user.cards).to_contain_text("needs approval")
    user.press("Approve")
    user.press("Run call")
    expect(user.rows.last).to_contain_text("paid")
    user.press("Back")
    user.press("Back")
    user.press("Reject")
    user.field("Why not").fill("too dear")
    user.press("Send rejection")
    expect(user.rows.filter(has_text="rejected")).to_contain_text("too dear")
    user.press("Back")
    user.press("Approve")
    user.press("Run call")
    expect(user.rows.last).to_contain_text("paid")


def test_a_request_shows_its_reasoning_and_what_has_changed_since_the_last(show):
    user = show("""
def ping(): return "pong"
model = ScriptedModel([call("ping"), Reply("Done.", reasoning="It answered.")])
sim = Simulator(Agent(model, tools=[ping], instructions="Be brief."))
sim.run("go")
sim.rewind(3, instructions="Be kind.").run()
sim""")
    user.rows.last.click()
    expect(user.group("Reasoning")).to_contain_text("It answered.")
    since = user.panel.get_by_role("note", name="Since the last request")
    expect(since).to_contain_text("Since step 1: 2 messages added, the instructions changed.")
    expect(since).to_contain_text(re.compile(r"Be brief\..*\+ Be kind\."))


def test_back_shows_at_once_and_ten_clicks_cost_one_replay(show, tab):
    user = show("""
from agentsim.simulator import pending_rewind
pending_rewind.PAUSE, starts = 600, []
async def main(text):
    import pydantic_ai
    starts.append(text)
    return (await agent.run(text)).output
import pydantic_ai
from pydantic_ai.models.test import TestModel
tools = [pydantic_ai.Tool(lambda: 1, name=f"t{n}") for n in range(12)]
agent = pydantic_ai.Agent(TestModel(), tools=tools)
sim = Simulator(main)
sim.run("go")
sim""")
    for taken in range(13, 3, -1):
        user.press("Back")
        expect(user.rows).to_have_count(13 + taken)
    expect(user.panel).to_contain_text("catching up")
    expect(user.cards).to_have_count(9)
    seen = tab.run_cell(
        2, "pending_rewind.PAUSE = 0.6\nprint(len(starts), len(sim.events), len(sim.pending))"
    )
    expect(seen).to_have_text("3 16 9")  # It starts for the run, its control, and one replay.
    expect(user.panel.get_by_text("catching up")).to_be_hidden()


def test_a_tool_that_a_later_cell_redefines_is_pointed_out(show, tab):
    user = show("def stock(): return 1\nsim = once(stock)\nsim")
    tab.run_cell(2, "def stock(): return 2")
    expect(user.reason).to_contain_text("defined stock again")
    tab.run_cell(2, "def stock(): return 1")
    expect(user.reason).to_be_hidden()


def test_an_exception_says_how_to_debug_it(user):
    user.step(4)
    user.rows.last.click()
    expect(user.drawer).to_contain_text("sim.debug(4)")
