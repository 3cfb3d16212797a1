"""Which servers get the credentials that the environment holds for OpenAI."""

import os
from typing import Any
from urllib.parse import urlsplit

OPENAI = "https://api.openai.com/v1"
_PORTS = {"http": 80, "https": 443}


def is_trusted(url: str) -> bool:
    """Return whether `url` is at OpenAI, or at the server that `OPENAI_BASE_URL` names."""
    if (origin := _origin(url)) is None:
        return False
    scheme, host, port = origin
    at_openai = (scheme, port) == ("https", 443) and f".{host}".endswith(".api.openai.com")
    return at_openai or origin == _origin(os.environ.get("OPENAI_BASE_URL", ""))


def _origin(url: str) -> tuple[str, str, int | None] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname else None


async def drop_untrusted_headers(request: Any) -> None:
    """Drop what the SDK adds from the environment. The client calls it after a redirect too.

    `Authorization` is the model's to set, and the client drops it on the way to another server.
    """
    if is_trusted(str(request.url)):
        return
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = {line.partition(":")[0].strip().lower() for line in custom}
    for name in (names | {"openai-organization", "openai-project"}) - {"authorization"}:
        request.headers.pop(name, None)
