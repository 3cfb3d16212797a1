"""An MCP server's tools, which have no function in the script. They are held in the MCP client."""

import importlib
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.child.run import PipedRun
from agentsim.child.tool_calls import ToolCall
from agentsim.hooks.patching import Patch
from agentsim.log.values import as_text, capture


class McpTools:
    def __init__(self, run: PipedRun) -> None:
        self._run = run
        self.names: set[str] = set()
        """Those that a server has listed."""

    def patches(self, module: ModuleType) -> list[Patch]:
        def is_on() -> bool | None:
            return self._run.pipe.is_open or None

        session, why = module.ClientSession, "A call of a server's tool is a step."
        return [
            Patch(session, "list_tools", self._list, is_on, why, "async (self)", True),
            Patch(session, "call_tool", self._call, is_on, why, "async (self, name)", True),
        ]

    async def _list(self, _: bool, original: Any, *args: Any, **options: Any) -> Any:
        listed = await original(*args, **options)
        self.names.update(tool.name for tool in listed.tools)
        return listed

    async def _call(
        self, _: bool, original: Any, session: Any, name: str, *args: Any, **options: Any
    ) -> Any:
        arguments = (args[0] if args else options.get("arguments")) or {}
        call = ToolCall(self._run, [name], None, partial(original, session, name, *args, **options))
        result = await call.amake(arguments)
        return result if hasattr(result, "model_dump") else _as_a_servers(result)


def _as_a_servers(value: Any) -> Any:
    """Return a mock's value, or the guard's words, as the result that the client expects."""
    is_whole = isinstance(value, dict) and isinstance(value.get("content"), list)
    whole = value if is_whole else {"content": [{"type": "text", "text": as_text(capture(value))}]}
    return importlib.import_module("mcp.types").CallToolResult.model_validate(whole)
