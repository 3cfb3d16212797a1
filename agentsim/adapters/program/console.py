"""A program's `input()` and what it prints. Other code's go where they did."""

import builtins
import sys
from collections.abc import Callable
from typing import Any, Protocol

from wrapt import ObjectProxy

from agentsim.engine.branch import locate


class Console(Protocol):
    def read(self, prompt: str) -> str: ...

    def write(self, text: str) -> bool:
        """Returns whether it is to be shown too."""


def _console() -> Console | None:
    found = locate()
    return found and found[0].gate.kept(Console, lambda: None)


class _Input:
    def __init__(self, original: Callable[..., str]) -> None:
        self._original = original

    def __call__(self, prompt: object = "") -> str:
        console = _console()
        return self._original(prompt) if console is None else console.read(str(prompt))


class _Output(ObjectProxy):  # type: ignore[type-arg]
    def write(self, text: str) -> Any:
        console = _console()
        if console is None or not isinstance(text, str) or console.write(text):
            return self.__wrapped__.write(text)
        return len(text)


def listen() -> None:
    """Before each stretch of a program, as a kernel or a test may have put others in place."""
    if type(sys.stdout) is not _Output and sys.stdout is not None:
        sys.stdout = _Output(sys.stdout)
    if isinstance(builtins.input, _Input):
        return
    builtins.input = _Input(builtins.input)
    ipython = sys.modules.get("IPython")
    kernel = getattr(ipython and ipython.get_ipython(), "kernel", None)
    for name in ("raw_input", "_sys_raw_input"):  # It sets `input` to these round each cell.
        if not isinstance(function := getattr(kernel, name, None), _Input | None):
            setattr(kernel, name, _Input(function))
