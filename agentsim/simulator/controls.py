"""What a simulator and a cell can both do. They differ only in whose mocks apply."""

import warnings
from collections.abc import Coroutine, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Self

from agentsim.agents.tools import Tool
from agentsim.engine.logbook import Objects
from agentsim.engine.playback.divergence import Divergence
from agentsim.engine.settings import effects_in
from agentsim.engine.targets import PendingCall
from agentsim.errors import AgentSimError, StateError, explain, logger, users_frames
from agentsim.log.chat import Chat
from agentsim.log.events import Event
from agentsim.log.values import capture, shorten
from agentsim.mocks.catalog import ToolEntry
from agentsim.mocks.scopes import Caller
from agentsim.mocks.table import Mocks, MockTable
from agentsim.recording import Readable, Recording
from agentsim.repeats.policy import RepeatPolicy, check_policy
from agentsim.runtime.commands import Answer, Decide, Run, Say, Step, Stop
from agentsim.runtime.portal import Deferred
from agentsim.runtime.session import Status
from agentsim.secrets import hide
from agentsim.simulator.commands import Close, Command, Edit, Fork, Reset, Rewind
from agentsim.simulator.core import Core
from agentsim.simulator.front_end import post_mortem
from agentsim.simulator.redefined import redefined_notice
from agentsim.simulator.travel import Destination
from agentsim.views.requests import as_step

Work = Coroutine[Any, Any, None]


class _MocksAttribute:
    """The mocks that are switched on, by tool."""

    # No property, as IPython does not look into those to complete `sim.mocks["`.

    def __get__(self, controls: "Controls | None", _: object = None) -> Mocks:
        return self if controls is None else controls._own_mocks().for_users  # type: ignore[return-value]  # noqa: SLF001

    def __set__(self, controls: "Controls", mocks: Mapping[Any, Any]) -> None:
        controls._own_mocks().replace(mocks)  # noqa: SLF001


