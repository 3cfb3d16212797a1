"""The values that this process knows to be secret, and where they stand in a text."""

import hashlib
import html
import json
import os
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from agentsim.secrets.in_text import named_secrets
from agentsim.secrets.names import SHORTEST, variable_holds_key

# A text is sampled every few characters, so a search costs the same however many are known. Each
# secret is listed under the last `_STRIDE` of its pieces, and a sample must land on one of them.
_PIECE = 8
_STRIDE = SHORTEST - _PIECE + 1
_FEW = 30  # Up to here it is quicker to look for each.
_ROUNDS = 1000  # They slow down whoever tests guesses against a fingerprint.


class KnownSecrets:
    """A set of secrets. It only grows, by atomic operations, so threads need no lock."""

    def __init__(self) -> None:
        self.longest = 0
        self._values: dict[str, str | None] = {}
        """Each secret maps to its fingerprint, once that has been needed."""
        self._by_fingerprint: dict[str, str] = {}
        self._pieces: dict[str, set[tuple[int, int]]] = {}
        """Where in a secret the piece starts, and how long that secret is."""
        self._environment: object = None

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values.copy())

    def add(self, value: str) -> None:
        """Add a secret, along with its spellings in a URL, in JSON text and in HTML."""
        if len(value) < SHORTEST or value in self._values:
            return
        encoded = value.encode(errors="replace")
        in_json = (json.dumps(value, ensure_ascii=way)[1:-1] for way in (True, False))
        for form in {value, quote(encoded, ""), quote_plus(encoded), html.escape(value), *in_json}:
            size = len(form)
            for start in range(size - SHORTEST, size - _PIECE + 1):
                self._pieces.setdefault(form[start : start + _PIECE], set()).add((start, size))
            self.longest = max(self.longest, size)
            self._values.setdefault(form)

    def read_environment(self) -> None:
        # To see that nothing has changed, CPython's own dict is some fifty times quicker.
        current = getattr(os.environ, "_data", os.environ)
        if current == self._environment:
            return
        seen = dict(current)
        for name, value in os.environ.copy().items():
            if variable_holds_key(name) and not (os.path.isabs(value) and os.path.exists(value)):
                self.add(value.strip())
            for found in named_secrets(value):  # as in a database's URL
                self.add(value[found.start : found.end])
        self._environment = seen

    def spans_in(self, text: str) -> list[tuple[int, int]]:
        """Return the secrets' spans in order. Of two that start together, the longer is first."""
        pieces, spans = self._pieces, []
        if len(self) <= _FEW and not any(map(text.__contains__, tuple(self._values))):
            return []
        samples = range(0, len(text) - _PIECE + 1, _STRIDE)
        for at in [at for at in samples if text[at : at + _PIECE] in pieces]:
            for offset, size in tuple(pieces[text[at : at + _PIECE]]):
                start, end = at - offset, at - offset + size
                if start >= 0 and end <= len(text) and text[start:end] in self._values:
                    spans.append((start, end))
        return sorted(spans, key=lambda span: (span[0], -span[1]))

    def fingerprint(self, value: str) -> str:
        """Return a hash by which any process that has the secret can put it back."""
        if (made := self._values.get(value)) is None:
            data = value.encode(errors="backslashreplace")
            made = hashlib.pbkdf2_hmac("sha256", data, b"agentsim", _ROUNDS, 6).hex()
            self._by_fingerprint[made] = value
            self._values[value] = made
        return made

    def with_fingerprint(self, fingerprint: str) -> str | None:
        if fingerprint not in self._by_fingerprint and len(self._by_fingerprint) < len(self):
            for value in self:
                self.fingerprint(value)
        return self._by_fingerprint.get(fingerprint)


KNOWN = KnownSecrets()


def remember(*values: object) -> None:
    """Hide these from now on wherever they stand, if they are text that is long enough."""
    for value in values:
        if isinstance(value, str):
            KNOWN.add(value.strip())
