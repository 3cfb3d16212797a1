"""The panel as part of a page: large and odd content, the keyboard, labels, sizes and themes."""

import json

from playwright.sync_api import expect

from agentsim import load
from tests.browser.harness import LAPTOP, PROJECTOR

AWKWARD = '<img src="x" onerror="document.title=1"> $x^2$ \\(y\\) **z**'


def test_a_run_downloads_and_opens_again_even_past_jupyters_message_limit(show):
    user = show("def big(): return 'x' * 12_000_000\nsim = once(big)\nsim.run()\nsim")
    file = user.download("Download run")
    assert len(load(file).events[2].output) == 12_000_000
    user.upload("notes.txt", b"no transcript")
    expect(user.alert).to_contain_text("notes.txt")
    user.upload("run.jsonl", file.read_bytes())
    user.is_at(3)
    user.row(2, "recorded").click()
    user.press("Show more")
    expect(user.group("Output")).to_contain_text("11,600,020 more characters")
    assert len(json.loads(user.download("Download all of it").read_text())["Output"]) == 12_000_000
    user.press("Close transcript")
    expect(user.row(2, "real tool")).to_be_visible()


def test_a_long_log_is_paged(show):
    user = show("""
sim = Simulator(Agent(lambda chat: call("count", n=chat.position)), repeats=None)
sim.run("go", max_steps=9_999)
sim""")
    expect(user.rows).to_have_count(80)
    user.press("↑ 14,920 earlier")
    expect(user.button("↓ 60 later")).to_be_attached()
    user.press("First")
    expect(user.rows.first).to_contain_text("user")
    expect(user.rows).to_have_count(80)
    user.step()
    expect(user.rows.last).to_contain_text("10000")


def test_markup_maths_and_odd_values_stay_text(show):
    user = show(f"""
def echo(text: str):
    return {{text: [text, float("nan"), "\\ud800", 10**30]}}
sim = once(echo, text={AWKWARD!r})
sim.run()
sim.cell({AWKWARD!r}, mocks={{echo: one_of(**{{{AWKWARD!r}: 1}})}})""")
    user.say(AWKWARD)
    expect(user.messages).to_contain_text(AWKWARD)
    expect(user.mock("echo", AWKWARD)).to_be_checked()
    user.row(2, "real tool").click()
    for text in (AWKWARD, "NaN", str(10**30)):
        expect(user.group("Output")).to_contain_text(text)
    expect(user.panel.locator("img, mjx-container, .MathJax, strong")).to_have_count(0)


def test_it_works_by_keyboard_and_keeps_keys_from_the_notebook(show, tab):
    user, keys = show("Simulator(support_agent())"), tab.page.keyboard
    user.field("Message").focus()
    keys.type("Where is order A17?")
    keys.press("Enter")
    user.sees("paused")
    user.button("Run call").focus()
    keys.press("Enter")
    user.is_at(1)
    keys.press("s")  # The button that had the focus has gone with its card.
    user.is_at(2)
    keys.press("b")  # In the notebook, this would add a cell.
    user.is_at(1, of=2)
    keys.press("r")
    user.sees("aborted")
    user.field("Search").focus()
    keys.press("Tab")
    for key in ("Home", "ArrowDown", "ArrowDown"):
        keys.press(key)
    expect(user.group("Arguments")).to_contain_text("A17")
    user.panel.get_by_role("tab", name="Details").focus()
    keys.press("ArrowLeft")
    expect(user.group("Tool find_order")).to_be_visible()
    expect(tab.page.locator(".jp-Notebook .jp-Cell")).to_have_count(3)


def test_keys_go_to_the_panel_after_a_click_in_it(user, tab):
    user.step(3)
    for taken, target in ((2, user.rows.first), (1, user.panel.get_by_text("Conversation"))):
        tab.select_cell(0)
        target.click()
        tab.page.keyboard.press("b")
        user.is_at(taken, of=3)
    user.rows.first.click()
    for key, taken in (("ArrowRight", 2), ("ArrowLeft", 1), ("ArrowLeft", 0)):
        tab.page.keyboard.press(key)
        user.is_at(taken, of=3)
    expect(tab.page.locator(".jp-Notebook .jp-Cell")).to_have_count(3)


UNLABELLED = """panel => [...panel.querySelectorAll("button, input, select, textarea")]
    .filter(c => !(c.ariaLabel || (c.matches("button") ? c : c.labels[0])?.textContent))
    .map(control => control.outerHTML)"""
OVERFLOWING = """panel => [...panel.querySelectorAll("button, input, select, textarea, .as-row")]
    .filter(e => e.getBoundingClientRect().right > panel.getBoundingClientRect().right)
    .map(element => element.outerHTML)"""


def test_controls_are_labelled_and_fit_in_both_themes(show, tab):
    user = show('sim = shop()\nsim.run(until="repeat")\nsim.cell(mocks=SCENARIOS["support"].mocks)')
    user.press("Edit arguments")
    user.press("Edit mock for track_parcel")
    expect(user.field("Mock result")).to_be_visible()
    assert user.panel.evaluate(UNLABELLED) == []
    for theme, size, paper in (("Dark", PROJECTOR, 17), ("Light", LAPTOP, 255)):
        tab.set_theme(theme)
        tab.page.set_viewport_size(size)
        expect(user.panel).to_have_css("background-color", f"rgb({paper}, {paper}, {paper})")
        expect(user.button("Download run")).to_be_visible()
        assert user.panel.evaluate(OVERFLOWING) == []
