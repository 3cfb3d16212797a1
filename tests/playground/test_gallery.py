"""The playground in a real browser, as a visitor uses it."""

import json
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import agentsim
from agentsim.demos import SCENARIOS
from tests.browser.harness import PHONE, inaccessible, visit
from tests.browser.user import User


@pytest.fixture
def tab(playground, chrome):
    with visit(chrome, playground[0]) as tab:
        User(tab.panel()).sees("paused")
        yield tab
        assert tab.our_errors == []


def open_scenario(tab, name):
    tab.page.get_by_role("button", name=SCENARIOS[name].title).click()
    user = User(tab.panel())
    expect(user.rows).to_have_count(1)
    expect(user.rows).to_contain_text(SCENARIOS[name].message)
    expect(tab.page.locator(".as-panel")).to_have_count(1)
    return user


def ask_again(user, name):
    user.press("Reset")
    user.sees("idle")
    user.press(SCENARIOS[name].message, user.group("Suggested messages"))
    user.sees("paused")
    user.press("Run")


def test_each_scenario_ends_differently_when_its_hint_is_followed(tab):
    user = open_scenario(tab, "support")
    user.step(2)
    expect(user.rows.last).to_contain_text("desk lamp")
    user.press("Run")
    user.sees("aborted")
    open_rows = user.rows.count()
    tab.page.get_by_role("button", name=SCENARIOS["support"].title).click()
    user.choose("track_parcel", "lost")
    expect(user.rows).to_have_count(open_rows)  # A second click on its card has kept the run.
    ask_again(user, "support")
    expect(user.messages).to_contain_text("refunded €39")

    for name, real_ending, tool, mock, mocked_ending in [
        ("trip", "comes to €149", "get_forecast", "storm", "another weekend"),
        ("tickets", "paid €36", "charge_card", "timeout", "paid €72"),
        ("build", "gave up", "install", "resolves", "all 12 tests pass"),
    ]:
        user = open_scenario(tab, name)
        user.press("Run")
        expect(user.messages).to_contain_text(real_ending)
        user.choose(tool, mock)
        ask_again(user, name)
        expect(user.messages).to_contain_text(mocked_ending)


def test_what_a_visitor_types_is_text_and_what_they_see_names_no_file(tab, playground):
    marker, secret = playground[1] / "ran", playground[1] / "secret.txt"
    code = f"open({str(marker)!r}, 'w')"
    user = User(tab.panel())
    user.press("Run")
    user.sees("aborted")

    user.rows.filter(has_text="ConnectionError").first.click()
    expect(user.drawer).to_contain_text("tracking service is down")
    shown = user.drawer.text_content()
    saved = user.download("Download run").read_text(encoding="utf-8")
    assert "ConnectionError" in saved
    for text in (shown, saved):
        assert ".py" not in text
        assert "raise " not in text
        assert str(Path(agentsim.__file__).parent) not in text
        assert sys.prefix not in text

    user.open_tab("Mocks")
    user.define_mock("find_order", code)
    user.say(f"A17 {code}")
    user.press("Run")
    expect(user.messages).to_contain_text("could not look up")
    expect(user.rows.filter(has_text="mocked")).to_contain_text("open(")
    assert not marker.exists()

    user.upload(str(secret), json.dumps([str(secret)]).encode())
    expect(user.alert).to_be_visible()
    assert "top secret" not in tab.page.content()


def test_a_visitor_goes_from_a_failure_to_its_cause_a_new_prompt_and_a_higher_rate(tab):
    user = open_scenario(tab, "refunds")
    user.press("Run")
    expect(user.messages).to_contain_text("refunded order A17")
    user.experiment("Why")
    expect(user.group("Cause")).to_contain_text("The cause is step 1")
    expect(user.group("Step 1: the model")).to_be_visible()
    user.experiment("Trials", forks=80)
    expect(user.group("Trials 1")).to_contain_text("It took")
    user.press("What if")
    user.field("Instructions").press("End")
    user.field("Instructions").press_sequentially(" Look the order up first.")
    user.press("Fork with this change")
    expect(user.field("Instructions")).to_have_count(0)
    user.experiment("Trials", forks=80)
    expect(user.group("Trials 2")).to_contain_text(re.compile("new instructions.*It is better"))
    assert inaccessible(tab.page, ".agentsim-gallery") == []


def test_the_lit_card_closes_a_transcript_and_the_planner_asks_about_an_unknown_city(tab):
    user = User(tab.panel())
    user.upload("chat.json", b'[{"role": "user", "content": "From a file."}]')
    expect(user.messages).to_contain_text("From a file.")
    open_scenario(tab, "support")

    user = open_scenario(tab, "trip")
    user.press("Run")
    user.sees("idle")
    user.field("Message").fill("Actually, Paris please")
    user.press("Run")
    expect(user.messages).to_contain_text("Where to? I know Lisbon")


def test_on_a_phone_and_by_keyboard(tab):
    tab.page.set_viewport_size(PHONE)
    user = open_scenario(tab, "trip")
    assert user.drawer.evaluate("box => box.scrollHeight <= box.clientHeight")
    user.press("Run")
    user.sees("idle")
    user.press("Reset")
    user.button(SCENARIOS["trip"].message).press("Enter")
    expect(user.button("Step")).to_be_focused()
    for name in ("Mocks", "Details", "Experiments", "Program", "Repeat guard", "Branches"):
        user.open_tab(name)
        assert inaccessible(tab.page, ".agentsim-gallery") == [], name
    expect(user.group("Differences")).to_contain_text("weather")
    for part in (user.field("Branch"), user.group("Differences").locator(".as-content").last):
        assert part.bounding_box()["width"] > 150

    card = tab.page.get_by_role("button", name=SCENARIOS["trip"].title)
    tab.page.get_by_role("button", name=SCENARIOS["support"].title).press("Tab")
    expect(card).to_be_focused()
    expect(card).to_have_css("outline", "rgb(0, 0, 0) solid 3px")
