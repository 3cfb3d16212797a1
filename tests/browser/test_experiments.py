"""The five stages in JupyterLab. The playground's tests have a visitor's whole way through them."""

import re

from playwright.sync_api import expect

REFUNDS = """
demo = SCENARIOS["refunds"]
sim = Simulator({agent}, seed=demo.seed)
sim.run(demo.message)
sim.cell({options})"""
FROM_CODE = REFUNDS.format(
    agent="Sandbox(refund_agent)",
    options='success=lambda run: run.world.refunded == ["A71"], models={"mute": lambda _: "No."}',
)


def test_a_check_from_the_form_and_real_tools_only_when_they_are_allowed(show):
    user = show(REFUNDS.format(agent="demo.agent()", options=""))
    user.press("Experiments")
    user.field("A run is right if").select_option("reply")
    user.field("Which words").fill("a71")
    user.field("Which words").press("Enter")
    expect(user.field("Check")).to_have_text("✖ fails its check")
    stage = user.group("How often does it fail?")
    stage.get_by_label("Runs", exact=True).fill("30")
    expect(stage).to_contain_text(re.compile("30 new runs from step 1.*about 60 model calls"))
    user.press("Measure")
    expect(stage.get_by_role("alert")).to_contain_text(re.compile("has no mock.*Real tools may"))
    stage.get_by_label("Real tools may run").check()
    user.press("Measure")
    expect(stage).to_contain_text(re.compile(r"It failed in \d+ of 30 runs.*0%50%100%.*It took"))
    expect(stage.get_by_role("alert")).to_have_count(0)


def test_a_step_from_details_another_model_and_the_saved_results(show, tab):
    user = show(FROM_CODE)
    user.rows.last.click()
    user.press("Change this step")
    expect(user.field("Start at")).to_have_value("3")
    user.field("Model").select_option("=mute")
    expect(user.field("The change")).to_contain_text("The steps before 3 stay as they were")
    user.field("Start at").select_option("1")
    stage = user.group("Does it hold?")
    expect(stage).to_contain_text("from step 1")
    stage.get_by_label("Runs", exact=True).fill("5")
    user.press("Test the change")
    expect(user.group("With the change")).to_contain_text("0 of 5 pass: 0% (0% to 43%)")
    expect(user.group("Test 1")).to_contain_text("It took")
    expect(tab.output(1).locator(".agentsim-saved")).to_contain_text("0 of 5 pass")
    assert "Use the model mute." in user.download("Download HTML").read_text(encoding="utf-8")


def test_the_rate_grows_as_runs_end_and_stop_ends_them(show, tab):
    user = show("""
import itertools
asked = itertools.count()
async def model(chat):
    if next(asked) >= 2: await asyncio.Event().wait()
    return "fine"
sim = Simulator(Sandbox(lambda: (Agent(model), None)))
sim.run("go")
sim.cell(success=lambda run: True)""")
    user.press("Experiments")
    user.press("Measure")
    expect(user.group("The rate")).to_contain_text("1 of 1 pass")
    expect(user.panel.get_by_role("status", name="Progress")).to_contain_text("1 of 50 runs")
    user.press("Stop")
    expect(user.group("The rate")).to_contain_text("It was stopped")
    spent = re.search(r"It took (\d+) model call", user.group("The rate").inner_text())[1]
    expect(user.button("Measure")).to_be_enabled()
    expect(tab.run_cell(2, "print(next(asked) - 1)")).to_have_text(spent)
