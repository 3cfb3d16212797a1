"""Getting hooks into the libraries that a simulated run uses, whenever it imports them.

Nothing is imported for it. A framework's adapter is loaded when one of its agents first runs
inside a simulator, and until then its ways in have only a hook that waits for that.
"""

import functools
import importlib
from functools import partial
from types import ModuleType
from typing import Any

from agentsim.adapters.common.patching import Patch, Unexpected, apply
from agentsim.adapters.common.spawning import follow_tasks, follow_threads
from agentsim.adapters.frameworks import FRAMEWORKS, Framework, adapter_class, met
from agentsim.adapters.transport.sdk_calls import not_hooked
from agentsim.errors import UsageError, logger
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.watch import watch_audit_events

_NOT_HELD = "A request that is sent with it is not held, and is sent again in a fork."
_EACH_RETRY = "Its requests are held, but each retry is a model call of its own."
_NOT_SIGNED = "A request that it signs cannot be changed."
_NOT_SEEN = "What it does outside the process is not seen, and may happen again in a fork."
_LIBRARIES = [
    ("aiohttp", "transport.clients.aiohttp:patches", _NOT_HELD),
    ("dspy._vendor.lm15.transports", "transport.clients.lm15:patches", _NOT_HELD),
    ("http.client", "transport.clients.stdlib:patches", _NOT_HELD),
    ("httpx", "transport.clients.httpx:patches", _NOT_HELD),
    ("httpx2", "transport.clients.httpx:patches", _NOT_HELD),
    ("lm15.transports", "transport.clients.lm15:patches", _NOT_HELD),
    ("urllib3", "transport.clients.urllib3:patches", _NOT_HELD),
    ("anthropic._base_client", "transport.sdk_calls:stainless", _EACH_RETRY),
    ("botocore.client", "transport.sdk_calls:botocore", _EACH_RETRY),
    ("google.genai._api_client", "transport.sdk_calls:genai", _EACH_RETRY),
    ("google.genai._gaos.basesdk", "transport.sdk_calls:genai_interactions", _EACH_RETRY),
    ("openai._base_client", "transport.sdk_calls:stainless", _EACH_RETRY),
    ("requests.sessions", "transport.sdk_calls:requests", _EACH_RETRY),
    ("botocore.auth", "transport.signing:botocore", _NOT_SIGNED),
    ("requests.models", "transport.signing:requests", _NOT_SIGNED),
    ("mcp.client.session", "reaching:mcp", _NOT_SEEN),
    ("multiprocessing.process", "reaching:multiprocessing", _NOT_SEEN),
    ("multiprocessing.pool", "common.spawning:thread_pools", "Its threads' calls are not held."),
    ("sqlite3", "reaching:sqlite", _NOT_SEEN),
]
"""Each module to hook, the function in this package with its patches, and what is lost without."""
_WAKES = "An agent that a simulated run starts is stepped too."


@functools.cache
def watch_imports() -> None:
    from wrapt import register_post_import_hook

    watch_audit_events()
    follow_threads()
    for module, patches, lost in _LIBRARIES:
        register_post_import_hook(partial(_hook_library, patches, lost), module)
    for framework in FRAMEWORKS:
        if framework.ways_in:
            register_post_import_hook(partial(_hook_ways_in, framework), framework.ways_in[0])


def _hook_library(patches: str, lost: str, module: ModuleType) -> None:
    name, _, function = patches.partition(":")
    hooks = importlib.import_module(f"agentsim.adapters.{name}")
    try:
        apply(
            getattr(hooks, function)(module), hooks.uses(module) if hasattr(hooks, "uses") else ()
        )
    except (Unexpected, AttributeError) as error:  # The user's own import must not fail.
        not_hooked.add(module.__name__)
        text = "This version of %s is not as agentsim expects (%s). %s"
        logger.warning(text, module.__package__, error, lost)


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
