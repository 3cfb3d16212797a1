"""Whether code has a handler that a model's failure might reach.

The answer errs towards yes. A failure that then comes back out unhandled only costs a rebuild.
"""

import dis
import functools
import itertools
import sys
from types import CodeType, FrameType

_PASSES_IT_ON = ("agentsim.", "asyncio.", "contextlib.")
_MATCHES = {"CHECK_EXC_MATCH", "CHECK_EG_MATCH"}
_CATCHERS = {"suppress", "return_exceptions", "exception"}


@functools.lru_cache(maxsize=4096)
def catches(code: CodeType) -> bool:
    """Whether the function, or one defined in it, has an `except` or the like."""
    instructions = [instruction.opname for instruction in dis.get_instructions(code)]
    bare = ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(instructions)
    keywords = [name for const in code.co_consts if type(const) is tuple for name in const]
    return (
        bare
        or not _MATCHES.isdisjoint(instructions)
        or any(type(name) is str and name in _CATCHERS for name in (*code.co_names, *keywords))
        or any(catches(const) for const in code.co_consts if isinstance(const, CodeType))
    )


def stack() -> list[tuple[str, CodeType]]:
    """The functions that the running task or thread is inside, each with its module's name."""
    found = []
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001 (public, in spite of its name)
    while frame is not None:
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        if module in ("asyncio.events", "asyncio.tasks") and code.co_name in ("_run", "__step"):
            break
        found.append((module, code))
        frame = frame.f_back
    return found


def on_the_stack() -> bool:
    return any(not f"{name}.".startswith(_PASSES_IT_ON) and catches(code) for name, code in stack())
