"""Panels among the cells of a JupyterLab notebook."""

import re

from playwright.sync_api import expect

from tests.browser.user import User

SETUP = """
from ipywidgets.widgets.widget import _instances
from agentsim import Agent, Simulator, call, one_of

def find_order(order_id: str):
    return "from the real tool"

def model(chat):
    return call("find_order", order_id=str(chat.position))

sim = Simulator(Agent(model, tools=[find_order]))
sim.say("go")
"""
TWO_STEPS = """
sim.step(); sim.step()
print("code saw", sim.events[-1].output)
"""
NAMED = f"""cell = sim.cell("a", mocks={{find_order: one_of(one="from A1", two="from A2")}})
{TWO_STEPS}cell"""
UNNAMED = f"{TWO_STEPS}sim"
COUNTS = "print(len(_instances), len(sim._core.settings.listeners.all))"


def test_two_cells_on_one_simulator_each_see_only_their_own_mocks(lab, chrome):
    with lab.open(chrome, [SETUP, NAMED, UNNAMED, TWO_STEPS, COUNTS]) as tab:
        tab.run_all()
        a, b = (User(tab.output(index).locator(".as-panel")) for index in (1, 2))
        expect(tab.output(1)).to_contain_text("code saw from A1")
        expect(tab.output(2)).to_contain_text("code saw from the real tool")
        expect(tab.output(4)).to_have_text("4 4")
        a.is_at(6)
        b.is_at(6)
        a.choose("find_order", "two")
        b.define_mock("find_order", "from B")

        def each_button_uses_its_own():
            for user, other, answer in ((a, b, "from A2"), (b, a, "from B")):
                user.step(2)
                expect(user.rows.last).to_contain_text(re.compile(f"mocked.*{answer}"))
                expect(other.rows.last).to_contain_text(answer)

        each_button_uses_its_own()
        for index, answer in ((1, "from A2"), (2, "from B"), (3, "from the real tool")) * 2:
            expect(tab.run_cell(index)).to_contain_text(f"code saw {answer}")
        a.is_at(22)
        b.is_at(22)
        expect(a.mock("find_order", "two")).to_be_checked()
        each_button_uses_its_own()

        expect(tab.run_cell(4)).to_have_text("4 4")
        tab.run_cell(1, "pass")
        expect(tab.run_cell(4)).to_have_text("2 2")
        assert tab.our_errors == []


def test_a_cell_that_makes_its_simulator_keeps_its_clicks(lab, chrome):
    with lab.open(chrome, [f"{SETUP}sim"]) as tab:
        user = User(tab.run_cell(0).locator(".as-panel"))
        user.define_mock("find_order", "typed")
        pause = user.group("Tool find_order").get_by_role("checkbox")
        pause.check()
        user.step()
        tab.run_cell(0)
        user.is_at(0)
        expect(pause).to_be_checked()
        user.step(2)
        expect(user.rows.last).to_contain_text("typed")
        assert tab.our_errors == []


def test_a_second_view_and_a_reloaded_page_catch_up(lab, chrome):
    with lab.open(chrome, [SETUP, "sim"]) as tab:
        tab.run_all()
        first, second = User(tab.panel(0)), User(tab.panel(1))
        first.step(2)
        tab.command("docmanager:save")
        first.step()
        tab.page.reload()
        tab.wait_for_kernel()
        first.is_at(3)
        first.step()
        tab.select_cell(1)
        tab.command("notebook:create-output-view")
        second.is_at(4)
        second.step()
        first.is_at(5)
        expect(first.rows).to_have_count(9)
        assert tab.our_errors == []
