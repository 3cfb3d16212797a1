"""The clock and chance, as the script's own files read them: recorded, and given back in a fork.

A library's own readings, such as a timeout's or a retry's, pass untouched.
"""

import datetime
import functools
import gc
import random
import sys
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable
from types import FrameType
from typing import Any

from agentsim.child.pipe import Pipe
from agentsim.child.places import body_here, place_here
from agentsim.effects.stack import is_the_users_file, module_of

MOST_READINGS = 100_000
_TOO_MANY = (
    f"The script has read the clock or drawn by chance more than {MOST_READINGS:,} times. "
    "The rest is not recorded, so a fork gets other values from here on."
)
# These call a field's `default_factory` for the code that makes the object.
_ON_BEHALF = ("pydantic.main", "pydantic.fields", "pydantic._internal._fields")
_STOPWATCHES = ("monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns")


class Readings:
    """Values are queued by key: the tool call, the thread or task, and who has read what."""

    def __init__(self, pipe: Pipe, past: dict[str, list[Any]]) -> None:
        self._pipe, self._count = pipe, 0
        self._past = defaultdict(deque, {key: deque(values) for key, values in past.items()})
        self._new: deque[tuple[str, Any]] = deque()
        self._ahead: dict[str, float] = {}
        """How far each stopwatch of the past was ahead of this process's."""

    def take_new(self) -> dict[str, list[Any]]:
        taken = defaultdict(list)
        try:
            while True:
                key, value = self._new.popleft()
                taken[key].append(value)
        except IndexError:
            return taken

    def read(self, what: str, fresh: Any) -> Any:
        """Return the past's value in place of `fresh`, if there is one."""
        self._count += 1
        if self._count > MOST_READINGS or not self._pipe.is_open:
            if self._count == MOST_READINGS + 1 and self._pipe.is_open:
                self._pipe.send({"do": "warn", "text": _TOO_MANY})
            return fresh
        body = body_here()
        key = f"{body.step if body else ''} {place_here()['path']} {what}"
        past = self._past[key] if self._pipe.is_in_the_past else None
        self._new.append((key, value := past.popleft() if past else fresh))
        return value

    def read_stopwatch(self, name: str, reader: str, real: float) -> Any:
        """A stopwatch goes on from where the past has left it."""
        value = self.read(f"{reader} {name}", fresh := real + self._ahead.get(name, 0))
        if value != fresh:
            self._ahead[name] = value - real
        return value


def record_readings(readings: Readings) -> None:
    _hook_the_clock(readings)
    _hook_dates(readings)
    _hook_chance(readings)


def _reader(frame: FrameType | None) -> str | None:
    """Return the name of the function that is reading, if it is in the script's own files."""
    while frame is not None and module_of(frame) in _ON_BEHALF:
        frame = frame.f_back
    file = frame and frame.f_globals.get("__file__")
    is_own = isinstance(file, str) and is_the_users_file(file)
    return frame.f_code.co_name if frame and is_own else None


class _Hooked:
    """A module's function, for which the script's own files get `own(reader, real, ...)`.

    Like a function that is written in C, it does not become a method when a class has it.
    """

    def __init__(self, module: Any, name: str, own: Callable[..., Any]) -> None:
        self._real, self._own = getattr(module, name), own
        functools.update_wrapper(self, self._real, updated=())
        self.__module__, self.__qualname__ = module.__name__, name
        setattr(module, name, self)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if (reader := _reader(sys._getframe().f_back)) is None:  # noqa: SLF001
            return self._real(*args, **options)
        return self._own(reader, self._real, *args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __reduce__(self) -> str:
        return self.__qualname__


def _hook_the_clock(readings: Readings) -> None:
    real_time, real_localtime = time.time, time.localtime

    def now(reader: str) -> Any:
        return readings.read(f"{reader} time", real_time())

    def of_seconds(reader: str, real: Any, seconds: Any = None) -> Any:
        return real(now(reader) if seconds is None else seconds)

    def of_a_tuple(arguments: int, reader: str, real: Any, *given: Any) -> Any:
        return real(*given, real_localtime(now(reader))) if len(given) < arguments else real(*given)

    _Hooked(time, "time", lambda reader, _: now(reader))
    _Hooked(time, "time_ns", lambda reader, real: readings.read(f"{reader} time_ns", real()))
    for name in ("localtime", "gmtime", "ctime"):
        _Hooked(time, name, of_seconds)
    _Hooked(time, "asctime", functools.partial(of_a_tuple, 1))
    _Hooked(time, "strftime", functools.partial(of_a_tuple, 2))
    for name in _STOPWATCHES:
        _Hooked(time, name, lambda who, real, name=name: readings.read_stopwatch(name, who, real()))


def _hook_dates(readings: Readings) -> None:
    """A subclass in place of `datetime` would change every `type()` and `repr()` in the process."""
    import ctypes

    real_time: Any = getattr(time.time, "__wrapped__", time.time)

    def hook(kind: type, name: str, of_seconds: Callable[..., Any]) -> None:
        members = gc.get_referents(vars(kind))[0]  # The class itself cannot be assigned to.
        real = members[name]

        def hooked(cls: Any, *args: Any, **options: Any) -> Any:
            if (reader := _reader(sys._getframe().f_back)) is None:  # noqa: SLF001
                return real.__get__(None, cls)(*args, **options)
            return of_seconds(cls, readings.read(f"{reader} time", real_time()), *args, **options)

        hooked.__name__, hooked.__doc__ = name, real.__doc__
        members[name] = classmethod(hooked)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

    def in_utc(cls: Any, seconds: float) -> Any:
        return cls.fromtimestamp(seconds, datetime.timezone.utc).replace(tzinfo=None)  # noqa: UP017

    hook(datetime.datetime, "now", lambda cls, seconds, tz=None: cls.fromtimestamp(seconds, tz))
    hook(datetime.datetime, "utcnow", in_utc)
    hook(datetime.date, "today", lambda cls, seconds: cls.fromtimestamp(seconds))


def _hook_chance(readings: Readings) -> None:
    shared: Any = random.random.__self__  # type: ignore[attr-defined]
    real_seed = random.Random.seed

    class Recorded(random.Random):
        """It draws from the module's own generator, so that a seed gives what it always does."""

        def random(self) -> Any:
            return readings.read("random", shared.random())

        def getrandbits(self, k: int, /) -> int:
            return int(readings.read(f"{k} bits", hex(shared.getrandbits(k))), 16)

    recorded = Recorded()
    recorded.__dict__ = shared.__dict__

    def draw(name: str, reader: str, real: Any, *args: Any, **options: Any) -> Any:
        return getattr(recorded, name)(*args, **options)

    for name in set(random.__all__) - {"seed", "getstate", "setstate"}:
        if getattr(getattr(random, name), "__self__", None) is shared:
            _Hooked(random, name, functools.partial(draw, name))

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        maker = sys._getframe(1)  # noqa: SLF001
        if a is None and _reader(maker.f_back if module_of(maker) == "random" else maker):
            a = readings.read("seed", random.SystemRandom().getrandbits(128))
        real_seed(self, a, version)

    def new_uuid(reader: str, real: Any, *args: Any, **options: Any) -> uuid.UUID:
        return uuid.UUID(int=readings.read(f"{reader} uuid", real(*args, **options).int))

    random.Random.seed = seed  # type: ignore[method-assign]
    for name in vars(uuid).keys() & {"uuid1", "uuid4", "uuid6", "uuid7"}:
        _Hooked(uuid, name, new_uuid)
