"""Why, What if and Trials, in JupyterLab. The playground's tests have a visitor's whole way."""

import re

from playwright.sync_api import expect

REFUNDS = """
demo = SCENARIOS["refunds"]
sim = Simulator({agent}, seed=demo.seed)
sim.run(demo.message)
sim.cell({options})"""


def test_success_from_the_form_and_real_tools_only_when_they_are_allowed(show):
    user = show(REFUNDS.format(agent="demo.agent()", options=""))
    user.open_tab("Experiments")
    user.field("Success when").select_option("reply")
    user.field("Which words").fill("a71")
    user.press("Trials")
    user.field("Forks").fill("60")
    spending = user.panel.get_by_role("note", name="Spending")
    expect(spending).to_contain_text(re.compile("60 forks from step 1.*about 120 model calls"))
    user.press("Start")
    expect(user.alert).to_contain_text(re.compile("_order'.* has no mock.*tick \"Real tools"))
    user.press("Trials")
    user.field("Forks").fill("60")
    user.field("Real tools may run, in every fork").check()
    user.press("Start")
    expect(user.group("Trials 1")).to_contain_text(re.compile(r"\d+ of 60: \d+%, from .*It took"))
    user.press("Failure 1")
    expect(user.rows.nth(2)).to_contain_text(re.compile("replayed.*A17"))


def test_success_from_code_and_another_model(show):
    options = (
        'success=lambda run: run.world.refunded == ["A71"], models={"mute": lambda chat: "No."}'
    )
    user = show(REFUNDS.format(agent="Sandbox(refund_agent)", options=options))
    user.rows.nth(1).click()
    user.press("What if")
    user.field("Model").select_option("=mute")
    user.press("Fork with this change")
    expect(user.panel).to_contain_text("from step 1")
    user.experiment("Trials", forks=5)
    expect(user.group("Trials 1")).to_contain_text("0 of 5: 0%, from 0% to 43%")


def test_the_rate_grows_as_trials_end_and_stop_ends_them(show, tab):
    user = show("""
import itertools
asked = itertools.count()
async def model(chat):
    if next(asked) >= 1: await asyncio.Event().wait()
    return "fine"
sim = Simulator(Sandbox(lambda: (Agent(model), None)))
sim.say("go")
sim.cell(success=lambda run: True)""")
    user.experiment("Trials", forks=50)
    expect(user.group("Trials 1")).to_contain_text(re.compile("1 of 1: 100%.*1 of 50 have ended"))
    user.press("Stop")
    expect(user.group("Trials 1")).to_contain_text("Stopped.")
    spent = re.search(r"It took (\d+) model call", user.group("Trials 1").inner_text())[1]
    expect(user.button("Trials")).to_be_enabled()
    expect(tab.run_cell(2, "print(next(asked), sim.status)")).to_have_text(f"{spent} paused")
