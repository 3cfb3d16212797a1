"""One run of a program, in a thread of its own.

An async program has its own event loop there, so that a sync tool or `input()` may block it.
"""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import queue
import threading
from collections.abc import Callable
from typing import Any

from agentsim.adapters.common.hosts import host_of
from agentsim.adapters.common.runs import current_run
from agentsim.adapters.program.calls import call_tool
from agentsim.adapters.program.held import HeldTools
from agentsim.adapters.program.results import as_compared
from agentsim.adapters.transport.traffic import traffic_of
from agentsim.errors import StateError
from agentsim.hooks import position
from agentsim.hooks.loops import call_soon, running_loop
from agentsim.hooks.spawning import follow_tasks
from agentsim.runtime.adapter import Stateful
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.threads import Outcome

_UNWINDING = 1.0
"""Seconds to wait for a program to end. Sync code cannot be cancelled: its next call ends it."""


class ProgramConversation(Stateful):
    _gate: Invocation

    def __init__(
        self,
        function: Callable[..., Any],
        takes_text: bool,
        tools: HeldTools,
        code: dict[str, str] | None = None,
    ) -> None:
        """With the digests of its `code`, the run is logged for the control."""
        self._code = code
        self._function, self._takes_text, self._tools = function, takes_text, tools
        self._jobs: queue.Queue[Callable[[], None] | None] | None = None
        self._unread: str | None = None
        self._reading: asyncio.Future[str] | None = None
        self._turn: asyncio.Future[Outcome] | None = None
        self._job: _FunctionRun | None = None
        self._has_run = self._has_returned = False

    def refusal(self) -> str | None:
        is_over = self._has_returned and not self._takes_text
        return "The program has ended. To run it again, use reset()." if is_over else None

    async def turn(self, text: str, gate: Invocation) -> Any:
        from agentsim.adapters.program import console

        # The threads and tasks that it has started go on in this turn, unless it was cut off.
        gate.as_program(earlier=self._gate if self._jobs else None)
        self._gate, self._turn = gate, asyncio.get_running_loop().create_future()
        turn = self._turn
        console.listen()
        if not self._has_run:
            self._settle_in(gate)
            gate.keep(console.Console, lambda: self)
            gate.before_each_release(console.listen)
        elif self._reading is None and not self._takes_text:
            gate.error("The program was cut off in the last turn, so it starts again.")
        if (reading := self._reading) is not None:
            self._reading = None
            reading.set_result(text)
        else:
            self._unread = text if gate.turn and not self._takes_text else None
            self._begin(gate, (text,) if self._takes_text else ())
        try:
            value, error = await turn
            await traffic_of(gate).at_the_end(None, error)
        except asyncio.CancelledError:
            await self._unwind()
            raise
        if isinstance(error, asyncio.CancelledError):
            error = host_of(gate).ended_for or error
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self._has_returned = self._reading is None
            if self._code is not None:
                gate.log_for_control("result", as_compared(value))
            return value
        raise error

    def _settle_in(self, gate: Invocation) -> None:
        follow_tasks()
        self._has_run, host = True, host_of(gate)
        host.is_program, host.held = True, self._tools
        self._let_go = self._tools.swap_in(call_tool)
        if self._code is not None:
            gate.log_for_control("program", self._code)

    def _begin(self, gate: Invocation, args: tuple[str, ...]) -> None:
        host = host_of(gate)
        host.ended_for = None
        if self._jobs is None:
            self._jobs, host.portal = queue.Queue(), gate.portal()
            self._runner = asyncio.Runner()
            self._served = asyncio.get_running_loop().create_future()
            serve = functools.partial(
                _serve, self._jobs, self._runner, self._tools.keep(), self._served
            )
            thread = threading.Thread(target=serve, name="agentsim-program", daemon=True)
            position.context_at(None).run(thread.start)
        context = contextvars.copy_context()
        context.run(current_run.set, None)
        work = functools.partial(self._function, *args)
        self._job = job = _FunctionRun(work, context, self._runner)
        job.ended.add_done_callback(self._has_ended)
        self._jobs.put(job.run)

    def _has_ended(self, ended: "asyncio.Future[Outcome]") -> None:
        if self._job is not None and self._job.ended is ended:
            self._end(*ended.result())

    def _end(self, value: Any, error: BaseException | None) -> None:
        if self._turn is not None and not self._turn.done():
            self._turn.set_result((value, error))

    async def _unwind(self) -> None:
        """The thread is left to it, as it may be long in a call that cannot be cancelled."""
        job, jobs = self._job, self._jobs
        self._job = self._jobs = self._reading = None
        if job is not None and jobs is not None:
            host_of(self._gate).portal.close()
            job.cancel()
            jobs.put(None)
            await asyncio.wait([self._served], timeout=_UNWINDING)

    async def close(self) -> None:
        if self._has_run:
            await self._unwind()
            self._let_go()

    # Its console, from its own threads

    def read(self, prompt: str) -> str:
        if Invocation.current_call() is not None:
            raise StateError("input() inside a tool cannot be held. Mock that tool, or answer it.")
        if prompt:
            print(prompt)
        return host_of(self._gate).portal.block(self._next_message(running_loop()))

    async def _next_message(self, blocked_loop: object) -> str:
        if (text := self._unread) is not None:
            self._unread = None
            return text
        await traffic_of(self._gate).at_the_end(None, blocked_loop=blocked_loop)
        self._reading = asyncio.get_running_loop().create_future()
        self._end(None, None)
        return await self._reading


class _FunctionRun:
    """One call of the function. `ended` gets its value and what it raised."""

    def __init__(
        self, work: Callable[[], Any], context: contextvars.Context, runner: asyncio.Runner
    ) -> None:
        self._work, self._context, self._runner = work, context, runner
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[Outcome] = self._loop.create_future()
        self._task: asyncio.Task[Any] | None = None

    def run(self) -> None:
        try:
            value = self._context.run(self._work)
            if inspect.isawaitable(value):
                value = self._runner.run(self._await(value), context=self._context)
            outcome: Outcome = value, None
        except BaseException as error:
            outcome = None, error
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.ended.set_result, outcome)

    async def _await(self, work: Any) -> Any:
        self._task = asyncio.current_task()
        try:
            value = await work
            # Its loop is about to stop, and a stream that it has left open is read on that.
            if (gate := Invocation.current()) and (traffic := traffic_of(gate)).open_replies:
                await host_of(gate).portal.wait(traffic.at_the_end(None))
            return value
        except Exception:
            # As under `asyncio.run`, its other tasks end with it. Their loop is about to stop.
            others = asyncio.all_tasks() - {self._task}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            raise

    def cancel(self) -> None:
        if (task := self._task) is not None and not task.done():
            task.get_loop().call_soon_threadsafe(task.cancel)


def _serve(
    jobs: "queue.Queue[Callable[[], None] | None]",
    runner: asyncio.Runner,
    let_go: Callable[[], None],
    served: "asyncio.Future[None]",
) -> None:
    try:
        with contextlib.closing(runner):
            while (job := jobs.get()) is not None:
                job()
    finally:
        let_go()
        call_soon(served.get_loop(), served.set_result, None)
