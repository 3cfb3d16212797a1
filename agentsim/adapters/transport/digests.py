"""What the log keeps of a request outside a tool: its address, and digests to know it again by."""

import hashlib
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from agentsim.hooks.messages import Request
from agentsim.log.masking import MASK, masked
from agentsim.log.secret_fields import is_secret
from agentsim.secrets import remember
from agentsim.secrets.names import kind_of

_LONGEST_MASKED = 100_000
_OPAQUE = re.compile(r"[\w:-]{20,}")
_WEBHOOK = re.compile(r"hook|/bot\d")
_SIGNS = re.compile(r"^(key|sig|appid|nonce)$|signature", re.IGNORECASE)
_BOUNDARY = re.compile(r'boundary="?([^";]+)')


def target_of(method: str, url: str) -> str:
    """Leave out the query, and a long run of letters and digits. A webhook has its key there."""
    parts = urlsplit(url)
    if _WEBHOOK.search(parts.netloc + parts.path):  # A client's error repeats the address.
        remember(*(run for run in _OPAQUE.findall(parts.path) if not _is_words(run)))
    path = _OPAQUE.sub(lambda run: run[0] if _is_words(run[0]) else MASK, parts.path)
    return f"{method.upper()} {parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def _is_words(text: str) -> bool:
    return all(word.isalpha() and word.islower() for word in re.split("[_-]", text))


def digests_of(request: Request) -> list[str]:
    """Return one of all of it, one with its times and ids masked, and one of its address alone.

    None depends on a key or on the port, which may be others in a later process.
    """
    parts = urlsplit(request.url)
    query = [
        f"{name}={value}"
        for name, value in parse_qsl(parts.query, keep_blank_values=True)
        if not (_SIGNS.search(name) or kind_of(name) or (is_secret(name) and "key" in name))
    ]
    address = " ".join([request.method.upper(), parts.hostname or "", unquote(parts.path), *query])
    body = request.body
    if boundary := _BOUNDARY.search(request.header("content-type")):  # It is drawn by chance.
        body = body.replace(boundary[1].encode(), b"")
    text = body.decode(errors="replace") if len(body) <= _LONGEST_MASKED else None
    return [
        _digest("exact", address, body),
        _digest("masked", masked(address), body if text is None else masked(text).encode()),
        _digest("address", masked(address), b""),
    ]


def _digest(level: str, address: str, body: bytes) -> str:
    start = f"{level} {address}\n".encode(errors="replace")
    return hashlib.sha256(start + body).hexdigest()[:16]
