"""Carrying out a script's messages, each in the context that the code which sent it would have."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from agentsim.adapters.common.hosts import host_of
from agentsim.adapters.script.process import Inbox, ScriptProcess
from agentsim.adapters.transport.traffic import Sender
from agentsim.child.frames import Message
from agentsim.hooks import position
from agentsim.hooks.position import Position
from agentsim.hooks.sdk_calls import PastTheSDK, SDKCall
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.portal import CANCEL_GRACE
from agentsim.runtime.watch import has_refused, is_repeating


def invocation_of_the_task() -> Invocation:
    invocation = Invocation.current()
    assert invocation is not None
    return invocation


@dataclass(eq=False)
class ScriptWorker:
    """Stands for one of the script's threads or tasks."""

    number: int
    has_ended: bool = False
    sdk_call: tuple[int, SDKCall] | None = None
    """Its latest, with the script's number for that."""


@dataclass(eq=False)
class ScriptLoop:
    """Stands for one of the script's event loops."""

    runs: bool = True

    def is_running(self) -> bool:
        return self.runs


class Line:
    """One exchange that the script has begun."""

    def __init__(self, process: ScriptProcess, message: Message, sender: Sender | None) -> None:
        self.process, self.message, self._sender = process, message, sender
        self.inbox = Inbox()
        self.is_given_up = False

    @property
    def sender(self) -> Sender:
        assert self._sender is not None
        return self._sender

    def send(self, kind: str, **fields: Any) -> None:
        past = is_repeating(invocation_of_the_task())
        self.process.send({"do": kind, "of": self.message["id"], "past": past, **fields})

    def send_error(self, error: BaseException, **fields: Any) -> None:
        is_past_the_sdk = isinstance(error, PastTheSDK)
        packed = self.process.failures.packed(error.args[0] if is_past_the_sdk else error)
        self.send("raise", error=packed, is_past_the_sdk=is_past_the_sdk, **fields)


Handler = Callable[[Line], Awaitable[None]]


class Dispatcher:
    """`unwind` is called when the script must not go on: its turn is over, or it was refused."""

    def __init__(self, unwind: Callable[[], None]) -> None:
        self._unwind = unwind
        self._contexts: dict[int | None, contextvars.Context] = {}
        self._lines: dict[int, tuple[Line, asyncio.Task[None]]] = {}
        self.workers: dict[int, ScriptWorker] = {}
        self._loops: dict[int, ScriptLoop] = {}

    def take_context(self, inside: int | None) -> None:
        """The current context is that of the turn, or of the body of the tool call `inside`."""
        self._contexts[inside] = contextvars.copy_context()

    def context_of(self, message: Message) -> contextvars.Context:
        context = self._contexts[message.get("inside")].copy()
        here = context.run(position.of_context)
        assert here is not None
        there = Position(here.owner, message.get("path", ""), started_at=message.get("where", ""))
        context.run(position.move_to, there)
        return context

    def begin(self, process: ScriptProcess, message: Message, handler: Handler) -> None:
        sender = self._sender(message["sender"]) if "sender" in message else None
        line, loop = Line(process, message, sender), asyncio.get_running_loop()
        task = loop.create_task(self._carry_out(line, handler), context=self.context_of(message))
        self._lines[message["id"]] = line, task
        task.add_done_callback(lambda _: self._lines.pop(message["id"]))

    def go_on(self, process: ScriptProcess, message: Message) -> None:
        if (inbox := process.inboxes.get(message["of"])) is not None:
            inbox.put_nowait(message)
        elif message["of"] in self._lines:
            line, task = self._lines[message["of"]]
            if message["do"] == "cancel":
                line.is_given_up = True
                task.cancel()
            else:
                line.inbox.put_nowait(message)

    async def _carry_out(self, line: Line, handler: Handler) -> None:
        invocation = invocation_of_the_task()
        blocked = line.sender.blocked_loop if "sender" in line.message else None
        try:
            with host_of(invocation).portal.blocking(blocked):
                await handler(line)
        except asyncio.CancelledError as cancelled:
            if has_refused(invocation) or not (line.is_given_up or line.message.get("inside")):
                self._unwind()
            elif not line.is_given_up:  # Only a sub-agent's turn is over.
                line.send_error(cancelled)
        except BaseException as error:
            line.send_error(error)

    def _sender(self, told: Message) -> Sender:
        for number in told["ended"]:
            if (ended := self.workers.pop(number, None)) is not None:
                ended.has_ended = True
        for number, each in self._loops.items():
            each.runs = number in told["running"]
        worker = self.workers.setdefault(told["worker"], ScriptWorker(told["worker"]))
        loop = told["loop"] and self._loops.setdefault(told["loop"], ScriptLoop())
        return Sender(worker, loop, None) if told["is_async"] else Sender(worker, None, loop)

    def note_exit(self) -> None:
        for worker in self.workers.values():
            worker.has_ended = True

    async def give_up(self) -> None:
        """End what the script had asked for, now that it is gone."""
        tasks = []
        for line, task in self._lines.values():
            line.is_given_up = True
            task.cancel()
            tasks.append(task)
        if tasks:
            await asyncio.wait(tasks, timeout=CANCEL_GRACE)
