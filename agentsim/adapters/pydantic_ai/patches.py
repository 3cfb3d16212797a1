"""Lists all that the adapter patches in Pydantic AI, and what else it relies on.

FastMCP's part is in `common/fastmcp.py`.
"""

from pydantic_ai import Agent, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import Model, _request_timeout
from pydantic_ai.toolsets import WrapperToolset

from agentsim.adapters.pydantic_ai.hooks import (
    GatedCapability,
    GatedToolset,
    find_parent_run,
    iterate,
)
from agentsim.adapters.pydantic_ai.models import GatedModel
from agentsim.hooks.patching import Patch, as_a_key
from agentsim.hooks.shapes import Use, attributes, overrides

PATCHES = [
    Patch(
        Agent,
        "iter",
        iterate,
        find_parent_run,
        "Each run gets our capability, a sub-agent's too.",
        "async generator (self, *, capabilities, infer_name)",
    ),
    as_a_key(Tool),
]
_REQUEST = "self, messages, model_settings, model_request_parameters"
# An override of a method that is gone would never be called, and its calls would not be held.
USES = [
    *overrides(
        AbstractCapability,
        GatedCapability,
        get_ordering="(self)",
        get_wrapper_model="(self, model)",
        get_wrapper_toolset="(self, toolset)",
        on_tool_execute_error="async (self, ctx, *, error)",
    ),
    *overrides(WrapperToolset, GatedToolset, call_tool="async (self, name, tool_args, ctx, tool)"),
    *overrides(
        Model,
        GatedModel,
        request=f"async ({_REQUEST})",
        request_stream=f"async generator ({_REQUEST}, run_context)",
        _start_request_deadline="(self)",
    ),
    Use(_request_timeout, "start_request_deadline", "(model, model_settings, *, stream)"),
    *attributes(AbstractCapability, "apply get_native_tools"),
    *attributes(Agent, "root_capability toolsets"),
]
