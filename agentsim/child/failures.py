"""Exceptions across the pipe. One that comes back to its own end is the very same object there."""

import traceback
from typing import Any

from agentsim.errors import format_traceback, message_of
from agentsim.hooks.messages import ConnectionCut
from agentsim.log import exceptions

Packed = dict[str, Any]

_MOST_CAUSES = 50
_STATUS_FIELDS = ("status_code", "status", "code")


class Failures:
    """The exceptions that have crossed. `end` names this end, and so its keys are its own."""

    def __init__(self, end: str) -> None:
        self._end = end
        self._by_key: dict[str, BaseException] = {}
        self._keys: dict[int, str] = {}

    def packed(self, error: BaseException, seen: set[int] | None = None) -> Packed:
        seen = set() if seen is None else seen
        seen.add(id(error))
        self._note(key := self._keys.get(id(error), f"{self._end}{id(error)}"), error)
        if isinstance(error, ConnectionCut):
            return {"key": key, "cut": [error.missing, error.unfinished_chunk.decode("latin-1")]}
        members = getattr(error, "exceptions", ())
        causes = [error.__cause__, error.__context__, *(members if type(members) is tuple else ())]
        frames = traceback.walk_tb(error.__traceback__)
        return {
            "key": key,
            "data": exceptions.as_data(error),
            "text": message_of(error),
            "bases": [kind.__name__ for kind in type(error).__mro__[1:]],
            "status": _status_of(error),
            "traceback": format_traceback(error),
            "modules": sorted({str(frame.f_globals.get("__name__")) for frame, _ in frames}),
            "causes": [
                self.packed(cause, seen)
                for cause in causes
                if isinstance(cause, BaseException)
                and id(cause) not in seen
                and len(seen) < _MOST_CAUSES
            ],
        }

    def known(self, packed: Packed) -> BaseException | None:
        """Return the exception if it needs no rebuilding."""
        if "cut" in packed:
            return ConnectionCut(packed["cut"][0], packed["cut"][1].encode("latin-1"))
        return self._by_key.get(packed.get("key", ""))

    def rebuilt(self, packed: Packed) -> BaseException:
        """Return the exception for the script to get, of its own class if the script has that."""
        if (error := self.known(packed)) is None:
            error = exceptions.like(packed["data"], packed["text"], otherwise="Exception")
            if "key" in packed:
                self._note(packed["key"], error)
        return error

    def standing_in(self, packed: Packed, is_anew: bool = False) -> BaseException:
        """Return the script's exception for the simulator to log. No class of its own is used.

        One that `is_anew` has the script's traceback, even if it began at this end.
        """
        known = self.known(packed)
        if known is not None and not (is_anew and "data" in packed):
            return known
        error = exceptions.stand_in(packed["data"], packed["text"], packed["bases"])
        vars(error).update(
            status_code=packed["status"],
            foreign_traceback=packed["traceback"],
            foreign_modules=packed["modules"],
        )
        causes = [*filter(None, [known]), *map(self.standing_in, packed["causes"])]
        error.__cause__ = _as_one(causes)
        self._note(packed["key"], error)
        return error

    def _note(self, key: str, error: BaseException) -> None:
        self._by_key.setdefault(key, error)
        if self._by_key[key] is error:  # It is kept, so its id stays its own.
            self._keys[id(error)] = key


def _as_one(causes: list[BaseException]) -> BaseException | None:
    """Return an exception whose chain has them all."""
    if len(causes) < 2:
        return next(iter(causes), None)
    link = Exception()
    link.__cause__, link.__context__ = causes[0], _as_one(causes[1:])
    return link


def _status_of(error: BaseException) -> int | None:
    """An HTTP client's exception has its status in an object, which cannot cross."""
    holders = error, vars(error).get("response"), vars(error).get("_response")
    values = (getattr(holder, name, None) for holder in holders for name in _STATUS_FIELDS)
    return next((value for value in values if type(value) is int), None)
