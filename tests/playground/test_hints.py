"""A hint ticks a step only when it has happened."""

import asyncio

import pytest

from agentsim import Simulator
from agentsim.demos import SCENARIOS
from agentsim.notebook.gallery import hints
from agentsim.simulator.controls import core_of


@pytest.fixture
def start():
    cells = []

    def start(name):
        scenario = SCENARIOS[name]
        cells.append(cell := Simulator(scenario.agent()).cell(mocks=scenario.mocks))
        cell.mocks.clear()
        hint = hints.Hint(scenario, cell, lambda: None)
        cell.say(scenario.message)

        def steps(field="done"):
            core_of(cell).portal.block(asyncio.sleep(0))  # The hint has now had its turn.
            return [step[field] for step in hint.describe()]

        return cell, steps

    yield start
    for cell in cells:
        cell.close()


def test_a_run_a_mock_and_a_run_that_used_it(start):
    cell, ticks = start("support")
    cell.step()
    cell.stop()
    cell.reset()
    assert ticks() == [False, False, False]
    cell.run(SCENARIOS["support"].message)
    assert ticks() == [True, False, False]
    cell.mocks.choose("track_parcel", "lost")
    assert ticks() == [True, True, False]
    cell.reset()
    cell.run("Hello")
    assert ticks() == [True, True, False]
    cell.run(SCENARIOS["support"].message)
    assert ticks() == [True, True, True]
    cell.reset()
    assert ticks() == [True, True, True]


@pytest.mark.parametrize("name", ["refunds", "tidy"])
def test_a_change_is_ticked_only_when_it_was_shown_to_be_better(start, monkeypatch, name):
    reached = set()
    monkeypatch.setattr(hints, "milestones", lambda cell: reached)
    cell, steps = start(name)
    cell.run()
    for milestone, done in (("rate", 2), ("why", 3), ("tested", 3), ("better", 4)):
        reached.add(milestone)
        core_of(cell).settings.listeners.notify()
        assert steps() == [True] * done + [False] * (4 - done)
        assert ("not shown to be better" in steps("text")[-1]) == (milestone == "tested")
