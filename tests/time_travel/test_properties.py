import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsim import Simulator, load
from tests.kit import outputs
from tests.time_travel.generated import World, mock_tables, scripts


def converse(world, script, mocks, order=None):
    """Two turns. With `order`, pending calls are stepped in that random order."""
    sim = Simulator(world.agent(script))
    sim.mocks.update(mocks)
    for message in ("one", "two"):
        sim.say(message)
        while order and sim.pending:
            sim.step(order.choice(sim.pending))
        sim.run()
    return sim


@settings(max_examples=60)
@given(scripts(), mock_tables, st.none() | st.randoms(use_true_random=False))
def test_a_fork_at_any_step_calls_nothing_and_runs_on_to_the_same_end(script, mocks, order):
    world = World()
    with converse(world, script, mocks, order) as sim:
        last = max(event.step for event in sim.events)
        for step in range(1, last + 1, 1 + last // 40):
            world.ran.clear()
            with sim.fork(at=step, later_messages=True) as fork:
                assert world.ran == []
                assert step in [call.step for call in fork.pending] or step == last
                assert all(event.step < step for event in outputs(fork))
                fork.run()
                assert fork.diff(sim).empty
                assert fork.status == sim.status
                assert fork.state == sim.state


@settings(max_examples=60)
@given(scripts(), mock_tables)
def test_a_saved_run_loads_equal_and_replays_without_a_call(tmp_path_factory, script, mocks):
    world, path = World(), tmp_path_factory.mktemp("run") / "run.jsonl"
    with converse(world, script, mocks) as sim:
        sim.save(path)
        recording = load(path)
        pd.testing.assert_frame_equal(recording.timeline, sim.timeline)
        assert recording.events == sim.events
        world.ran.clear()
        for agent in (None, world.agent(script)):
            with Simulator.replay(recording, agent=agent) as replay:
                replay.run()
                assert (replay.status, replay.state, world.ran) == (sim.status, sim.state, [])
                assert replay.diff(recording).empty
                with replay.fork(at=(len(sim.events) + 3) // 4) as fork:
                    fork.run()
                    assert fork.diff(recording).empty
        with Simulator.replay(recording, agent=world.agent(script), real_tools=True) as drift:
            drift.run()
            assert (drift.divergences, drift.diff(recording).empty) == ([], True)
            assert all(kind == "tool" for kind, _ in world.ran)
