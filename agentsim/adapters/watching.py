"""Getting hooks into the SDKs and frameworks that a simulated run uses, whenever it imports them.

Nothing is imported for it. A framework's adapter is loaded when one of its agents first runs
inside a simulator, and until then its ways in have only a hook that waits for that.
"""

import functools
import importlib
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.adapters.common.patching import Patch, Unexpected, apply
from agentsim.adapters.common.spawning import follow_tasks
from agentsim.adapters.frameworks import FRAMEWORKS, Framework, adapter_class, met
from agentsim.errors import UsageError, logger
from agentsim.runtime.invocation import Invocation

_SDKS = {
    "openai._base_client": "stainless",
    "anthropic._base_client": "stainless",
    "google.genai._api_client": "genai",
    "httpx": "http",
    "httpx2": "http",
}
_WAKES = "An agent that a simulated run starts is stepped too."


@functools.cache
def watch_imports() -> None:
    from wrapt import register_post_import_hook

    for module, hooks in _SDKS.items():
        register_post_import_hook(partial(_hook_sdk, hooks), module)
    for framework in FRAMEWORKS:
        if framework.ways_in:
            register_post_import_hook(partial(_hook_ways_in, framework), framework.ways_in[0])


def _hook_sdk(name: str, module: ModuleType) -> None:
    hooks = importlib.import_module(f"agentsim.adapters.sdks.{name}")
    try:
        apply(hooks.patches(module), hooks.uses(module))
    except (Unexpected, AttributeError) as error:  # The user's own import must not fail.
        logger.warning(
            "This version of %s is not as agentsim expects (%s). %s",
            module.__package__,
            error,
            _without_hooks(name, hooks, module),
        )


def _without_hooks(name: str, hooks: ModuleType, module: ModuleType) -> str:
    """Do what can still be done for an SDK that has no hooks, and return what is lost."""
    if name == "http":
        return "A request that is sent with it alone is not held, and is sent again in a fork."
    lost = "Its requests are held where httpx sends them, so each retry is a model call of its own."
    if name == "genai":
        try:
            apply(hooks.through_httpx(module))
        except (Unexpected, AttributeError):
            return f"{lost} An async one that goes through aiohttp is not held at all."
    return lost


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
