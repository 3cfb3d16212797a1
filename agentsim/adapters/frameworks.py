"""Which adapter an object needs."""

from typing import Any

from agentsim.adapters.own import OwnAdapter
from agentsim.agents.agent import Agent
from agentsim.engine.adapter import Adapter
from agentsim.errors import UsageError


def adapt(agent: object, **options: Any) -> Adapter:
    """`agent` with what its framework needs to run it, ready for `Simulator`."""
    if isinstance(agent, Agent | Adapter) and not options:
        return agent if isinstance(agent, Adapter) else OwnAdapter(agent)
    raise UsageError(f"Cannot simulate a {type(agent).__name__}. Give an Agent or an Adapter.")
