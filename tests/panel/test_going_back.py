"""Back and the scrubber show the log at once, and the agent then comes to just that place."""

import pytest

from agentsim import (
    Adapter,
    Agent,
    Chat,
    Conversation,
    Reply,
    ScriptedModel,
    Simulator,
    Target,
    call,
)
from agentsim.demos import SCENARIOS
from agentsim.simulator import pending_rewind


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr(pending_rewind, "PAUSE", 600)


def played(connect, name):
    remote = connect(SCENARIOS[name].agent(), seed=1)
    for _ in range(2):
        remote.ask("say", text=SCENARIOS[name].message)
        remote.ask("run")
    return remote


def seen(remote):
    rows = [(row.get("step"), row.get("tool"), row["text"]) for row in remote.rows()]
    return rows, set(remote.screen["cards"]), remote.screen["travel"], remote.status


def back(remote, times):
    for _ in range(times):
        remote.start("back")
    remote.ask("refresh")


def go_to(remote, at):
    """Let go of the scrubber, as the page does: with no wait for the agent."""
    remote.start("go_to", at=at)
    remote.ask("refresh")


def catch_up(remote):
    assert remote.screen["status"]["catching_up"]
    remote.ask("pause")
    assert "catching_up" not in remote.screen["status"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_what_the_scrubber_shows_at_once_is_where_the_agent_arrives(connect, name):
    remote = played(connect, name)
    end = remote.screen["travel"]["end"]
    for at in (*range(end - 1, 0, -2), *range(2, end, 3)):
        dragged = remote.dragged_to(at)
        go_to(remote, at)
        assert remote.rows()[-len(dragged) :] == dragged, at
        shown, run = seen(remote), remote.screen["run"]
        catch_up(remote)
        assert (seen(remote), remote.screen["run"]) == (shown, run), at


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("times", [2, 5, 9])
def test_quick_clicks_come_to_the_same_place_as_slow_ones(connect, name, times):
    quick = played(connect, name)
    slow = connect(quick.cell.fork().cell())  # In a second run, threads may end in another order.
    assert seen(slow) == seen(quick)
    back(quick, times)
    shown = seen(quick)
    catch_up(quick)
    for _ in range(times):
        back(slow, 1)
        slow.ask("pause")
    assert seen(quick)[:2] == seen(slow)[:2] == shown[:2]
    assert len(quick.cell.branches) == 1


def test_a_step_in_code_or_a_fork_waits_for_the_agent(shop):
    shop.step(4)
    back(shop, 2)
    with shop.cell.fork() as fork:
        assert fork.pending[0].step == 3
    back(shop, 1)
    shop.cell.step()
    assert shop.cell.pending[0].step == 3


def test_back_keeps_what_a_fork_has_changed(connect):
    agent = Agent(ScriptedModel([call("ping"), "done"]), instructions="Old.")
    sim = Simulator(agent)
    sim.run("go")
    sim.rewind(1, instructions="New.").run()
    remote = connect(sim.cell())
    back(remote, 1)
    catch_up(remote)
    assert sim.pending[0].chat.messages[0]["content"] == "New."
    assert (sim.stale_replies, remote.screen["changes"]) == ([], ["new instructions from step 1"])


def test_the_scrubber_stays_put_where_a_later_step_has_come_up_and_an_earlier_has_not(connect):
    sim = Simulator(SCENARIOS["trip"].agent())
    sim.say(SCENARIOS["trip"].message)
    for step in range(1, 8):  # One by one: in a run, the sub-agents' threads end in any order.
        sim.step(step)
    for tool in ("get_forecast", "find_room", "find_train"):
        sim.step(tool)
    sim.run()
    remote = connect(sim.cell())
    go_to(remote, 10)
    catch_up(remote)
    assert [pending.step for pending in sim.pending] == [10, 11, 13]
    assert remote.screen["travel"] == {"at": 10, "end": 15}


class OneAtATime(Conversation):
    async def turn(self, text, gate):
        async def ask():
            return Reply(calls=[call("a"), call("b"), call("c")])

        for request in (await gate.model(Chat([]), ask)).calls:
            await gate.tools([(request, Target(run=lambda arguments: "done"))])


class Sequential(Adapter):
    def start(self):
        return OneAtATime()


def test_the_scrubber_is_not_past_calls_that_the_loop_has_yet_to_start(connect):
    remote = connect(Sequential())
    remote.ask("say", text="Go.")
    for step in (1, 2, 3, 4):
        assert (remote.cell.pending[0].step, remote.screen["travel"]["at"]) == (step, step)
        remote.step(1)
