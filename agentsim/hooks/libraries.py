"""Which libraries are hooked, and putting all the hooks in place."""

import importlib
from collections.abc import Callable
from functools import partial
from types import ModuleType

from agentsim.hooks import runs
from agentsim.hooks.patching import Unexpected, apply
from agentsim.hooks.position import Position
from agentsim.hooks.reaching import watch_audit_events
from agentsim.hooks.sdk_calls import not_hooked
from agentsim.hooks.spawning import follow_threads

_NOT_HELD = "A request that is sent with it is not held, and is sent again in a fork."
_EACH_RETRY = "Its requests are held, but each retry is a model call of its own."
_NOT_SIGNED = "A request that it signs cannot be changed."
_NOT_SEEN = "What it does outside the process is not seen, and may happen again in a fork."
_LIBRARIES = [
    ("aiohttp", "clients.aiohttp:patches", _NOT_HELD),
    ("dspy._vendor.lm15.transports", "clients.lm15:patches", _NOT_HELD),
    ("http.client", "clients.stdlib:patches", _NOT_HELD),
    ("httpx", "clients.httpx:patches", _NOT_HELD),
    ("httpx2", "clients.httpx:patches", _NOT_HELD),
    ("lm15.transports", "clients.lm15:patches", _NOT_HELD),
    ("urllib3", "clients.urllib3:patches", _NOT_HELD),
    ("anthropic._base_client", "sdk_calls:stainless", _EACH_RETRY),
    ("botocore.client", "sdk_calls:botocore", _EACH_RETRY),
    ("google.genai._api_client", "sdk_calls:genai", _EACH_RETRY),
    ("google.genai._gaos.basesdk", "sdk_calls:genai_interactions", _EACH_RETRY),
    ("openai._base_client", "sdk_calls:stainless", _EACH_RETRY),
    ("requests.sessions", "sdk_calls:requests", _EACH_RETRY),
    ("botocore.auth", "signing:botocore", _NOT_SIGNED),
    ("requests.models", "signing:requests", _NOT_SIGNED),
    ("mcp.client.session", "reaching:mcp", _NOT_SEEN),
    ("multiprocessing.process", "reaching:multiprocessing", _NOT_SEEN),
    ("multiprocessing.pool", "spawning:thread_pools", "Its threads' calls are not held."),
    ("sqlite3", "reaching:sqlite", _NOT_SEEN),
]
"""Each module to hook, the function in this package with its patches, and what is lost without."""


def put_in_place(
    make_run: Callable[[Position], runs.Run],
    after_import: Callable[[Callable[[ModuleType], None], str], object],
    warn: Callable[[str], object],
) -> None:
    """`after_import(hook, name)` sees to it that `hook` gets that module, now or when it comes."""
    runs.attach(make_run)
    watch_audit_events()
    follow_threads()
    for module, patches, lost in _LIBRARIES:
        after_import(partial(_hook_library, patches, lost, warn), module)


def _hook_library(
    patches: str, lost: str, warn: Callable[[str], object], module: ModuleType
) -> None:
    name, _, function = patches.partition(":")
    hooks = importlib.import_module(f"agentsim.hooks.{name}")
    try:
        apply(
            getattr(hooks, function)(module), hooks.uses(module) if hasattr(hooks, "uses") else ()
        )
    except (Unexpected, AttributeError) as error:  # The user's own import must not fail.
        not_hooked.add(module.__name__)
        warn(f"This version of {module.__package__} is not as agentsim expects ({error}). {lost}")
