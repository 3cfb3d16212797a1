"""What a run's past did outside the process, so that a playback does none of it again."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from agentsim.engine.playback.cursor import Replay
from agentsim.engine.playback.cut import Cut
from agentsim.log.asides import Aside
from agentsim.log.requests import asides_of


class LoggedRequest(NamedTuple):
    """An HTTP request outside a tool."""

    effect: Aside
    response: Aside | None
    """It is None if the program had read no more than the head."""
    is_stale: bool
    """Whether it went to the same address with another body."""


class PastEffects:
    """A live run has an empty one."""

    def __init__(
        self, cut: Cut | None = None, replay: Replay | None = None, is_sandboxed: bool = False
    ) -> None:
        self.is_empty = cut is None and replay is None
        if is_sandboxed:  # Its world is new, so all has to happen again.
            cut = replay = None
        self.has_gone_live = cut is None and replay is None
        self.has_refused = False
        self.is_final = False
        """Whether the run is never to go on from its past."""
        recording = asides_of(replay.recording.events) if replay else ()
        own = asides_of(cut.source.events) if cut else ()
        self.program = {
            k: v for a in own or recording if a.kind == "program" for k, v in a.value.items()
        }
        self.readings = _readings_in(own)
        """What a script has read of the clock and of chance. A recording goes on after a cut."""
        for key, values in _readings_in(recording).items():
            self.readings[key] += values[len(self.readings[key]) :]
        self._responses = {a.value["id"]: a for a in (*recording, *own) if a.kind == "response"}
        self._requests: defaultdict[object, deque[Aside]] = defaultdict(deque)
        self._taken: set[str] = set()
        for effect in (a for a in (*own, *recording) if a.kind == "effect" and "id" in a.value):
            place, path = effect.step if effect.inside else None, effect.value["path"]
            for digest in effect.value["digests"]:
                self._requests[digest, place, path].append(effect)
                self._requests[digest, place].append(effect)
        before = list(_before(cut)) if cut else []
        self._owed_requests = {effect.value["id"] for effect in before if "id" in effect.value}
        self._owed = {
            (e.value["kind"], e.value["where"], e.value["path"])
            for e in before
            if "id" not in e.value
        }

    def take_request(
        self, digests: Sequence[str], place: int | None, path: str, is_late: bool
    ) -> LoggedRequest | None:
        """Return the logged request that is most like one, by its digests from strict to loose.

        A thread `is_late` if the playback has ended. It may still owe a request of the past.
        """
        for digest in digests[:-1] if is_late else digests:
            keys = [(digest, place, path)] if is_late else [(digest, place, path), (digest, place)]
            for effect in self._first_of_each(keys):
                key = effect.value["id"]
                if not is_late or (key in self._owed_requests and self._may_be_late(path)):
                    self._taken.add(key)
                    return LoggedRequest(effect, self._responses.get(key), digest == digests[-1])
        return None

    def is_owed(self, kind: str, where: str, path: str) -> bool:
        """Return whether an effect is one of the past, from a thread that has fallen behind."""
        return (kind, where, path) in self._owed and self._may_be_late(path)

    def _may_be_late(self, path: str) -> bool:
        return bool(path) or not self.has_gone_live

    def _first_of_each(self, keys: Iterable[object]) -> Iterator[Aside]:
        for key in keys:
            queue = self._requests.get(key)
            while queue and queue[0].value["id"] in self._taken:
                queue.popleft()
            if queue:
                yield queue[0]


def _readings_in(asides: Iterable[Aside]) -> defaultdict[str, list[object]]:
    readings = defaultdict[str, list[object]](list)
    for aside in (a for a in asides if a.kind == "readings"):
        for key, values in aside.value.items():
            readings[key] += values
    return readings


def _before(cut: Cut) -> Iterator[Aside]:
    """Yield the effects that the code between the calls had had by the time of the cut."""
    events = cut.source.events
    effects = [a for a in asides_of(events) if a.kind == "effect" and not a.inside]
    rows = range(len(events) if effects else 0)
    last = next((row for row in reversed(rows) if cut.shows(events[row])), -1)
    is_all = last == len(events) - 1 and cut.edited is None and not cut.ends_live
    return (effect for effect in effects if is_all or effect.row <= last)
