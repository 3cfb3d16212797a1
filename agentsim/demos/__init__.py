"""Agents to explore. None needs a key: each model is a function that reacts to tool results."""

from collections.abc import Mapping
from types import MappingProxyType

from agentsim.demos import build, support, tickets, trip
from agentsim.demos.build import build_agent
from agentsim.demos.scenario import Scenario
from agentsim.demos.support import support_agent
from agentsim.demos.tickets import ticket_agent
from agentsim.demos.toolsets import StandInToolset, WaitingTool
from agentsim.demos.trip import trip_agent

SCENARIOS: Mapping[str, Scenario] = MappingProxyType(
    {
        "support": support.SCENARIO,
        "trip": trip.SCENARIO,
        "tickets": tickets.SCENARIO,
        "build": build.SCENARIO,
    }
)

__all__ = [
    "SCENARIOS",
    "Scenario",
    "StandInToolset",
    "WaitingTool",
    "build_agent",
    "support_agent",
    "ticket_agent",
    "trip_agent",
]
