"""Replacing the secrets in text and JSON data."""

from typing import Any

from agentsim.secrets.in_text import named_secrets
from agentsim.secrets.known import KNOWN
from agentsim.secrets.names import Kind, kind_of, secret_in
from agentsim.secrets.placeholders import SHORT, map_text, placeholder

_LOOK_AHEAD = 512  # for the end of a secret that is not known yet
_SHORTEST_BEGINNING = 4


def hide(data: Any) -> Any:
    """Return text or JSON data with a placeholder for each secret, or `data` if it has none.

    Hide a text before cutting it short, as a part of a secret is not recognised.
    """
    learn(data)
    return _hidden(data, None, None)


def learn(data: Any) -> None:
    """Note the secrets that `data` names, to know them where they come with no name."""
    KNOWN.read_environment()
    _learn(data, None, None)


def learn_fields(data: Any) -> None:
    """Note the secrets in named fields. This searches no other text, so it suits every call."""
    KNOWN.read_environment()
    _learn(data, None, None, searches_text=False)


def _learn(data: Any, name: object, kind: Kind | None, searches_text: bool = True) -> None:
    if isinstance(data, str):
        if kind is not None and (secret := secret_in(data, kind)):
            KNOWN.add(secret)
        for found in named_secrets(data) if searches_text or kind else ():
            KNOWN.add(data[found.start : found.end])
    elif isinstance(data, dict):
        for key, item in data.items():
            _learn(item, key, kind_of(key, name), searches_text)
    elif isinstance(data, list | tuple):
        for item in data:
            _learn(item, name, kind, searches_text)


def _hidden(data: Any, name: object, kind: Kind | None) -> Any:
    if isinstance(data, str):
        text = _without_known(data)
        if kind is not None and (secret := secret_in(text, kind)):
            return SHORT.join(text.rsplit(secret, 1))
        return _without_named(text)
    if isinstance(data, dict):
        made: Any = {
            _hidden(key, None, None): _hidden(item, key, kind_of(key, name))
            for key, item in data.items()
        }
        return data if made == data else made
    if isinstance(data, list | tuple):
        made = [_hidden(item, name, kind) for item in data]
        return data if made == list(data) else made
    return SHORT if kind is Kind.PASSWORD and type(data) is int else data


def _without_known(text: str) -> str:
    parts, done = [], 0
    for start, end in KNOWN.spans_in(text):
        if end > done:
            parts += [text[done:start], placeholder(text[start:end]) if start >= done else SHORT]
            done = end
    return "".join([*parts, text[done:]])


def _without_named(text: str) -> str:
    """Hide the named secrets that remain, which are too short to be known by their values."""
    parts, done = [], 0
    for start, end, quote in named_secrets(text):
        if start >= done:
            parts += [text[done:start], quote, SHORT, quote]
            done = end
    return "".join([*parts, text[done:]])


def hide_values(data: Any) -> Any:
    """Hide only known values. This is for data whose field names are ours and imply no secret."""
    KNOWN.read_environment()
    return map_text(data, _without_known)


def hide_start(text: str, size: int) -> str:
    """Return `hide(text)[:size]`, at a cost that does not grow with the rest of the text."""
    KNOWN.read_environment()
    end = enough = size + KNOWN.longest + _LOOK_AHEAD
    while len(shown := hide(text[:end])) < enough and end < len(text):
        end *= 2
    return str(shown[:size])


def hide_stream(text: str, size: int) -> str:
    """Return the last `size` characters of a growing text, without a secret that has begun."""
    KNOWN.read_environment()
    reach = KNOWN.longest + _LOOK_AHEAD
    tail = text[-size - reach :]
    end = len(tail)
    for secret in KNOWN:
        start = tail.find(secret[:_SHORTEST_BEGINNING], max(0, len(tail) - len(secret) + 1))
        while start >= 0 and not secret.startswith(tail[start:]):
            start = tail.find(secret[:_SHORTEST_BEGINNING], start + 1)
        end = end if start < 0 else min(end, start)
    shown: str = hide(tail[:end])
    # The cut at the start may have gone through a secret.
    return shown[KNOWN.longest if len(tail) < len(text) else 0 :][-size:]
