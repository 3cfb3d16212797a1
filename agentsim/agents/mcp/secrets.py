"""Settings that may be secret: filled in from the environment, hidden in text, never pickled."""

import os
import re
from collections.abc import Mapping
from typing import Any, Self

from agentsim.errors import UsageError

_REFERENCE = re.compile(r"\$\{(\w+)\}")
_CREDENTIAL = re.compile("auth|cookie|credential|key|passw|secret|token", re.IGNORECASE)
_SHORTEST = 6  # Hiding "1" or "debug" everywhere would only garble the text.


class Private:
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
        return Private, (self._option, kept)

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


def hide(data: Any, secrets: set[str]) -> Any:
    """Text or JSON data without `secrets`."""
    if not secrets:
        return data
    if isinstance(data, dict):
        return {hide(key, secrets): hide(item, secrets) for key, item in data.items()}
    if isinstance(data, list):
        return [hide(item, secrets) for item in data]
    if isinstance(data, str):
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST:
                data = data.replace(secret, "[hidden]")
    return data
