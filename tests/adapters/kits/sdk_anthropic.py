from functools import partial

from tests.adapters.kits import sdk
from tests.adapters.kits.sdk import LENIENT, REQUEST, as_tool, ask, bare, in_a_block, tool

__all__ = ["LENIENT", "REQUEST", "as_tool", "ask", "bare", "in_a_block", "tool"]

HOSTED = "web_search"
agent = partial(sdk.agent, "anthropic")
late_hosted = partial(sdk.agent, "anthropic", hosted=True)
