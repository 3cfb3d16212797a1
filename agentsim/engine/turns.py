"""Running an agent's conversation, one user message at a time."""

import asyncio
import dataclasses
from collections import deque
from functools import partial
from typing import Any

from agentsim.engine import matching, recorder, users
from agentsim.engine.adapter import Adapter, Stateful, starts_itself
from agentsim.engine.answering import is_history
from agentsim.engine.branch import Branch, Keepers
from agentsim.engine.calls import NoOutput, TurnAborted
from agentsim.engine.changes import name_of_model
from agentsim.engine.functions import invoke
from agentsim.engine.gate import Gate
from agentsim.engine.matching import Places
from agentsim.engine.requesting import ByHand
from agentsim.engine.state import Asking
from agentsim.errors import AgentSimError, explain, format_traceback
from agentsim.log.chat import Chat
from agentsim.log.events import USER, Event
from agentsim.log.tree import Turn
from agentsim.mocks.scopes import Caller

CANCEL_GRACE = 3.0  # for code that ignores being cancelled


class Turns:
    def __init__(self, adapter: Adapter, gate: Gate) -> None:
        self.upcoming: deque[Turn] = deque(gate.replay.script.tree.turns if gate.replay else ())
        """User messages that come by themselves."""
        self.result: Any = None
        """What the last finished turn returned."""
        self.crash: BaseException | None = None
        """What the agent's own code raised, to end the last turn."""
        self._gate, self._name, self._conversation = gate, adapter.name, adapter.start()
        self._starts_itself = starts_itself(adapter)
        self._task: asyncio.Task[None] | None = None
        self._root: Branch | None = None
        self._keepers: Keepers = {}
        self._abandoning = self.has_said_goodbye = False
        self._user: Branch | None = None

    @property
    def in_progress(self) -> bool:
        return self._task is not None

    @property
    def aborted(self) -> bool:
        return self._root is not None and self._root.aborted

    @property
    def awaits_start(self) -> bool:
        """Whether it has not begun, and needs no message to."""
        return self._starts_itself and self._root is None and self._gate.settings.user is None

    @property
    def asks_the_user(self) -> bool:
        return self._user is not None

    @property
    def state(self) -> dict[str, Any]:
        talk = self._conversation
        return self._gate.book.state | (talk.state() if isinstance(talk, Stateful) else {})

    @property
    def refusal(self) -> str | None:
        return self._conversation.refusal() if isinstance(self._conversation, Stateful) else None

    def begin(
        self,
        message: Event | None,
        caller: Caller,
        past: Turn | None = None,
        is_logged: bool = False,
    ) -> None:
        gate, replay = self._gate, self._gate.replay
        upcoming = self.upcoming.popleft() if self.upcoming else None
        recorded = upcoming if replay is not None else None
        if replay is not None:
            replay.more_turns = bool(self.upcoming)
            replay.begin(recorded or Turn(None))
        if message is not None and not is_logged:
            self._log_message(message, past, recorded)
        self.has_said_goodbye = users.says_goodbye(message)
        if users.is_only_goodbye(message):
            return
        self.crash, gate.loop = None, asyncio.get_running_loop()
        gate.raised.clear()
        agent = self._root.agent if self._root else self._name  # A handoff lasts.
        root = Branch(gate, agent, None, Places(past, recorded), caller.context, self._keepers)
        self._root = root
        gate.branches.add(root)  # Busy from now, not only once its task has started.
        self._task = gate.loop.create_task(
            self._play(root, (message.text or "") if message else "", caller),
            context=caller.context.copy(),
        )
        self._task.add_done_callback(lambda task: self._end(task, root))
        gate.changed()  # The first call may be long in coming, as when a server has to start.

    def begin_upcoming(self, caller: Caller) -> None:
        gate = self._gate
        if self.upcoming and not gate.closed and not (gate.replay and gate.replay.stuck):
            self.begin(self.upcoming[0].message, caller)
        elif (user := gate.settings.user) is not None and not gate.closed:
            is_over = self.has_said_goodbye or self.aborted or self.crash or self.refusal
            if not is_over and gate.book.turn < user.max_turns:
                self._ask_the_user(user, caller)

    def _ask_the_user(self, user: users.SimulatedUser, caller: Caller) -> None:
        gate = self._gate
        gate.book.flush()
        gate.loop, seen = asyncio.get_running_loop(), users.seen_by(user, gate.book.events)
        chat = Chat(seen, position=gate.book.turn, model=name_of_model(user.model))
        run = None if isinstance(user.model, ByHand) else partial(invoke, user.model, chat)
        asking = Asking(run, model=user.model, shape=partial(users.as_message, user))
        self._user = branch = Branch(gate, USER, None, Places(), caller.context, self._keepers)

        async def ask() -> None:
            try:
                with branch.alive():
                    await branch.ask(chat, asking)
            finally:
                self._user = None
            self._end(asyncio.current_task(), branch)
            gate.book.flush()
            gate.book.turn += 1
            recorder.detect(gate, message := gate.book.events[-1])
            self.begin(message, caller, is_logged=True)

        gate.branches.add(branch)
        self._task = gate.loop.create_task(ask(), context=caller.context.copy())
        self._task.add_done_callback(lambda task: self._end(task, branch))

    def _log_message(self, message: Event, past: Turn | None, recorded: Turn | None) -> None:
        gate, book, replay = self._gate, self._gate.book, self._gate.replay
        taped = recorded and recorded.message if replay and replay.following else None
        before = (past and past.message) or taped
        book.turn += 1
        step = before.step if before else book.last_step + 1
        logged = dataclasses.replace(message, step=step, turn=book.turn)
        row = recorder.row_for(gate, past and past.message, taped)
        if logged.model_step is not None:  # A model wrote it, at a step of its own.
            logged = dataclasses.replace(logged, model_step=step)
            book.give_out(step)
            playback = gate.past or replay
            asked = playback and before and playback.script.requests.get(step)
            if asked:
                reused = asked.reused or not (gate.past and gate.past.keeps_sources)
                book.write_request(dataclasses.replace(asked, reused=reused), row and row - 0.5)
        book.write([logged, *recorder.detect(gate, logged)], row)
        if replay and recorded and recorded.message and message.text != recorded.message.text:
            replay.leave(step, "the user's message", recorded.message.text, message.text)

    async def _play(self, root: Branch, text: str, caller: Caller) -> None:
        gate = self._gate
        with root.alive():
            try:
                self.result = await self._conversation.turn(text, root)
            except GeneratorExit:
                raise
            except BaseException as error:
                if self._abandoning:
                    root.batch.forget(every_lane=True)  # The loop has not passed over these.
                elif root.aborted or isinstance(error, TurnAborted | NoOutput):
                    self.result = None
                else:
                    self._failed(root, error)
            else:
                replay, place = gate.replay, root.places.recorded
                if replay and replay.following and place and replay.next_model(place):
                    matching.leave_recording(gate, place, "the end of the turn", at_a_call=False)
            self._end(asyncio.current_task(), root)
            self._warn_of_unused_changes()
            has_failed = self.crash is not None or gate.book.unlogged.reopened
            if gate.past is None and not self._abandoning and not has_failed:
                self.begin_upcoming(caller)

    def _warn_of_unused_changes(self) -> None:
        gate = self._gate
        if gate.past is None and gate.changes.unused:
            names, gate.changes.unused = ", ".join(map(repr, sorted(gate.changes.unused))), set()
            gate.warnings[f"The change for {names} has not applied: no such agent has asked."] = (
                None
            )

    def _failed(self, root: Branch, error: BaseException) -> None:
        gate = self._gate
        if (call := gate.failed_with(error)) is not None:
            if not is_history(gate, call):
                gate.reopen(call, error)
            return
        self.crash = error
        root.note("error", text=explain(error), is_error=True, traceback=format_traceback(error))
        if isinstance(error, AgentSimError) and gate.past is None:
            gate.fail(error)

    def _end(self, task: asyncio.Task[Any] | None, root: Branch) -> None:
        self._gate.branches.discard(root)
        if self._task is task:
            self._task = None
            self._gate.changed()

    async def abandon(self) -> None:
        """Cancel the turn in progress, and with it every open call."""
        gate = self._gate
        for step in gate.book.unlogged.reopened.keys() & gate.calls.keys():
            gate.retire(gate.calls[step])
        if not gate.closed:  # From now on, the failure is what ended that turn.
            gate.book.unlogged.reopened.clear()
        self._abandoning = True
        try:
            for call in gate.calls.values():
                call.expect_cancellation()
            if (task := self._task) is not None:
                task.cancel()
                await asyncio.wait([task], timeout=CANCEL_GRACE)
            # A framework may leave the tasks that it made for its calls behind.
            strays = {c.task for c in gate.calls.values() if c.task and c.task is not task}
            for stray in strays:
                stray.cancel()
            if strays:
                await asyncio.wait(strays, timeout=CANCEL_GRACE)
        finally:
            self._abandoning = False

    async def close(self) -> None:
        await self.abandon()
        await self._conversation.close()
