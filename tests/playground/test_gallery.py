"""The playground in a real browser, as a visitor uses it."""

import json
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


def card(tab, name):
    return tab.page.get_by_role("button", name=SCENARIOS[name].title)


def ticks(tab):
    steps = tab.page.get_by_role("list", name="What to try").get_by_role("listitem")
    return steps.filter(has_text="Done:")


def open_scenario(tab, name):
    card(tab, name).click(position={"x": 6, "y": 40})  # far from its title
    user = User(tab.panel())
    expect(card(tab, name)).to_have_attribute("aria-pressed", "true")
    expect(user.messages).to_contain_text(SCENARIOS[name].message)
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
    expect(ticks(tab)).to_have_count(1)
    card(tab, "support").click()
    user.choose("track_parcel", "lost")
    expect(ticks(tab)).to_have_count(2)
    user.sees("aborted")  # A second click on its card has kept the run.
    ask_again(user, "support")
    expect(user.messages).to_contain_text("refunded €39")
    expect(ticks(tab)).to_have_count(3)

    for name, real_ending, tool, mock, mocked_ending in [
        ("trip", "comes to €149", "get_forecast", "storm", "another weekend"),
        ("tickets", "paid €36", "charge_card", "timeout", "paid €72"),
        ("build", "gave up", "install", "resolves", "all 12 tests pass"),
    ]:
        user = open_scenario(tab, name)
        expect(ticks(tab)).to_have_count(0)
        user.press("Run")
        expect(user.messages).to_contain_text(real_ending)
        user.choose(tool, mock)
        ask_again(user, name)
        expect(user.messages).to_contain_text(mocked_ending)

    user = open_scenario(tab, "support")
    expect(user.messages).to_contain_text("refunded €39")
    expect(user.mock("track_parcel", "lost")).to_be_checked()
    expect(ticks(tab)).to_have_count(3)
    expect(tab.page.get_by_role("tab", name="Python")).to_have_count(0)
    assert "cell playground" not in tab.page.locator("body").inner_text()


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


def test_the_panel_gets_the_screen_on_a_laptop_and_a_phone_and_keys_work(tab):
    page = tab.page
    page.set_viewport_size({"width": 1366, "height": 768})
    card(tab, "build").press("Tab")
    expect(card(tab, "refunds")).to_be_focused()
    expect(card(tab, "refunds")).to_have_css("outline", "rgb(0, 0, 0) solid 3px")
    page.keyboard.press("Enter")
    user = User(tab.panel())
    expect(user.messages).to_contain_text(SCENARIOS["refunds"].message)
    expect(page.get_by_role("button", pressed=True).first).to_be_focused()
    assert tab.panel().bounding_box()["y"] <= 170
    page.emulate_media(color_scheme="dark")
    assert inaccessible(page, ".agentsim-gallery") == []

    page.emulate_media(color_scheme="light")
    page.set_viewport_size(PHONE)
    user = open_scenario(tab, "trip")
    assert tab.panel().bounding_box()["y"] <= 230
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    for part in (user.button("Run"), user.panel.get_by_role("listbox", name="Events")):
        box = part.bounding_box()
        assert 0 < box["y"] < box["y"] + box["height"] <= PHONE["height"]
    assert user.drawer.evaluate("box => box.scrollHeight <= box.clientHeight")
    user.press("Run")
    user.sees("idle")
    user.press("Reset")
    user.button(SCENARIOS["trip"].message).press("Enter")
    expect(user.button("Step")).to_be_focused()
    for name in user.panel.get_by_role("tab").all():
        name.click()
        assert inaccessible(page, ".agentsim-gallery") == [], name.inner_text()
    user.open_tab("Branches")
    expect(user.group("Differences")).to_contain_text("weather")
    for part in (user.field("Branch"), user.group("Differences").locator(".as-content").last):
        assert part.bounding_box()["width"] > 150

    with page.expect_popup() as opened:
        page.get_by_role("link", name="Read the course").click()
    opened.value.get_by_role("link", name="2. Mocks").first.click()
    expect(opened.value.get_by_role("heading", level=1)).to_contain_text("2.")
