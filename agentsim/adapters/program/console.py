"""A program's `input()`, and what it or any run of an experiment prints.

Other code's input and output go where they did.
"""

import builtins
import sys
import threading
from collections.abc import Callable
from typing import Any, Protocol

from wrapt import ObjectProxy

from agentsim.effects.stack import is_incidental
from agentsim.runtime.invocation import Invocation

_replacing = threading.Lock()


class Console(Protocol):
    def read(self, prompt: str) -> str: ...


def _console() -> Console | None:
    invocation = Invocation.current()
    return invocation.keep(Console, lambda: None) if invocation else None


class _Input:
    def __init__(self, original: Callable[..., str]) -> None:
        self._original = original

    def __call__(self, prompt: object = "") -> str:
        console = _console()
        return self._original(prompt) if console is None else console.read(str(prompt))


class _Output(ObjectProxy):  # type: ignore[type-arg]
    def write(self, text: str) -> Any:
        invocation = Invocation.current() if isinstance(text, str) else None
        is_kept = invocation is not None and (invocation.is_in_experiment or _console())
        is_shown = invocation.printed(text, is_incidental()) if invocation and is_kept else True
        return self.__wrapped__.write(text) if is_shown else len(text)


def listen_to_output() -> None:
    with _replacing:
        if type(sys.stdout) is not _Output and sys.stdout is not None:
            sys.stdout = _Output(sys.stdout)


def listen() -> None:
    """Call this whenever a program goes on, as a kernel or a test may have replaced the two."""
    listen_to_output()
    if isinstance(builtins.input, _Input):
        return
    builtins.input = _Input(builtins.input)
    ipython = sys.modules.get("IPython")
    kernel = getattr(ipython and ipython.get_ipython(), "kernel", None)
    for name in ("raw_input", "_sys_raw_input"):  # It sets `input` to these round each cell.
        if not isinstance(function := getattr(kernel, name, None), _Input | None):
            setattr(kernel, name, _Input(function))
