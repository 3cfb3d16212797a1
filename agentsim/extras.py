"""Optional dependencies: importing one, and checking that its version is supported."""

import functools
import importlib
import re
from importlib import metadata
from types import ModuleType

from agentsim.errors import UsageError

# By extra and distribution: the first version that is supported, and the first that is not.
VERSIONS = {
    "adk": {"google-adk": ("2.17", "3")},
    "langchain": {"langchain": ("1.7", "2"), "langgraph": ("1.3", "2")},
    "livekit": {"livekit-agents": ("1.8", "2")},
    "mcp": {"mcp": ("2.4", "3")},
    "openai": {"openai": ("3.76", "4")},
    "openai-agents": {"openai-agents": ("0.28", "0.29")},
    "pydantic-ai": {"pydantic-ai-slim": ("2.82", "3")},
}


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    remedy = f'In your copy of the agentsim repository, run: pip install ".[{extra}]"'
    for distribution, (first, beyond) in VERSIONS.get(extra, {}).items():
        try:
            found = _version(distribution)
        except metadata.PackageNotFoundError:
            continue  # The import says what to install.
        if not _numbers(first) <= _numbers(found) < _numbers(beyond):
            raise UsageError(
                f"{distribution} {found} is installed, and agentsim supports >={first},<{beyond}. "
                f"{remedy}, and then restart Python."
            )
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(f"This needs the {extra!r} extra ({error}). {remedy}") from error


@functools.cache
def _version(distribution: str) -> str:
    """Read once: it is imported already, so a later install changes nothing here."""
    return metadata.version(distribution)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
