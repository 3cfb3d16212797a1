"""Getting hooks into the libraries that a simulated run uses, whenever it imports them.

Nothing is imported for it. A framework's adapter is loaded when one of its agents first runs
inside a simulator, and until then its ways in have only a hook that waits for that.
"""

import functools
import threading
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.adapters.frameworks import FRAMEWORKS, Framework, adapter_class, met
from agentsim.adapters.in_process import InProcess
from agentsim.errors import UsageError, logger
from agentsim.hooks.libraries import put_in_place
from agentsim.hooks.patching import Patch, apply
from agentsim.hooks.spawning import follow_tasks
from agentsim.runtime.invocation import Invocation

_once = threading.RLock()
_WAKES = "An agent that a simulated run starts is stepped too."


def watch_imports() -> None:
    # Threads may make their first simulators at once. Later ones keep clear of the lock, as an
    # interrupt can leave it held.
    if not _watch_imports.cache_info().currsize:
        with _once:
            _watch_imports()


@functools.cache
def _watch_imports() -> None:
    from wrapt import register_post_import_hook

    put_in_place(InProcess, register_post_import_hook, logger.warning)
    for framework in FRAMEWORKS:
        if framework.ways_in:
            register_post_import_hook(partial(_hook_ways_in, framework), framework.ways_in[0])


def _hook_ways_in(framework: Framework, module: ModuleType) -> None:
    _, class_name, *names = framework.ways_in

    def find() -> bool | None:
        return (framework.extra not in met and Invocation.current() is not None) or None

    def wake(name: str, _: bool, __: Any, *args: Any, **options: Any) -> Any:
        try:
            adapter_class(framework)
        except UsageError as error:
            met.add(framework.extra)
            logger.warning("An agent runs in the simulator with no adapter: %s", error)
        return getattr(owner, name)(*args, **options)

    owner = getattr(module, class_name, None)  # A package of the user's may have the same name.
    if all(hasattr(owner, name) for name in names):
        follow_tasks()
        apply([Patch(owner, name, partial(wake, name), find, _WAKES) for name in names])
