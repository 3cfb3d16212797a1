"""What a script prints: logged, kept as its turn's result, and shown as a program's is."""

import contextlib
import sys
from typing import Any

from agentsim.adapters.script.dispatch import invocation_of_the_task
from agentsim.adapters.script.process import ScriptProcess
from agentsim.hooks import position

_LONGEST_TAIL = 4000


class Printing:
    """Call its methods in the context of the code that has printed."""

    def __init__(self) -> None:
        self.of_this_turn: list[str] = []
        self.errors = ""
        """The end of the error output, which may say why the script has ended."""

    def add(self, text: str, is_incidental: bool = False) -> None:
        self.of_this_turn.append(text)
        self.log(text, is_incidental)

    def log(self, text: str, is_incidental: bool = False) -> None:
        if invocation_of_the_task().printed(text, is_incidental):
            _show(sys.stdout, text)

    def read_streams(
        self, process: ScriptProcess, output_size: int | None = None, errors_size: int | None = None
    ) -> None:
        """The script's children, and libraries in C, print past its `sys.stdout`."""
        if text := process.output.new_text(output_size):
            self.add(text)
        if text := process.errors.new_text(errors_size):
            self.errors = (self.errors + text)[-_LONGEST_TAIL:]
            if invocation_of_the_task().shows_printed:
                _show(sys.stderr, text)


def _show(stream: Any, text: str) -> None:
    """Our own stand-in for `sys.stdout` would log it once more, as a program's."""
    with contextlib.suppress(ValueError, OSError, AttributeError), position.at(None):
        stream.write(text)
