"""Take the manual's screenshots in a real JupyterLab.

python -m docs.images.take             the pictures in this folder
python -m docs.images.take --all DIR   every state in both themes, to look through
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.harness import LAPTOP, PROJECTOR, browser, serve
from tests.browser.user import User

CELLS = [
    """import asyncio
from agentsim import Agent, HumanModel, Simulator, call
from agentsim.demos import SCENARIOS, support_agent
sim = Simulator(support_agent())""",
    'sim.cell("carrier", mocks=SCENARIOS["support"].mocks)',
    "Simulator(Agent(HumanModel(), tools=support_agent().tools, name='support'))",
    """async def writer(chat):
    if not chat.position:
        return [call("support", request=f"Where is {order}?") for order in ("B42", "C03")]
    if chat.position == 1 and not failed:
        failed.append(True)
        raise ConnectionError("the model's server did not answer")
    chat.stream("Your kettle is on its way, and the bookshelf")
    await asyncio.Event().wait()
failed = []
Simulator(Agent(writer, tools=[support_agent().as_tool()], name="desk"))""",
]
TRANSCRIPT = [
    {"role": "user", "content": "Is it raining in Oslo?"},
    {
        "role": "assistant",
        "tool_calls": [
            {"id": "1", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
        ],
    },
    {"role": "tool", "tool_call_id": "1", "content": '{"rain": true}'},
    {"role": "assistant", "content": "Yes, take an umbrella."},
]
TIDY = """from agentsim import Sandbox, Simulator
from agentsim.demos import SCENARIOS, tidy_agent
storage = Simulator(Sandbox(tidy_agent))
storage.run("Tidy my account.")
storage.cell("tidy", success=SCENARIOS["tidy"].success)"""
MANUAL = {"overview": "panel", "diff": "panel-branches"}


def support_states(user):
    """Brings the panel into each state in turn, and yields its name."""
    yield "empty"
    user.choose("track_parcel", "real")
    user.say("Where is my order B42?")
    user.press("Run")
    user.sees("idle")
    user.say("And my order A17?")
    user.step(7)
    yield "repeat"
    user.press("Edit arguments")
    user.field("Arguments").fill('{"tracking": ')
    user.press("Apply")
    expect(user.alert).to_be_visible()
    yield "arguments"
    user.press("Cancel")
    user.press("Run")
    user.sees("aborted")
    user.rows.filter(has_text="ConnectionError").last.click()
    expect(user.group("Traceback")).to_be_visible()
    yield "aborted"
    user.panel.get_by_role("button", name="Go back to the first call").click()
    user.sees("paused")
    user.open_tab("Mocks")
    user.choose("track_parcel", "lost")
    user.step(2)
    yield "overview"
    user.press("Run")
    user.sees("idle")
    user.open_tab("Branches")
    expect(user.group("Differences")).to_contain_text("differences")
    yield "diff"
    user.rows.last.click()
    expect(user.group("What the model saw")).to_contain_text("on offer")
    yield "chat"
    user.open_tab("Repeat guard")
    yield "guard"
    user.open_tab("Python")
    expect(user.group("Python source")).to_be_visible()
    yield "python"
    user.open_tab("Mocks")
    user.press("Edit mock for track_parcel")
    expect(user.field("Mock result")).to_be_visible()
    yield "editor"
    user.upload("notes.txt", b"no transcript")
    expect(user.alert).to_be_visible()
    yield "error"
    user.upload("weather.json", json.dumps(TRANSCRIPT).encode())
    user.define_mock("weather", '{"rain": false}')
    user.press("Reset")  # A transcript opens at its end.
    user.sees("paused")
    user.press("Run")
    user.sees("diverged")
    yield "diverged"


def human_states(user):
    user.say("Where is my order B42?")
    user.field("Add a tool call").select_option("find_order")
    yield "human"


def team_states(user):
    user.say("Where are B42 and C03?")
    user.step()
    yield "parallel"
    user.press("Run")
    user.sees("failed")
    yield "failed"
    user.press("Step")
    expect(user.messages).to_contain_text("bookshelf")
    yield "streaming"


def take_for_manual(server, chrome):
    # Tall, so that the notebook does not cut the panel off. The panes would grow with it.
    viewport, panes = {"width": 1400, "height": 1200}, ".as-panes {{ height: {}em !important }}"
    with server.open(chrome, CELLS[:2], viewport, device_scale_factor=1.5) as tab:
        tab.page.add_style_tag(content=panes.format(26))
        tab.run_all()
        user = User(tab.panel())
        for state in support_states(user):
            if state in MANUAL:
                tab.page.mouse.move(0, 0)
                user.panel.screenshot(path=Path(__file__).with_name(f"{MANUAL[state]}.png"))
            if state == list(MANUAL)[-1]:
                break
    with server.open(chrome, [TIDY], viewport, device_scale_factor=1.5) as tab:
        tab.page.add_style_tag(content=panes.format(38))
        tab.run_all()
        user = User(tab.panel())
        user.press("Experiments")
        user.press("Find out why")
        expect(user.group("The words")).to_be_in_viewport()
        tab.page.mouse.move(0, 0)
        user.panel.screenshot(path=Path(__file__).with_name("panel-cause.png"))


def take_all(server, chrome, viewport, folder):
    for theme in ("Dark", "Light"):
        with server.open(chrome, CELLS, viewport) as tab:
            tab.set_theme(theme)
            tab.run_all()
            for index, states in enumerate((support_states, human_states, team_states)):
                user = User(tab.panel(index))
                for state in states(user):
                    user.panel.evaluate("panel => panel.scrollIntoView()")
                    tab.page.screenshot(path=folder / theme.lower() / f"{state}.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--all", type=Path, metavar="DIR")
    parser.add_argument("--projector", action="store_true", help="with --all: 1024 by 768")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        serve("lab", folder) as server,
        browser(shutil.which("chromium")) as chrome,
    ):
        if options.all is None:
            take_for_manual(server, chrome)
        else:
            take_all(server, chrome, PROJECTOR if options.projector else LAPTOP, options.all)


if __name__ == "__main__":
    main()
