"""Running an agent's conversation, one user message at a time."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from dataclasses import replace
from functools import partial
from time import time
from typing import Any

from agentsim.engine import arrivals, users, writer
from agentsim.engine.call import Actor
from agentsim.engine.changes import name_of_model
from agentsim.engine.targets import ByHand, ModelTarget, NoOutput, TurnAborted
from agentsim.errors import AgentSimError, explain, format_traceback
from agentsim.log.chat import Chat
from agentsim.log.events import USER, Event
from agentsim.log.tree import Turn
from agentsim.mocks.scopes import Caller
from agentsim.runtime.adapter import Adapter, OwnProcess, Program, Stateful, starts_itself
from agentsim.runtime.attempts import ask_model
from agentsim.runtime.invocation import Copiers, Invocation, at_work, new_invocation
from agentsim.runtime.portal import CANCEL_GRACE
from agentsim.runtime.waiting import AsyncGate


class Turns:
    def __init__(self, adapter: Adapter, gate: AsyncGate) -> None:
        self.upcoming: deque[Turn] = deque()
        """The user's messages that come by themselves."""
        self.result: Any = None
        """What the last finished turn returned."""
        self.crash: BaseException | None = None
        """What the agent's own code raised, to end the last turn."""
        self.asks_the_user = self.has_said_goodbye = False
        self._gate, self._adapter, self._conversation = gate, adapter, adapter.start()
        self._task: asyncio.Task[None] | None = None
        self._root: Actor | None = None
        self._copiers: Copiers = {}
        self._abandoning = False

    @property
    def in_progress(self) -> bool:
        return self._task is not None

    @property
    def aborted(self) -> bool:
        return self._root is not None and self._root.aborted

    @property
    def awaits_start(self) -> bool:
        """Whether the agent has not begun, and needs no message to."""
        has_begun = self._root is not None or self._gate.settings.user is not None
        return starts_itself(self._adapter) and not has_begun

    @property
    def state(self) -> dict[str, Any]:
        own = self._conversation.state() if isinstance(self._conversation, Stateful) else {}
        return self._gate.book.state | own

    @property
    def refusal(self) -> str | None:
        return self._conversation.refusal() if isinstance(self._conversation, Stateful) else None

    @property
    def own_process(self) -> OwnProcess | None:
        return self._conversation if isinstance(self._conversation, OwnProcess) else None

    def begin(
        self,
        message: Event | None,
        caller: Caller,
        turn: Turn | None = None,
        is_logged: bool = False,
    ) -> None:
        """Start a turn. `turn` is its counterpart in a fork's past."""
        gate = self._gate
        if turn is None and self.upcoming:
            upcoming = self.upcoming.popleft()
            turn = upcoming if gate.playback.replay else None
        gate.playback.begin(turn)
        cut = gate.playback.cut
        if turn is None or (cut and cut.edited and cut.edited is turn.message):
            gate.past.has_gone_live = True
        if message is not None and not is_logged:
            writer.log_message(gate, message, turn)
        if message is not None and message.imported and isinstance(self._adapter, Program):
            gate.changes.unwrapper.add_message(message.text or "")
        self.has_said_goodbye = users.says_goodbye(message)
        if users.is_only_goodbye(message):
            return
        self.crash = None
        gate.failures.start_turn()
        agent = self._root.agent if self._root else self._adapter.name  # A handoff lasts.
        self._root = root = Actor(agent, place=turn)
        invocation = new_invocation(gate, root, caller.context, self._copiers)
        self._start(self._play(invocation, root, message, caller), root, caller)

    def begin_upcoming(self, caller: Caller) -> None:
        gate = self._gate
        if self.upcoming and not gate.closed and not gate.playback.is_stuck:
            self.begin(self.upcoming[0].message, caller)
        elif (user := gate.settings.user) is not None and not gate.closed:
            is_over = self.has_said_goodbye or self.aborted or self.crash or self.refusal
            if not is_over and gate.book.turn < user.max_turns:
                self.asks_the_user, actor = True, Actor(USER)
                self._start(self._ask_the_user(user, actor, caller), actor, caller)

    def _start(self, work: Coroutine[Any, Any, None], actor: Actor, caller: Caller) -> None:
        gate = self._gate
        gate.loop = asyncio.get_running_loop()
        gate.actors.add(actor)  # It is busy from now, and not only once its task has started.
        self._task = gate.loop.create_task(work, context=caller.context.copy())
        self._task.add_done_callback(lambda task: self._end(task, actor))
        gate.changed()  # The first call may be long in coming, as when a server has to start.

    def _end(self, task: asyncio.Task[Any] | None, actor: Actor) -> None:
        self._gate.actors.discard(actor)
        if self._task is task:
            self._task, self.asks_the_user = None, False
            self._gate.changed()

    async def _ask_the_user(self, user: users.SimulatedUser, actor: Actor, caller: Caller) -> None:
        gate = self._gate
        gate.book.flush()
        seen = users.seen_by(user, gate.book.events)
        chat = Chat(seen, position=gate.book.turn, model=name_of_model(user.model))
        target = ModelTarget(
            None if isinstance(user.model, ByHand) else partial(ask_model, user.model, chat),
            own_model=user.model,
            check_reply=partial(users.as_message, user),
            stays_pending=True,
        )
        with at_work(new_invocation(gate, actor, caller.context, self._copiers)) as invocation:
            await invocation.model(chat, target)
        self._end(asyncio.current_task(), actor)
        gate.book.flush()
        gate.book.turn += 1
        writer.detect(gate, message := gate.book.events[-1])
        self.begin(message, caller, is_logged=True)

    async def _play(
        self, invocation: Invocation, root: Actor, message: Event | None, caller: Caller
    ) -> None:
        gate, text = self._gate, (message.text or "") if message else ""
        with at_work(invocation):
            try:
                self.result = await self._conversation.turn(text, invocation)
            except GeneratorExit:
                raise
            except BaseException as error:
                if self._abandoning or gate.failures.include(error):
                    root.announced.clear()  # The loop has not passed over these: it was cut off.
                if not self._abandoning:
                    self._ended_by(error, root)
            else:
                playback = gate.playback
                if playback.following and root.place and playback.matcher.next_model(root.place):
                    arrivals.leave_recording(
                        gate, root.place, "the end of the turn", at_a_call=False
                    )
            self._end(asyncio.current_task(), root)
            if gate.playback.cut is None:
                self._warn_of_unused_changes()
                if not (self._abandoning or self.crash or gate.refusal or gate.failures.to_retry):
                    self.begin_upcoming(caller)

    def _ended_by(self, error: BaseException, root: Actor) -> None:
        gate = self._gate
        playback, call = gate.playback, gate.failures.call_behind(error)
        was_logged = call is None or (call.plan is not None and call.plan.node is not None)
        if gate.refusal is not None:
            return
        if root.aborted or isinstance(error, TurnAborted | NoOutput):
            self.result = None
        elif gate.failures.include(error) and was_logged and playback.more_turns:
            return  # The failure is history: the user went on to another turn.
        elif call is not None:
            gate.offer_retries(error)
        else:
            self.crash, text, trace = error, explain(error), format_traceback(error)
            note = Event(kind="error", step=0, turn=0, agent=root.agent, text=text, is_error=True)
            writer.log_note(gate, root, replace(note, traceback=trace, time=time()))
            if isinstance(error, AgentSimError) and gate.playback.cut is None:
                gate.fail(error)

    def _warn_of_unused_changes(self) -> None:
        gate = self._gate
        if gate.changes.unused:
            names, gate.changes.unused = ", ".join(map(repr, sorted(gate.changes.unused))), set()
            gate.warnings["unused"] = (
                f"The change for {names} has not applied: no such agent has asked."
            )

    async def abandon(self) -> None:
        """Cancel the turn in progress, and with it every open call."""
        gate = self._gate
        while gate.failures.to_retry:  # From now on, the failure is what ended that turn.
            if (failed := gate.calls[gate.failures.to_retry.pop()]) not in gate.running:
                gate.retire(failed)
        self._abandoning = True
        try:
            for running in gate.running.values():
                running.stop("outer")
            if (task := self._task) is not None:
                task.cancel()
                await asyncio.wait([task], timeout=CANCEL_GRACE)
            # A framework may leave the tasks that it made for its calls behind.
            if strays := {running.task for running in gate.running.values()} - {task}:
                for stray in strays:
                    stray.cancel()
                await asyncio.wait(strays, timeout=CANCEL_GRACE)
        finally:
            self._abandoning = False

    async def close(self) -> None:
        await self.abandon()
        await self._conversation.close()
