"""The tool calls that a model has asked for, and that its loop has not brought to the gate yet.

A pause has to show all of a batch that comes together, and must not wait for a call that comes
only after another has ended. So calls are counted as coming from when the loop starts on them.
"""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from agentsim.engine.state import Call
from agentsim.log.replies import ToolCall
from agentsim.log.values import canonical, parse_arguments

_LOOP_TURNS = 50  # Tasks that were started together all get going within so many.
_DEADLOCK = 5.0  # A call that is coming may be stuck behind a paused one, on a lock out of sight.


class Batch:
    def __init__(self, changed: Callable[[], None]) -> None:
        self.calls: dict[int, Call] = {}
        self._changed = changed
        self._turns: asyncio.Handle | None = None
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def under_way(self) -> bool:
        """Whether a call is about to be pending, with nothing released."""
        return self._turns is not None or self._alarm is not None

    def claim(self, request: ToolCall) -> Call | None:
        """The call that `request` is, which is no longer among the announced."""
        call = None
        for candidate in self.calls.values():
            if candidate.call_id == request.id and candidate.tool == request.name:
                call = candidate
                break
        if call is None:  # The framework has put ids of its own on the calls.
            named = [c for c in self.calls.values() if c.tool == request.name]
            key = canonical(parse_arguments(request.arguments))
            same = (c for c in named if canonical(c.arguments) == key)
            if (call := next(same, next(iter(named), None))) is None:
                return None
        del self.calls[call.step]
        if self.calls or self.under_way:
            self.let_the_rest_start()
        return call

    def start(self, call_id: str | None, task: asyncio.Task[Any] | None) -> None:
        """The loop has started on a call. It is coming until it is claimed, or `task` ends."""
        for call in self.calls.values():
            if call.call_id == call_id:
                call.come(task)
                if task is not None:
                    task.add_done_callback(self._task_ended)
            elif task is not None and call.task is task and call.state == "coming":
                call.pass_over()  # The task has gone on to the next.
        self._count()

    def pass_over(self, call_id: str | None) -> None:
        self._give_up(call for call in self.calls.values() if call.call_id == call_id)

    def forget(self, lane: str | None = None, *, every_lane: bool = False) -> list[Call]:
        """The loop has gone on without them."""
        gone = [call for call in self.calls.values() if every_lane or call.lane == lane]
        for call in gone:
            del self.calls[call.step]
        self.let_the_rest_start()
        return gone

    def let_the_rest_start(self) -> None:
        if self._turns is not None:
            self._turns.cancel()
        self._turns = None
        if self.calls:
            self._turn(_LOOP_TURNS)
        self._count()

    def _turn(self, left: int) -> None:
        if left:
            self._turns = asyncio.get_running_loop().call_soon(self._turn, left - 1)
        else:
            self._turns = None
            self._give_up(call for call in self.calls.values() if _waits_for_a_lock(call.task))

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        if self.calls:
            self._give_up(call for call in self.calls.values() if call.task is task)

    def _give_up(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if call.state == "coming":
                call.pass_over()
        self._count()
        self._changed()

    def _count(self) -> None:
        if any(call.state == "coming" for call in self.calls.values()):
            if self._alarm is None:
                self._alarm = asyncio.get_running_loop().call_later(_DEADLOCK, self._give_all_up)
        elif self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None

    def _give_all_up(self) -> None:
        self._give_up(self.calls.values())


def _waits_for_a_lock(task: asyncio.Task[Any] | None) -> bool:
    """As where the user's middleware lets one call through at a time."""
    waiting: Any = task and task.get_coro()
    while (frame := getattr(waiting, "cr_frame", None)) is not None:
        if frame.f_globals["__name__"] == "asyncio.locks" and frame.f_code.co_name == "acquire":
            return True
        waiting = waiting.cr_await
    return False
