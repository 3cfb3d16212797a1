"""The script's functions that are held as tools."""

import gc
import inspect
import re
import sys
import threading
from collections.abc import Container
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from agentsim.child.finding import Heap
from agentsim.child.frames import Message
from agentsim.child.run import PipedRun
from agentsim.child.tool_calls import HeldTool, ToolCall
from agentsim.hooks.tools import is_an_original, swap, unswapped


class Holder:
    def __init__(self, run: PipedRun, listed: list[str], of_servers: Container[str]) -> None:
        """`listed` tools are held as they are defined, and those `of_servers` in `mcp_tools`."""
        self._run, self._listed, self._of_servers = run, listed, of_servers
        self._lock = threading.RLock()
        self._tools: dict[FunctionType, list[HeldTool]] = {}
        self._declared: dict[str, frozenset[str]] = {}
        self._inner: dict[tuple[str, str, CodeType], int] = {}
        """Tools that are defined inside a function, each with the references to its code."""
        run.pipe.handlers["find"] = self._find
        run.before_a_request = self._hold_new_closures

    def hold(self, name: str, function: FunctionType) -> FunctionType:
        with self._lock:
            tools = self._tools.setdefault(function, [])
            if all(tool.name != name for tool in tools):
                tools.append(tool := HeldTool(function, name))
                tool.declared = self._declared.get(name)
                swap(function, self._call)
        return function

    def _call(self, function: Any, original: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        body, tools = partial(original, *args, **kwargs), self._tools[function]
        if not self._run.pipe.is_open:
            return body()
        call = ToolCall(self._run, [tool.name for tool in tools], function, body)
        make = call.amake if inspect.iscoroutinefunction(original) else call.make
        return make(tools[0].arguments(args, kwargs))

    def _find(self, order: Message) -> None:
        """Hold the tools that a request declares, or with none, those that its text names."""
        wanted: dict[str, list[str] | None] = order["tools"]
        with self._lock:
            self._declared |= {n: frozenset(p) for n, p in wanted.items() if p is not None}
            for tool in (tool for tools in self._tools.values() for tool in tools):
                tool.declared = self._declared.get(tool.name)
            heap, words = Heap(), set(re.findall(r"[\w-]+", order["text"]))
            wanted |= {n: None for n, _ in (heap.tool_objects() if words else ()) if n in words}
            served = [name for name in wanted if name in self._of_servers]
            unlisted = {n: each for n, each in wanted.items() if n not in (*self._listed, *served)}
            for name, functions in heap.functions_for(unlisted).items():
                for function in functions:
                    self.hold(name, function)
                    if "<locals>" in function.__qualname__ or function.__closure__:
                        self._inner[name, function.__qualname__, unswapped(function).__code__] = 0
            held = [
                [tool.name, inspect.iscoroutinefunction(function)]
                for function, tools in self._tools.items()
                for tool in tools
            ]
        self._run.pipe.send(
            {"do": "answer", "of": order["id"], "value": held + [[name, True] for name in served]}
        )

    def _hold_new_closures(self) -> None:
        """Each call of the function round such a tool makes it anew, from the same code."""
        with self._lock:
            for key, references in self._inner.items():
                name, qualified, code = key
                if sys.getrefcount(code) != references:  # Else the search can be spared.
                    for new in gc.get_referrers(code):
                        is_the_tool = type(new) is FunctionType and new.__qualname__ == qualified
                        if is_the_tool and not is_an_original(new):
                            self.hold(name, new)
                    self._inner[key] = sys.getrefcount(code)
