"""Plays a recorded model against today's tools, and fails if a result or a request has changed.

No model is called. A result that was mocked or given by hand comes from MOCKS or from the
recording; every other tool runs for real.
"""

from pathlib import Path

from agentsim import Simulator, load
from agentsim.demos import support_agent

RECORDING = Path(__file__).with_suffix(".jsonl")
MOCKS = {
    'track_parcel': ConnectionError('down'),
}


def test_exported():
    with Simulator.replay(load(RECORDING), agent=support_agent(), real_tools=True) as sim:
        sim.mocks.update(MOCKS)
        sim.run(max_steps=None)

        assert not sim.divergences, sim.reason
        assert sim.error is None
        sim.expect.same_requests()
        sim.expect.called('find_order', times=1)
        sim.expect.called('track_parcel', times=7)
