"""Settings that may be secret: filled in from the environment, hidden in text, never pickled."""

import os
import re
from collections.abc import Mapping
from typing import Any, Self

from agentsim.errors import UsageError
from agentsim.secrets.placeholders import map_text

_REFERENCE = re.compile(r"\$\{(\w+)\}")
_CREDENTIAL = re.compile("auth|cookie|credential|key|passw|secret|token", re.IGNORECASE)
_SHORTEST = 6  # Hiding "1" or "debug" everywhere would only garble the text.


class SecretSettings:
    """Named values, in which `${NAME}` stands for an environment variable."""

    def __init__(self, option: str, values: Mapping[str, str | None]) -> None:
        self._option, self._values = option, dict(values)

    @classmethod
    def checked(cls, option: str, values: Mapping[str, str] | None) -> Self:
        values = {} if values is None else values
        if not isinstance(values, Mapping) or not all(
            isinstance(text, str) for pair in values.items() for text in pair
        ):
            raise UsageError(f"{option} must be a dict whose names and values are all text.")
        return cls(option, values)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {k: v if v and _REFERENCE.search(v) else None for k, v in self._values.items()}
        return SecretSettings, (self._option, kept)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def filled(self) -> dict[str, str]:
        return {name: self._fill(name, value) for name, value in self._values.items()}

    def secrets(self, *, credentials_only: bool = False) -> set[str]:
        found: set[str] = set()
        for name, value in self.filled().items():
            variables = _REFERENCE.findall(self._values[name] or "")
            if not credentials_only or any(map(_CREDENTIAL.search, (name, *variables))):
                after_scheme = value.strip().rpartition(" ")[2]  # as in "Bearer TOKEN"
                found |= {value, after_scheme, *(os.environ[v] for v in variables)}
        return found

    def _fill(self, name: str, value: str | None) -> str:
        where = f"{self._option}[{name!r}]"
        if value is None:
            raise UsageError(
                f"{where} may be secret, so it was left out when this toolset was pickled. "
                'Write it as "${NAME}", and set that environment variable in each process.'
            )
        for variable in _REFERENCE.findall(value):
            if variable not in os.environ:
                raise UsageError(f"{where} needs the environment variable {variable}. Set it.")
        return _REFERENCE.sub(lambda match: os.environ[match[1]], value)


def redact(data: Any, secrets: set[str]) -> Any:
    """Return text or JSON data with each of `secrets` replaced by "[hidden]"."""
    longest_first = sorted((s for s in secrets if len(s) >= _SHORTEST), key=len, reverse=True)

    def redacted(text: str) -> str:
        for secret in longest_first:
            text = text.replace(secret, "[hidden]")
        return text

    return map_text(data, redacted)
