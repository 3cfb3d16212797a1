"""What can be known of a script before it runs."""

import contextlib
import functools
import re
from collections.abc import Sequence

from agentsim.adapters.script.conversation import ScriptConversation
from agentsim.adapters.script.edits import is_edited
from agentsim.adapters.script.script import (
    MESSAGE,
    Script,
    python_files_of,
    runs_an_installed_module,
)
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Conversation, Program


class ScriptAdapter(Program):
    has_own_process = True
    cures = (
        "A fork skips a tool that reached outside, so keep what such a tool changes in a file of "
        "the folder, and not in memory. Have the script read anything else that varies, such as "
        "a file outside its folder, in a tool that is listed in tools=."
    )

    def __init__(self, script: Script) -> None:
        self.script = script
        self.name = script.path.stem if script.path else str(script.module).rpartition(".")[2]
        self.starts_itself = not any(MESSAGE in each for each in script.args)

    def start(self) -> Conversation:
        return ScriptConversation(self.script, self, takes_text=not self.starts_itself)

    def tools(self) -> Sequence[ToolEntry]:
        return [ToolEntry(self.name, name, owner=self) for name in self.script.tools]

    def is_agent(self, owner: object, agent: object) -> bool:
        return owner is self and agent in (self, self.script)

    def is_edited(self, logged: dict[str, str]) -> bool:
        return is_edited(self.script, logged)

    def may_have_tool(self, name: str) -> bool:
        """The code of an installed module or an MCP server is not read, so any name may be its."""
        signs = [_letters(name.rpartition(".")[2]), "mcp", "fastmcp"]
        return runs_an_installed_module(self.script) or not self._words.isdisjoint(signs)

    @functools.cached_property
    def _words(self) -> set[str]:
        words: set[str] = set()
        for file in python_files_of(self.script):
            with contextlib.suppress(OSError):
                text = file.read_text("utf-8", "replace")
                words.update(re.findall(r"\w+", text), re.findall(r"[\w-]+", text))
        return set(map(_letters, words))


def _letters(name: str) -> str:
    return name.lower().replace("_", "").removesuffix("tool")
