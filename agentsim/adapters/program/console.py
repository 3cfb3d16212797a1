"""A program's `input()`, and what it or any run of an experiment prints.

Other code's go where they did.
"""

import builtins
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from wrapt import ObjectProxy

from agentsim.adapters.common.hosts import host_of
from agentsim.engine.branch import locate
from agentsim.engine.gate import Gate
from agentsim.log.asides import Aside

_replacing = threading.Lock()


class Console(Protocol):
    def read(self, prompt: str) -> str: ...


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
        if (found := locate()) is None or not isinstance(text, str):
            return self.__wrapped__.write(text)
        branch, gate = found[0], found[0].gate
        is_in_experiment = gate.settings.experiment is not None
        if not is_in_experiment and _console() is None:
            return self.__wrapped__.write(text)
        call = found[1] or branch.parent
        log = partial(_log, gate, text, branch.agent, call.step if call else None)
        if (bridge := host_of(gate).bridge).is_away:
            bridge.soon(log)
        else:
            log()  # The run may be over before the loop's next turn.
        is_shown = not (is_in_experiment or gate.closed or gate.past)
        return self.__wrapped__.write(text) if is_shown else len(text)


def _log(gate: Gate, text: str, agent: str, inside: int | None) -> None:
    if text and not gate.closed:
        step = inside or gate.book.last_step + 1
        gate.book.write_aside(Aside("print", text, agent, step, inside is not None))
        gate.settings.listeners()


def listen_to_output() -> None:
    with _replacing:
        if type(sys.stdout) is not _Output and sys.stdout is not None:
            sys.stdout = _Output(sys.stdout)


def listen() -> None:
    """Before each stretch of a program, as a kernel or a test may have put others in place."""
    listen_to_output()
    if isinstance(builtins.input, _Input):
        return
    builtins.input = _Input(builtins.input)
    ipython = sys.modules.get("IPython")
    kernel = getattr(ipython and ipython.get_ipython(), "kernel", None)
    for name in ("raw_input", "_sys_raw_input"):  # It sets `input` to these round each cell.
        if not isinstance(function := getattr(kernel, name, None), _Input | None):
            setattr(kernel, name, _Input(function))
