"""Agents to explore. None needs a key: each model is a function that reacts to tool results.

Two parts make calls overlap on demand:

- `WaitingTool(name="work")`: A tool of one argument, `job`, whose calls wait. `waiting` lists the
  jobs; `wait_for(*jobs)` blocks until they have started; `finish(job)` ends one, and `finish()`
  all.
- `StandInToolset()`: Has a `WaitingTool` as `tool`, whose calls fail if the toolset closes under
  them. `is_open`; `history` lists each `"open"` and `"close"`.

A `Scenario` in `SCENARIOS` has `agent` (a function that makes it), `message` (what to say first),
`mocks` (a `one_of` per tool, whose first option starts switched on), a `title`, `summary` and
`hint` to show, and for experiments, `success`, `models`, `seed`, `hint_is_a_fix` and `suggestion`.
"""

from collections.abc import Mapping
from types import MappingProxyType

from agentsim.demos import build, refunds, support, tickets, tidying, trip
from agentsim.demos.build import build_agent
from agentsim.demos.refunds import refund_agent
from agentsim.demos.returns import returns_agent
from agentsim.demos.scenario import Scenario
from agentsim.demos.support import support_agent
from agentsim.demos.tickets import ticket_agent
from agentsim.demos.tidying import tidy_agent
from agentsim.demos.toolsets import StandInToolset, WaitingTool
from agentsim.demos.trip import trip_agent

SCENARIOS: Mapping[str, Scenario] = MappingProxyType(
    {
        "support": support.SCENARIO,
        "trip": trip.SCENARIO,
        "tickets": tickets.SCENARIO,
        "build": build.SCENARIO,
        "refunds": refunds.SCENARIO,
        "tidy": tidying.SCENARIO,
    }
)

__all__ = [
    "SCENARIOS",
    "Scenario",
    "StandInToolset",
    "WaitingTool",
    "build_agent",
    "refund_agent",
    "returns_agent",
    "support_agent",
    "ticket_agent",
    "tidy_agent",
    "trip_agent",
]
