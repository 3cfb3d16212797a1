"""Where a request goes when `model=` is a name.

It goes through the agent's own client, to the same server. The one exception is a name of another
provider's, given to an agent that is on its provider's public server: the framework makes that
model. An agent on a server of its own never leaves it, as a gateway or a local server may well have
a model called "anthropic/claude" or "mistral:7b".
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from agentsim.errors import UsageError

_DEPTH = 3  # As in `client_kwargs={"http_options": {"base_url": ...}}`


def is_on_public_server(model: object, provider: str) -> bool:
    """Return whether every address that `model` holds is in `provider`'s own domain."""
    domains = ((urlsplit(url).hostname or "").split(".")[-2:][0] for url in _addresses(model))
    return all(domain.startswith(family(provider)) for domain in domains)


def family(provider: str) -> str:
    """Return "google" for "google_genai", and "openai" for "openai-chat"."""
    return provider.replace("-", "_").partition("_")[0]


def name_field(model: object, *fields: str) -> str | None:
    """Return the attribute to set, on a copy of `model`, to ask its server for another model.

    None means that the model has no name and no server, as a scripted one has not.
    """
    field = next((f for f in fields if isinstance(getattr(model, f, None), str)), None)
    if field is None and any(_addresses(model)):
        raise not_by_name(model)
    return field


def not_by_name(model: object) -> UsageError:
    return UsageError(
        f"This {type(model).__name__} cannot ask its server for another model by name. "
        "Give model= one of the framework's own model objects."
    )


def _addresses(model: object) -> Iterator[str]:
    private = getattr(model, "__pydantic_private__", None) or {}
    return _urls_in({**getattr(model, "__dict__", {}), **private}, _DEPTH)


def _urls_in(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, dict):
        for item in value.values() if depth else ():
            yield from _urls_in(item, depth - 1)
        return
    url = value if isinstance(value, str) else str(getattr(value, "base_url", None))
    if url.startswith(("http://", "https://")):
        yield url
