"""Optional dependencies: importing one, and checking that it is not too old."""

import functools
import importlib
import re
from importlib import metadata
from types import ModuleType

from agentsim.errors import UsageError

# This is the oldest version that works, by extra and distribution. No version is too new.
OLDEST = {
    "adk": {"google-adk": "2.17"},
    "langchain": {"langchain": "1.7", "langgraph": "1.3.2"},
    "livekit": {"livekit-agents": "1.8.3"},
    "mcp": {"mcp": "2.4"},
    "openai": {"openai": "3.76"},
    "openai-agents": {"openai-agents": "0.28"},
    "pydantic-ai": {"pydantic-ai-slim": "2.82"},
}


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    check_not_too_old(extra)
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(f"This needs the {extra!r} extra ({error}). {_remedy(extra)}") from error


def check_not_too_old(extra: str) -> None:
    for distribution, found in installed(extra).items():
        if _numbers(found) < _numbers(oldest := OLDEST[extra][distribution]):
            raise UsageError(
                f"{distribution} {found} is installed, and agentsim supports >={oldest}. "
                f"{_remedy(extra)}, and then restart Python."
            )


def installed(extra: str) -> dict[str, str]:
    """Return the version of each of the extra's distributions that is installed."""
    versions = {distribution: _version(distribution) for distribution in OLDEST.get(extra, ())}
    return {distribution: found for distribution, found in versions.items() if found}


def _remedy(extra: str) -> str:
    return f'In your copy of the agentsim repository, run: pip install ".[{extra}]"'


def _version(distribution: str) -> str | None:
    try:
        return _cached_version(distribution)
    except metadata.PackageNotFoundError:
        return None


# Read once: the package is imported already, so a later upgrade changes nothing in this process.
_cached_version = functools.cache(metadata.version)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
