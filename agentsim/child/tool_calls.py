"""A call of one of the script's tools. The simulator says whether its body runs, and its result."""

import asyncio
import concurrent.futures
import contextlib
import json
from collections.abc import Callable
from typing import Any

from agentsim.child.frames import Message
from agentsim.child.open_files import move_write_positions, write_positions
from agentsim.child.pipe import Line
from agentsim.child.places import Body
from agentsim.child.run import PipedRun
from agentsim.hooks import position
from agentsim.hooks.loops import POLL, running_loop
from agentsim.hooks.position import Owner, Position
from agentsim.hooks.tools import Listed
from agentsim.log.results import ResultLost, rebuilt_result, type_tag
from agentsim.log.values import capture

Outcome = tuple[Any, BaseException | None]

_SCALARS = (str, int, float, bool, type(None))
_waiting_loops: list[asyncio.AbstractEventLoop] = []
"""The event loop of each async call that is open."""


class HeldTool(Listed):
    declared: frozenset[str] | None = None
    """The parameters that a request has declared for it, if one has."""

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Leave out the script's own objects, such as a framework's context or a database."""
        given = super().arguments(args, kwargs)
        given = {name: value for name, value in given.items() if name not in ("self", "cls")}
        if (declared := self.declared) is None:
            return given
        if declared.isdisjoint(given):  # It may take all of them as one value.
            packed = (each for each in map(_as_a_dict, given.values()) if declared & each.keys())
            given = next(packed, given)
        return {n: v for n, v in given.items() if n in declared or isinstance(v, _SCALARS)}


def _as_a_dict(value: Any) -> dict[Any, Any]:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    elif hasattr(type(value), "model_fields") or hasattr(type(value), "__dataclass_fields__"):
        value = getattr(value, "__dict__", {})
    return value if isinstance(value, dict) else {}


class ToolCall:
    """The `function` is held under `names`. Its return type helps to rebuild a logged result."""

    def __init__(
        self, run: PipedRun, names: list[str], function: object, body: Callable[[], Any]
    ) -> None:
        self._run, self._names, self._function, self._body = run, names, function, body
        self._outcome: Outcome = None, None

    def make(self, arguments: dict[str, Any]) -> Any:
        with self._begin(arguments, is_async=False).open() as line:
            while (order := line.inbox.get())["do"] in ("run", "stop"):
                if order["do"] == "run":  # A sync body cannot be stopped.
                    _let_async_tools_start()
                    with self._running(line, order):
                        self._outcome = self._body(), None
        return self._body() if order["do"] == "pass" else self._result(order)

    async def amake(self, arguments: dict[str, Any]) -> Any:
        async def run_body(order: Message) -> None:
            with self._running(line, order):
                self._outcome = await self._body(), None

        body: asyncio.Task[None] | None = None
        _waiting_loops.append(loop := asyncio.get_running_loop())
        try:
            with self._begin(arguments, is_async=True).open() as line:
                while (order := await line.inbox.aget())["do"] in ("run", "stop"):
                    await _cancelled(body)
                    body = asyncio.Task(run_body(order)) if order["do"] == "run" else None
        finally:
            _waiting_loops.remove(loop)
            await _cancelled(body)
        return await self._body() if order["do"] == "pass" else self._result(order)

    def _begin(self, arguments: dict[str, Any], is_async: bool) -> Line:
        message = self._run.call_message("tool", is_async) | {
            "names": self._names,
            "arguments": capture(arguments),
            "open_way": self._run.open_ways.first(),
        }
        return self._run.pipe.begin(message)

    @contextlib.contextmanager
    def _running(self, line: Line, order: Message) -> Any:
        """Run the block as the call's body, and tell the simulator how it went."""
        call, pipe = Body(line.id, order["step"]), self._run.pipe
        with position.at(Position(Owner(None, call, is_users_code=True))):
            try:
                yield
            except GeneratorExit:
                raise
            except BaseException as error:
                self._outcome = None, error
            value, failure = self._outcome
            data = capture(value)
            line.send(
                self._run.message("ran")
                | {
                    "attempt": order["attempt"],
                    "output": data,
                    "tag": type_tag(value, data),
                    "error": failure and pipe.failures.packed(failure),
                    "is_cancelled": isinstance(failure, asyncio.CancelledError),
                    "positions": write_positions(),
                    "wrote": call.wrote.copy(),
                    "open_way": self._run.open_ways.first(),
                }
            )

    def _result(self, order: Message) -> Any:
        value, error = self._outcome
        move_write_positions(order.get("positions", {}))
        if order["do"] == "raise":
            raise self._run.pipe.failures.rebuilt(order["error"])
        if order["is_its_own"]:
            if error is not None:
                raise error
            return value
        function = self._function
        try:
            return rebuilt_result(order["output"], order["tag"], function, order["is_untyped"])
        except ResultLost as lost:
            if order["is_made_up"]:  # The script lacks the class of a mock's result.
                return rebuilt_result(order["output"], None, function, is_untyped=True)
            lacking = {"tool": self._names[0], "step": order["step"], "why": str(lost)}
            return self._run.pipe.ask(self._run.message("lost") | lacking)


async def _cancelled(task: "asyncio.Task[None] | None") -> None:
    if task is not None and task.cancel():
        await asyncio.wait([task])


def _let_async_tools_start() -> None:
    """Keep a tool in a thread from overtaking an async one that was released before it."""
    for loop in set(_waiting_loops) - {running_loop()}:
        turned = concurrent.futures.Future[None]()
        with contextlib.suppress(concurrent.futures.TimeoutError, RuntimeError):
            loop.call_soon_threadsafe(_after_turns, loop, 4, turned)
            turned.result(POLL)  # That loop may be blocked.


def _after_turns(loop: Any, turns: int, turned: "concurrent.futures.Future[None]") -> None:
    """An async tool's body starts a few turns of its loop after the order to run has come."""
    loop.call_soon(_after_turns, loop, turns - 1, turned) if turns else turned.set_result(None)
