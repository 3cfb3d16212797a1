"""Setting a script's process up, running the script, and saying how it ended."""

import atexit
import contextlib
import importlib.util
import os
import subprocess
import sys
from functools import partial
from types import ModuleType

from agentsim.child.console import take_over_console
from agentsim.child.frames import Message
from agentsim.child.holding import Holder
from agentsim.child.loading import Loading
from agentsim.child.mcp_tools import McpTools
from agentsim.child.own_files import is_inside
from agentsim.child.pipe import Pipe
from agentsim.child.readings import record_readings
from agentsim.child.run import PipedRun
from agentsim.effects import stack
from agentsim.hooks import position
from agentsim.hooks.libraries import put_in_place
from agentsim.hooks.patching import Unexpected, apply
from agentsim.hooks.position import Owner, Position
from agentsim.hooks.spawning import follow_tasks


def main(our_imports: set[str]) -> None:
    """`our_imports` are the modules that are loaded only for our sake."""
    pipe = Pipe()
    pipe.flush()  # It has the greeting.
    if (start := pipe.read()) is None:
        return
    _redirect(0, os.open(os.devnull, os.O_RDONLY))
    _redirect(1, os.open(start["output"], os.O_WRONLY | os.O_APPEND))
    pipe.is_in_the_past = start["past"]
    run = PipedRun(pipe, start)
    mcp_tools = McpTools(run)
    holder = Holder(run, [name for _, _, name in start["listed"]], mcp_tools.names)
    loading = Loading(start["listed"], holder.hold)
    pipe.listen()
    atexit.register(_end, run)  # The script's own handlers come before it.
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _leave_the_run(run, is_a_copy=True))
    put_in_place(lambda _: run, loading.after_import, lambda text: run.tell("warn", text=text))
    loading.after_import(partial(_hold_mcp_tools, mcp_tools), "mcp.client.session")
    follow_tasks()
    apply(run.open_ways.patches(subprocess))
    record_readings(run.readings)
    take_over_console(run)
    _look_as_the_script_does(start, our_imports)
    position.by_default = Position(Owner(None, is_users_code=True))
    position.move_to(position.by_default)
    try:
        loading.run(start["path"], start["module"])
    except BaseException as error:
        if not pipe.is_open or (isinstance(error, SystemExit) and not error.code):
            raise
        pipe.send(run.message("crashed") | {"error": pipe.failures.packed(error)})
        if isinstance(error, SystemExit):
            raise
        sys.exit(1)


def _hold_mcp_tools(tools: McpTools, module: ModuleType) -> None:
    with contextlib.suppress(Unexpected, AttributeError):  # They are then marked as not held.
        apply(tools.patches(module))


def _redirect(number: int, to: int) -> None:
    os.dup2(to, number)
    os.close(to)


def _look_as_the_script_does(start: Message, our_imports: set[str]) -> None:
    """Give it the arguments and the modules that it has by itself, but from its copy."""
    path, module, theirs = start["path"], start["module"], start["users_folder"]
    sys.argv[:] = [path or "-m", *start["args"]]
    for index, entry in enumerate(sys.path):  # The project may be installed from its folder.
        if is_inside(real := os.path.realpath(entry), theirs):
            copied = os.path.normpath(os.path.join(os.getcwd(), os.path.relpath(real, theirs)))
            sys.path[index] = copied if os.path.exists(copied) else entry
    sys.path.insert(0, first := os.path.dirname(os.path.realpath(path)) if path else os.getcwd())
    for name in our_imports & {entry.removesuffix(".py") for entry in os.listdir(first)}:
        if name != "agentsim" and any(map(os.path.isfile, _files_for(os.path.join(first, name)))):
            del sys.modules[name]  # The script has a module of its own by that name.
    with contextlib.suppress(ImportError, ValueError):  # Python will say what is wrong.
        spec = importlib.util.find_spec(module.partition(".")[0]) if module else None
        if spec is not None:  # The module that is run is the script's own, even if it is installed.
            stack.own_places.extend(spec.submodule_search_locations or filter(None, [spec.origin]))
    stack.own_imports_count = True
    stack.is_the_users_file.cache_clear()


def _files_for(module: str) -> tuple[str, str]:
    return f"{module}.py", os.path.join(module, "__init__.py")


def _end(run: PipedRun) -> None:
    if run.pipe.is_open:
        run.pipe.send(run.message("ended"))
        run.pipe.flush()
        _leave_the_run(run, is_a_copy=False)


def _leave_the_run(run: PipedRun, is_a_copy: bool) -> None:
    """No thread reads the pipe in a forked copy of the process, nor while Python shuts down."""
    was_open, run.pipe.is_open = run.pipe.is_open, False
    if is_a_copy and was_open:
        run.is_a_copy = True
        for number in run.pipe.own_files:
            _redirect(number, os.open(os.devnull, os.O_RDWR))
