"""The credentials of an HTTP request, which its server or its client's error may repeat."""

import base64
import contextlib
import functools
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from agentsim.secrets.known import remember
from agentsim.secrets.names import Kind, kind_of, secret_in, variable_holds_key

_NO_CREDENTIAL = re.compile(r"idempotency|websocket|cache|partition|affinity", re.IGNORECASE)
_IN_A_QUERY = ("key", "sig", "appid")


def learn_request(url: object, headers: Mapping[str, Any], query: Mapping[str, Any] = {}) -> None:
    """Note the credentials in a URL's query and userinfo, and in headers."""
    for name, value in headers.items():
        if isinstance(value, str) and _holds_a_credential(name):
            _learn_header(name.lower(), value)
    with contextlib.suppress(ValueError):  # The client will say what is wrong with the URL.
        parts = urlsplit(str(url))
        remember(unquote(parts.password or parts.username or ""))
        for name, value in (*parse_qsl(parts.query), *query.items()):
            kind = kind_of(name) or (name in _IN_A_QUERY and Kind.AMBIGUOUS)
            if kind and isinstance(value, str):
                remember(secret_in(value, kind))


@functools.lru_cache(1024)
def _holds_a_credential(header: str) -> bool:
    return bool(kind_of(header) or variable_holds_key(header)) and not _NO_CREDENTIAL.search(header)


def _learn_header(name: str, value: str) -> None:
    if name == "cookie":
        remember(*(secret_in(part.partition("=")[2], Kind.AMBIGUOUS) for part in value.split(";")))
        return
    remember(secret := secret_in(value, Kind.PASSWORD))
    if secret and value.lower().startswith("basic "):
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(secret).decode().partition(":")
            remember(password or user)
