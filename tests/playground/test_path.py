"""A visitor's whole way from a failure to a measured fix, with one hand and with stray clicks."""

import re

import pytest
from playwright.sync_api import expect

from agentsim.demos import SCENARIOS
from tests.browser.harness import LAPTOP, PHONE, inaccessible, visit
from tests.browser.user import User

RULE = "Look the order up first."


class Mouse:
    def __init__(self, page):
        self.page = page

    def press(self, control):
        control.click()

    def add_the_rule(self, user):
        self.press(user.button(f"Add “{RULE}”"))

    def take_out_the_words(self, user):
        self.press(user.button("Take out the marked words"))


class Keyboard(Mouse):
    def reach(self, control):
        """Press Tab or Shift+Tab, as often as it takes."""
        expect(control).to_be_visible()
        element = control.element_handle()
        where = "it => it === document.activeElement ? 0 : it.compareDocumentPosition(document.activeElement)"  # noqa: E501
        for _ in range(120):
            if not (position := element.evaluate(where)):
                return
            self.page.keyboard.press("Shift+Tab" if position & 4 else "Tab")
        raise AssertionError(f"The keyboard does not reach {control}.")

    def press(self, control):
        expect(control).to_be_enabled()
        self.reach(control)
        self.page.keyboard.press("Space")

    def add_the_rule(self, user):
        self.reach(user.field("The instructions"))
        self.page.keyboard.press("Control+End")
        self.page.keyboard.type(f" {RULE}")


def walk(tab, name, hand):
    """Go through the five stages, and yield the name of each once its result is there."""
    user = User(tab.panel())
    hand.press(tab.page.get_by_role("button", name=SCENARIOS[name].title))
    expect(user.messages).to_contain_text(SCENARIOS[name].message)
    hand.press(user.button("Run"))
    expect(user.field("Check")).to_have_text("✖ fails its check")
    expect(user.rows.last).to_be_in_viewport()
    yield "run"
    hand.press(user.button("Experiments"))
    expect(user.field("Verdict")).to_have_text("✖ This run fails its check.")
    yield "check"
    hand.press(user.button("Measure"))
    expect(user.group("The rate")).to_contain_text("It took")
    expect(user.group("The rate").get_by_label("Conclusion")).to_be_in_viewport()
    yield "rate"

    hand.press(user.button("Reset"))  # a stray click
    user.sees("idle")
    hand.press(user.button("Find out why"))
    answer = user.group("The words" if name == "tidy" else "The step")
    expect(answer).to_contain_text("Always call this first." if name == "tidy" else "is step 1")
    expect(answer).to_be_in_viewport()
    expect(user.row(1, "model")).to_contain_text("the words" if name == "tidy" else "cause")
    yield "why"

    hand.press(user.button("Failure 1"))  # Another two stray clicks.
    expect(user.button("Back")).to_be_enabled()
    hand.press(user.button("Back"))
    expect(user.field("Start at")).to_have_value("1")
    (hand.take_out_the_words if name == "tidy" else hand.add_the_rule)(user)
    expect(user.field("The change")).to_contain_text("out of" if name == "tidy" else RULE)
    yield "change"

    # With 50 runs a side, about one true fix in a hundred is not shown to help.
    for number in (1, 2, 3):
        hand.press(user.button("Test the change"))
        expect(test := user.group(f"Test {number}")).to_contain_text("It took")
        if "No difference" not in test.inner_text():
            break
    expect(test.get_by_label("Conclusion")).to_contain_text("The change helps")
    expect(test.get_by_label("Conclusion")).to_be_in_viewport()
    yield "holds"


@pytest.mark.parametrize(
    ("name", "hand", "viewport"),
    [
        ("refunds", Mouse, PHONE),
        ("refunds", Keyboard, LAPTOP),
        ("tidy", Mouse, LAPTOP),
        ("tidy", Keyboard, LAPTOP),
    ],
)
def test_from_the_failure_to_a_measured_fix(playground, chrome, name, hand, viewport):
    with visit(chrome, playground[0], viewport) as tab:
        User(tab.panel()).sees("paused")
        for stage in walk(tab, name, hand(tab.page)):
            assert not re.search(r"\w=|\w_cause|blame\(", tab.panel().inner_text()), stage
        steps = tab.page.get_by_role("list", name="What to try").get_by_role("listitem")
        expect(steps.filter(has_text="Done:")).to_have_count(4)
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        assert inaccessible(tab.page, ".agentsim-gallery") == []
        assert tab.our_errors == []