class Controls(Readable):
    _core: Core
    mocks = _MocksAttribute()
    """The simulator's or the cell's mocks that are on: a mutable mapping from tools to mocks."""

    def _own_mocks(self) -> MockTable:
        return self._core.settings.mocks

    def _cell_mocks(self) -> MockTable | None:
        raise NotImplementedError

    def _around(self, core: Core) -> Self:
        """Return this kind of object for a fork's `core`, with copies of the cells' mocks."""
        raise NotImplementedError

    def _objects(self) -> Objects:
        return self._core.session.gate.book.objects.copy()

    # Reading

    @property
    def events(self) -> Sequence[Event]:
        return self._core.session.gate.book.log()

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
        if (error := session.error) is None:
            at_breakpoint = next(iter(session.gate.held_by_breakpoints.values()), None)
            held_up = session.hold_up or hide(session.not_played)
            return " ".join(filter(None, [at_breakpoint, held_up])) or None
        if tools := ", ".join(map(repr, session.rerun_by_a_retry)):
            return f"{hide(explain(error))} (To try again runs {tools} again, from the start.)"
        return str(hide(explain(error)))

    @property
    def error(self) -> BaseException | None:
        """What the model or the agent raised, while the status is "failed"."""
        error = self._core.session.error
        return error and error.with_traceback(users_frames(error) or error.__traceback__)

    @property
    def result(self) -> Any:
        """What the last finished turn returned, as the framework gave it. None before the first."""
        return self._core.session.turns.result

    @property
    def world(self) -> Any:
        """What a Sandbox has made for this run, or a Script's folder, or else None."""
        return self._core.session.world

    def request(self, step: Any) -> Chat:
        """What the model call at `step` was sent, or is about to be."""
        kept = self._core.session.gate.book.requests.get(as_step(step))
        return super().request(step) if kept is None else kept.chat()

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
        """A copy of the state: ToolContext's, a graph's or an ADK session's."""
        state: dict[str, Any] = capture(self._core.session.turns.state)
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
        return list(self._core.session.gate.playback.divergences)

    def debug(self, step: Any = None) -> None:
        """Open the debugger where the call at `step` raised: by default, the latest that did."""
        session = self._core.session
        errors = session.errors
        if step is None:
            error = session.error or next(reversed(errors.values()), None)
        else:
            error = errors.get(as_step(step))
        if error is None or (frames := users_frames(error)) is None:
            which = "No call of this run has" if step is None else f"Step {as_step(step)} has not"
            raise StateError(f"{which} raised in your code, in this process.")
        post_mortem(frames)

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
        settings.listeners.notify()

    @property
    def allow_effects(self) -> list[str]:
        """The kinds of effect that may happen again in a fork. Set it to a list, or to True."""
        return sorted(self._core.settings.allow_effects)

    @allow_effects.setter
    def allow_effects(self, allowed: bool | Sequence[str]) -> None:
        self._core.settings.allow_effects = effects_in(allowed)
        self._core.session.checked.evidence = 0  # The control may now get further.

    @property
    def repeats(self) -> RepeatPolicy | None:
        """The repeat policy. A new one holds from the next call that is asked for."""
        return self._core.settings.repeats

    @repeats.setter
    def repeats(self, policy: RepeatPolicy | None) -> None:
        check_policy(policy)
        self._core.settings.repeats = policy
        self._warn_of_mistyped_tools()
        self._core.settings.listeners.notify()

    # Stepping

    def say(self, text: str) -> None:
        """Add a user message. The first model call becomes pending."""
        self._send(Say(text))

    def step(self, call: object = None, *, timeout: float | None = None) -> None:
        """Release a pending call (or its step, or its tool; by default the first).

        Returns when it has ended and what follows is pending, or when a call inside it is pending.
        Past `timeout` seconds it returns with the call still running.
        """
        self._send(Step(call, timeout))

    def run(
        self, text: str | None = None, *, until: object = None, max_steps: int | None = 1000
    ) -> None:
        """Say `text`, if given, then release calls until the turn ends.

        It pauses after `max_steps` calls, or before a call that meets `until`: "repeat", "error"
        (the call after a tool's failure), a tool or its name, or a predicate over a PendingCall.
        """
        self._send(_run(text, until, max_steps))

    def astep(self, call: object = None, *, timeout: float | None = None) -> Work:
        """`step`, awaitable."""
        # The cell is read now: by the time a task starts, another cell may be running.
        cell = self._cell_mocks()

        async def astep() -> None:
            await self._asend(Step(call, timeout), Caller(cell))

        return astep()

    def arun(
        self, text: str | None = None, *, until: object = None, max_steps: int | None = 1000
    ) -> Work:
        """`run`, awaitable."""
        cell = self._cell_mocks()

        async def arun() -> None:
            await self._asend(_run(text, until, max_steps), Caller(cell))

        return arun()

    def answer(self, value: Any, call: object = None) -> None:
        """Resolve a pending call by hand: a model's reply, a tool's output, or an exception.

        An exception is raised where the model or the tool would have raised it.
        """
        self._send(Answer(value, call))

    def approve(self, call: object = None) -> None:
        """Approve a pending call that has `needs_approval`. It is then pending like any other."""
        self._send(Decide(True, "", call))

    def reject(self, reason: str = "", call: object = None) -> None:
        """Refuse a call that needs approval.

        Its framework tells the model, with `reason` where it can.
        """
        self._send(Decide(False, reason, call))

    def stop(self) -> None:
        """Pause every run in progress, and make the running calls pending again.

        Call it from another thread to end a waiting command. A toolset that is opening goes
        on, with the status `running`; `reset()` leaves it behind.
        """
        self._send(Stop())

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
        instructions: Any = None,
        replace: Mapping[str, str] | None = None,
        settings: Mapping[str, Any] | None = None,
        model: Any = None,
        agent: object = None,
        seed: int | str | None = None,
    ) -> Self:
        """A new simulator, paused before step `at`, before tool `before`, or at the present.

        `arguments` replaces those of that call; `message` goes to the start of that step's turn
        with another user message. With `later_messages`, the user's later ones come by themselves.
        `branch` is one of `branches`, to start from in place of the present run.

        From that step on, `instructions` (text, or a function of the old text) and `model` hold
        for the agent that acts there; a dict by agent's name reaches others. That agent also gets
        `replace`, from old text to new wherever it stands in a request, and `settings`, such as
        `temperature`. `agent` swaps in edited code. `chat.random` draws afresh unless there is a
        `seed`.

        It keeps its parent's step numbers, and has its own copy of the mocks. Calls from that step
        on are pending again, even ones that had ended earlier; so is an earlier call that was
        stepped after them, if both used tool state or a ready-made mock. If the framework answers
        the call at that step itself, as it does an unknown tool, the fork pauses before the model
        call that asked for it. In ADK, `instructions` replaces the agent's own part, and not what
        ADK adds.
        """
        destination = Destination(
            at,
            before,
            branch,
            arguments,
            message,
            later_messages,
            instructions=instructions,
            model=model,
            replace=replace,
            settings=settings,
        )
        if destination.changes:
            self._core.refuse_changes_to_a_recording(agent)
        self._arrive()
        core = self._core.twin(agent, seed, keeps_replay=not destination.changes)
        fork = self._around(core)
        is_edited = agent is not None
        self._send(
            Fork(self._core.session, destination, fits=is_edited, is_edited=is_edited), to=core
        )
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
        instructions: Any = None,
        replace: Mapping[str, str] | None = None,
        settings: Mapping[str, Any] | None = None,
        model: Any = None,
        agent: object = None,
        seed: int | str | None = None,
    ) -> Self:
        """As `fork`, but this simulator goes back. The run that it leaves joins `branches`."""
        destination = Destination(
            at,
            before,
            branch,
            arguments,
            message,
            later_messages,
            instructions=instructions,
            model=model,
            replace=replace,
            settings=settings,
        )
        self._send(Rewind(destination, agent, seed))
        self._cursor.row = 0
        return self

    def edit(self, arguments: dict[str, Any], call: object = None) -> None:
        """Replace a pending tool call's arguments, as if the model had sent these."""
        self._send(Edit(arguments, call))

    def reset(self) -> None:
        """Start again with an empty log. Mocks stay, and the run so far joins `branches`.

        `chat.random` draws afresh unless the simulator was given a `seed`.
        """
        self._send(Reset())
        self._cursor.row = 0

    # Closing

    def close(self) -> None:
        """Cancel this simulator's own calls and let go of its toolsets. The log stays readable."""
        if not self._core.portal.loop.is_closed():
            self._send(Close())

    async def aclose(self) -> None:
        """`close`, awaitable."""
        await self._asend(Close(), Caller())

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
        parts = [f"{self.status}, {len(self._core.session.gate.book.events)} events"]
        if calls:
            parts.append(f"next: {repr(calls[0])[1:-1]}")
        if reason:
            parts.append(shorten(reason, 200))
        return f"<{type(self).__name__} {self._core.adapter.name!r}: {'; '.join(parts)}>"

    def _arrive(self) -> None:
        if self._core.pending_rewind.goal is not None:
            self._core.portal.block(Deferred(self._core.pending_rewind.arrival))

    def _warn_of_mistyped_tools(self) -> None:
        """Warn only of a near miss, and raise nothing, as one policy may serve several agents."""
        policy, catalog = self.repeats, self._core.settings.catalog
        names = {entry.name for entry in catalog.entries}
        for name in policy.tools if policy and catalog.complete else ():
            if name not in names and (near := get_close_matches(name, names, n=1, cutoff=0.8)):
                logger.warning("The repeat policy names %r. Did you mean %r?", name, near[0])

    def _send(self, command: Command, caller: Caller | None = None, to: Core | None = None) -> None:
        core, before = to or self._core, self._error_before()
        caller = caller or Caller(self._cell_mocks())
        try:
            notices = core.portal.block(Deferred(core.execute, command, caller))
        except AgentSimError as error:
            raise error.with_traceback(users_frames(error)) from error.__cause__
        self._report(before, notices)

    async def _asend(self, command: Command, caller: Caller) -> None:
        core, before = self._core, self._error_before()
        try:
            notices = await core.portal.wait(Deferred(core.execute, command, caller))
        except AgentSimError as error:
            raise error.with_traceback(users_frames(error)) from error.__cause__
        self._report(before, notices)

    def _error_before(self) -> BaseException | None:
        if self._core.session.runs_the_current_code:
            raise StateError(
                "A tool, mock or model cannot drive the simulator that is running it, as it would "
                "wait for itself. It may read the simulator, or use another one."
            )
        if names := self._core.redefined.look():
            logger.warning("%s", redefined_notice(names))
        return self.error

    def _report(self, before: BaseException | None, notices: list[str]) -> None:
        """A failure is a status, not an exception, but a script should not pass it in silence."""
        # An experiment or a suite reports its runs' failures in its table.
        is_unattended = self._core.settings.experiment is not None
        if (error := self.error) is not None and error is not before and not is_unattended:
            logger.warning("The run has failed: %s", shorten(self.reason or explain(error), 500))
        for notice in notices:
            warnings.warn(notice, RuntimeWarning, stacklevel=4)


def _run(text: str | None, until: object, max_steps: int | None) -> Run:
    return Run(None if text is None else Say(text), until, max_steps, isinstance(until, Tool))


def core_of(controls: Controls) -> Core:
    """Return the core, for the panel and the player, which send commands without waiting."""
    return controls._core  # noqa: SLF001


def cell_mocks_of(controls: Controls) -> MockTable | None:
    return controls._cell_mocks()  # noqa: SLF001
