"""What a simulator and a cell can both do. They differ only in whose mocks apply."""

from collections.abc import Coroutine, Sequence
from difflib import get_close_matches
from typing import Any, Self

from agentsim.engine.calls import PendingCall
from agentsim.engine.invocation import call_in_progress
from agentsim.engine.outcomes import explain
from agentsim.engine.replay import Divergence
from agentsim.engine.session import Status
from agentsim.errors import StateError, UsageError
from agentsim.log.events import Event
from agentsim.log.values import capture, shorten
from agentsim.mocks.catalog import ToolEntry
from agentsim.mocks.scopes import Caller
from agentsim.mocks.table import Mocks
from agentsim.recording import Readable, Recording
from agentsim.repeats.policy import RepeatPolicy, check_policy
from agentsim.simulator.breakpoints import as_condition
from agentsim.simulator.core import Core, logger
from agentsim.simulator.travel import Destination

Work = Coroutine[Any, Any, None]


class Controls(Readable):
    _core: Core

    def _cell_mocks(self) -> Mocks | None:
        raise NotImplementedError

    def _around(self, core: Core) -> Self:
        """This kind of object for a fork's `core`, with copies of the cells' mocks."""
        raise NotImplementedError

    # Reading

    @property
    def events(self) -> Sequence[Event]:
        return tuple(self._core.session.gate.events)

    @property
    def metadata(self) -> dict[str, Any]:
        return self._core.metadata

    @property
    def status(self) -> Status:
        """One of idle, paused, running, aborted, failed, diverged and closed."""
        return self._core.session.status

    @property
    def reason(self) -> str | None:
        """Why the run has failed, diverged or been held up, in a sentence."""
        session = self._core.session
        if self.status == "diverged":
            return "\n".join(map(str, self.divergences))
        return explain(error) if (error := session.error) is not None else session.hold_up

    @property
    def error(self) -> BaseException | None:
        """What the model or the agent raised, while the status is "failed"."""
        return self._core.session.error

    @property
    def pending(self) -> list[PendingCall]:
        """The calls that wait to be released, in the model's order."""
        return [call.view() for call in self._core.session.gate.open_calls("pending")]

    @property
    def running(self) -> list[PendingCall]:
        """The calls that have been released and have not ended."""
        return [call.view() for call in self._core.session.gate.open_calls("running")]

    @property
    def state(self) -> dict[str, Any]:
        """A copy of the state that tools keep through ToolContext."""
        state: dict[str, Any] = capture(self._core.session.gate.state)
        return state

    @property
    def tools(self) -> Sequence[ToolEntry]:
        """The tools known so far, sub-agents' included."""
        return self._core.settings.catalog.entries

    @property
    def branches(self) -> Sequence[Recording]:
        """The runs that rewinds and resets have left, oldest first."""
        return self._core.branches

    @property
    def divergences(self) -> list[Divergence]:
        """Where a replay has differed from its recording."""
        replay = self._core.session.gate.replay
        return list(replay.divergences) if replay else []

    # Settings

    @property
    def allow_real(self) -> bool:
        """When false, a tool that has no mock stays pending and never runs."""
        return self._core.settings.allow_real

    @allow_real.setter
    def allow_real(self, allowed: bool) -> None:
        settings = self._core.settings
        if not allowed:
            settings.catalog.check_all_reachable()
        settings.allow_real = bool(allowed)
        settings.listeners()

    @property
    def repeats(self) -> RepeatPolicy | None:
        """The repeat policy. A new one holds from the next call that is asked for."""
        return self._core.settings.repeats

    @repeats.setter
    def repeats(self, policy: RepeatPolicy | None) -> None:
        check_policy(policy)
        self._core.settings.repeats = policy
        self._warn_of_mistyped_tools()
        self._core.settings.listeners()

    # Stepping

    def say(self, text: str) -> None:
        """Add a user message. The first model call becomes pending."""
        self._block(self._say(text, self._caller()))

    def step(self, call: object = None, *, timeout: float | None = None) -> None:
        """Release a pending call (or its step, or its tool; by default the first).

        Returns when it has ended and what follows is pending, or when a call inside it is pending.
        Past `timeout` seconds it returns with the call still running.
        """
        self._block(self._step(call, timeout, self._caller()))

    def run(
        self, text: str | None = None, *, until: object = None, max_steps: int | None = 1000
    ) -> None:
        """Say `text`, if given, then release calls until the turn ends.

        It pauses after `max_steps` calls, or before a call that meets `until`: "repeat", "error"
        (the call after a tool's failure), a tool or its name, or a predicate over a PendingCall.
        """
        self._block(self._run(text, until, max_steps, self._caller()))

    def astep(self, call: object = None, *, timeout: float | None = None) -> Work:
        """`step`, awaitable."""
        # The cell is read now: by the time a task starts, another cell may be running.
        cell = self._cell_mocks()

        async def astep() -> None:
            await self._wait(self._step(call, timeout, Caller(cell)))

        return astep()

    def arun(
        self, text: str | None = None, *, until: object = None, max_steps: int | None = 1000
    ) -> Work:
        """`run`, awaitable."""
        cell = self._cell_mocks()

        async def arun() -> None:
            await self._wait(self._run(text, until, max_steps, Caller(cell)))

        return arun()

    def answer(self, value: Any, call: object = None) -> None:
        """Resolve a pending call by hand: a model's reply, a tool's output, or its exception."""
        self._block(self._answer(value, call, self._caller()))

    def stop(self) -> None:
        """Pause every run in progress, and make the running calls pending again."""
        self._block(self._stop())

    # Time travel

    def fork(
        self,
        at: Any = None,
        *,
        before: object = None,
        branch: Recording | None = None,
        arguments: dict[str, Any] | None = None,
        message: str | None = None,
        later_messages: bool = False,
    ) -> Self:
        """A new simulator, paused before step `at`, before tool `before`, or at the present.

        `arguments` replaces those of that call; `message` goes to the start of that step's turn
        with another user message. With `later_messages`, the user's later ones come by themselves.
        `branch` is one of `branches`, to start from in place of the present run.
        """
        destination = Destination(at, before, branch, arguments, message, later_messages)
        core = self._core.twin()
        fork = self._around(core)
        self._block(core.fork_from(self._core, destination, self._caller()))
        return fork

    def rewind(
        self,
        at: Any = None,
        *,
        before: object = None,
        branch: Recording | None = None,
        arguments: dict[str, Any] | None = None,
        message: str | None = None,
        later_messages: bool = False,
    ) -> Self:
        """As `fork`, but this simulator goes back. The run that it leaves joins `branches`."""
        destination = Destination(at, before, branch, arguments, message, later_messages)
        self._block(self._core.rewind(destination, self._caller()))
        self._cursor.row = 0
        return self

    def edit(self, arguments: dict[str, Any], call: object = None) -> None:
        """Replace a pending tool call's arguments, as if the model had sent these."""
        self._block(self._edit(arguments, call, self._caller()))

    def reset(self) -> None:
        """Start again with an empty log. Mocks stay, and the run so far joins `branches`."""
        self._block(self._core.rewind(None, self._caller()))
        self._cursor.row = 0

    # Closing

    def close(self) -> None:
        """Cancel this simulator's own calls and let go of its toolsets. The log stays readable."""
        if not self._core.runner.loop.is_closed():
            self._block(self._core.close())

    async def aclose(self) -> None:
        await self._wait(self._core.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        calls, reason = self.pending, self.reason
        parts = [f"{self.status}, {len(self._core.session.gate.events)} events"]
        if calls:
            parts.append(f"next: {repr(calls[0])[1:-1]}")
        if reason:
            parts.append(shorten(reason, 200))
        return f"<{type(self).__name__} {self._core.adapter.name!r}: {'; '.join(parts)}>"

    # The commands as work for the runner's loop. The panel submits these, and does not wait.

    async def _say(self, text: str, caller: Caller) -> None:
        await self._core.session.say(_checked_text(text), caller)

    async def _step(self, call: object, timeout: float | None, caller: Caller) -> None:
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            raise UsageError(f"timeout must be a number of seconds, not {timeout!r}.")
        await self._core.session.step(call, caller, timeout)

    async def _run(
        self, text: str | None, until: object, max_steps: int | None, caller: Caller
    ) -> None:
        if max_steps is not None and not (isinstance(max_steps, int) and max_steps >= 0):
            raise UsageError(f"max_steps must be a whole number or None, not {max_steps!r}.")
        self._core.session.refuse_if_closed()
        text = None if text is None else _checked_text(text)
        async with self._core.session.stops.scope():
            if text is not None and not self._core.settings.catalog.complete:
                await self._say(text, caller)  # Its first model call may show more tools.
                text = None
            condition = await as_condition(self._core, until)
            await self._core.session.run(text, caller, condition, max_steps)

    async def _answer(self, value: Any, call: object, caller: Caller) -> None:
        await self._core.session.answer(value, call, caller)

    async def _stop(self) -> None:
        await self._core.session.stop()

    async def _edit(self, arguments: Any, call: object, caller: Caller) -> None:
        session = self._core.session
        chosen = session.choose(call)[0]
        if not isinstance(arguments, dict):
            raise UsageError(f"arguments must be a dict, not {type(arguments).__name__}.")
        if not session.gate.quiet:
            raise StateError("Another call is running. Wait for it, or stop() it, and then edit.")
        stopped_at = {step for step, other in session.gate.calls.items() if other.stopped_at}
        await self._core.rewind(Destination(arguments=arguments, edited_step=chosen.step), caller)
        for step, again in self._core.session.gate.calls.items():
            again.stopped_at = step in stopped_at

    def _warn_of_mistyped_tools(self) -> None:
        """Only of a near miss, and no error, as one policy may serve several agents."""
        policy, catalog = self.repeats, self._core.settings.catalog
        names = {entry.name for entry in catalog.entries}
        for name in policy.tools if policy and catalog.complete else ():
            if name not in names and (near := get_close_matches(name, names, n=1, cutoff=0.8)):
                logger.warning("The repeat policy names %r. Did you mean %r?", name, near[0])

    def _caller(self) -> Caller:
        return Caller(self._cell_mocks())

    def _block(self, work: Work) -> None:
        before = self._before(work)
        self._core.runner.block(work)
        self._report(before)

    async def _wait(self, work: Work) -> None:
        before = self._before(work)
        await self._core.runner.wait(work)
        self._report(before)

    def _before(self, work: Work) -> BaseException | None:
        if call_in_progress(self._core.session.gate):
            work.close()
            raise StateError(
                "A tool, mock or model cannot drive the simulator that is running it, as it would "
                "wait for itself. It may read the simulator, or use another one."
            )
        return self.error

    def _report(self, before: BaseException | None) -> None:
        """A failure is a status, not an exception, but a script should not pass it in silence."""
        if (error := self.error) is not None and error is not before:
            logger.warning("The run has failed: %s", shorten(explain(error), 500))


def _checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise UsageError(f"A user message is text, not {type(text).__name__}.")
    return text
