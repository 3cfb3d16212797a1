"""Agents to explore. None needs a key: each model is a function that reacts to tool results."""

from collections.abc import Mapping
from types import MappingProxyType

from agentsim.demos import support
from agentsim.demos.scenario import Scenario
from agentsim.demos.support import support_agent

SCENARIOS: Mapping[str, Scenario] = MappingProxyType({"support": support.SCENARIO})

__all__ = ["SCENARIOS", "Scenario", "support_agent"]
