"""A program that asks a model in several roles has a name for each."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsim import Simulator, adapt, load, mock_tools
from tests.kit import WAIT, outputs
from tests.transport.kit import HI, chat, saved

CHECKER = "main:role2"


def look():
    return "real"


@pytest.fixture
def ask(server):
    httpx, server.answer = (
        pytest.importorskip("httpx"),
        lambda seen: chat(seen.body["messages"][0]["content"]),
    )

    def ask(instructions, messages=HI):
        body = {"model": "m", "messages": [{"role": "system", "content": instructions}, *messages]}
        return httpx.post(f"{server.url}/chat/completions", json=body).json()["choices"][0][
            "message"
        ]["content"]

    return ask


@pytest.fixture
def checked(ask):
    def main(text):
        return [ask(role) for role in ("Agent.", "Checker.", "Agent.", "Checker.")]

    return main


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"at": 1, "instructions": "New."}, ["New.", "Checker.", "New.", "Checker."]),
        ({"at": 2, "instructions": "New."}, ["Agent.", "New.", "Agent.", "New."]),
        ({"at": 3, "instructions": {CHECKER: "New."}}, ["Agent.", "Checker.", "Agent.", "New."]),
    ],
)
def test_a_change_reaches_only_the_role_that_acts(checked, change, expected):
    with Simulator(checked) as sim:
        sim.run("Hi.")
        with sim.fork(**change) as fork:
            fork.run()
    assert (fork.result, list(fork.model_calls.agent)) == (expected, ["main", CHECKER] * 2)


def test_a_run_that_was_saved_with_every_call_under_main_resumes(checked):
    with Simulator(checked) as sim:
        sim.run("Hi.")
    old = load(saved(sim).replace(CHECKER.encode(), b"main"))
    with Simulator.resume(old, checked) as whole:
        assert (whole.result, whole.stale_replies) == (sim.result, [])
    with Simulator.resume(old, checked, at=2, instructions="New.") as changed:
        changed.run()
    assert changed.result == ["Agent.", "New.", "Agent.", "New."]


def test_a_conversation_keeps_its_role_when_its_instructions_change(ask):
    def main(text):
        messages = list(HI)
        for minute in range(3):
            messages += [
                {"role": "assistant", "content": ask(f"It is 9:0{minute}.", messages)},
                *HI,
            ]
            ask("Checker.")

    with Simulator(main) as sim:
        sim.run("Hi.")
    assert list(sim.model_calls.agent) == ["main", CHECKER] * 3


def test_roles_that_start_side_by_side_keep_their_names_in_a_fork(ask):
    runs = itertools.count()

    def main(text):
        first, may_go = next(runs) % 2, threading.Event()

        def work(number):
            assert number == first or may_go.wait(WAIT)
            return ask(f"Role {number}.")

        with ThreadPoolExecutor() as pool:
            both = [pool.submit(work, number) for number in range(2)]
            threading.Timer(0.05, may_go.set).start()
            return [each.result() for each in both]

    with Simulator(main) as sim:
        sim.run("Hi.")
        with sim.fork() as fork:
            names = [{event.text: event.agent for event in run.events} for run in (sim, fork)]
    assert (names[0], fork.result) == (names[1], ["Role 0.", "Role 1."])


@pytest.mark.parametrize("way", ["qualified", "block"])
def test_a_mock_of_the_programs_tool_holds_in_every_role(ask, server, way):
    server.answer = lambda seen: chat("", ("look", {}))

    def main(text):
        return [(ask(role), look())[1] for role in ("Agent.", "Checker.")]

    with (
        Simulator(adapt(main, tools=[look])) as sim,
        mock_tools("main", {look: "mock"} if way == "block" else {}),
    ):
        sim.mocks.update({"main.look": "mock"} if way == "qualified" else {})
        sim.run("Hi.")
    assert [(e.agent, e.output) for e in outputs(sim)] == [("main", "mock"), (CHECKER, "mock")]
