"""Mocks for the current async context."""

import inspect
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from agentsim.adapters.own import OwnAdapter
from agentsim.agents.agent import Agent
from agentsim.agents.tools import Tool
from agentsim.errors import MockError
from agentsim.mocks.catalog import Catalog
from agentsim.mocks.scopes import Block, entered
from agentsim.mocks.table import keyed
from agentsim.recording import Readable


def mock_tools(agent: object, mocks: Mapping[Any, Any]) -> AbstractContextManager[None]:
    """Mock tools of `agent` (an instance, a name or a class) for the calls released in this block.

    Blocks nest and merge, the inner one winning. A task started inside inherits them; no other
    task sees them.
    """
    if isinstance(agent, Readable | Mapping | Tool | int | None) or inspect.isroutine(agent):
        raise MockError(
            "mock_tools takes an agent, its name or its class. For a simulator, use sim.mocks."
        )
    block = Block(agent, keyed(mocks))
    if isinstance(agent, Agent):
        adapter = OwnAdapter(agent)
        catalog = Catalog(adapter.tools, adapter.lists_all_tools)
        for key in block.mocks:
            catalog.check(key, agent)
    return entered(block)
