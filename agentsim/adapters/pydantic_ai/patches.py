"""All that is changed in Pydantic AI. Its FastMCP client's part is in `common/fastmcp.py`."""

from pydantic_ai import Agent, Tool

from agentsim.adapters.common.patching import Patch, as_a_key
from agentsim.adapters.pydantic_ai.hooks import find, iterate

PATCHES = [
    Patch(Agent, "iter", iterate, find, "Each run gets our capability, a sub-agent's too."),
    as_a_key(Tool),
]
