"""One run of a script. It has one folder, and a new process whenever a turn finds none."""

import asyncio
import os
import random
import threading
from collections import Counter
from functools import partial
from pathlib import Path

from agentsim.adapters.common.hosts import host_of
from agentsim.adapters.script import janitor
from agentsim.adapters.script.changes import FileChanges
from agentsim.adapters.script.dispatch import Dispatcher, Handler, Line, invocation_of_the_task
from agentsim.adapters.script.edits import command_digest, file_digests
from agentsim.adapters.script.endings import failure_of, users_file_protected
from agentsim.adapters.script.folder import NAME_IN_THE_LOG, Copy
from agentsim.adapters.script.held import ScriptTools
from agentsim.adapters.script.http_requests import Requests, say_if_watched
from agentsim.adapters.script.printing import Printing
from agentsim.adapters.script.process import ScriptProcess
from agentsim.adapters.script.script import MESSAGE, Script, listed_in
from agentsim.adapters.script.tool_calls import ToolCalls, refuse_a_lost_result, watch_here
from agentsim.adapters.transport.traffic import traffic_of
from agentsim.child.frames import Message
from agentsim.effects import stack
from agentsim.effects.audit import Effect
from agentsim.errors import StateError, logger
from agentsim.hooks import position
from agentsim.providers import CODECS
from agentsim.runtime.adapter import OwnProcess
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.threads import in_thread
from agentsim.runtime.watch import is_repeating, past_of

_HASH_SEED = "hash seed"
_UNREAD = (
    f"The script never read the message: it has no {MESSAGE} in args=, and asked for no input."
)


class ScriptConversation(OwnProcess):
    _gate: Invocation
    _turn: "asyncio.Future[BaseException | None]"
    """It gets what has ended the turn, or None if the script has exited or waits for a message."""
    _dispatcher: Dispatcher
    _handlers: dict[str, Handler]

    def __init__(self, script: Script, owner: object, takes_text: bool) -> None:
        self._script, self._owner, self._takes_text = script, owner, takes_text
        self._copy, self._copying = Copy(script.folder), threading.Lock()
        self._tool_calls: ToolCalls | None = None
        self._process: ScriptProcess | None = None
        self._exit: asyncio.Task[None] | None = None
        self._reading: asyncio.Future[str] | None = None
        self._unread: str | None = None
        self._printing = Printing()
        self._crash: BaseException | None = None
        self._hash_seed = ""
        self._readings_made = Counter[str]()
        self._has_returned = self._is_closed = False

    def refusal(self) -> str | None:
        is_over = self._has_returned and not self._takes_text
        return "The script has ended. To run it again, use reset()." if is_over else None

    def world(self) -> Path:
        with self._copying, stack.unwatched():
            if self._tool_calls is None and not self._is_closed:
                self._copy.make()
                changes = FileChanges(self._copy)
                self._tool_calls = ToolCalls(
                    self._copy, changes, self._owner, self._printing.of_this_turn.append
                )
        return self._copy.folder

    async def turn(self, text: str, gate: Invocation) -> str:
        # The threads and tasks of a process that waits for a message go on in this turn.
        reading, self._reading = self._reading, None
        gate.as_program(earlier=self._gate if reading else None)
        self._gate, self._turn = gate, asyncio.get_running_loop().create_future()
        self._printing.of_this_turn.clear()
        try:
            if reading is None:
                await self._start(text)
            self._dispatcher.take_context(None)
            if reading is not None:
                reading.set_result(text)
            failure = await self._turn
        except BaseException:
            await self._end_the_process()
            raise
        if failure is not None:
            await self._end_the_process()
            raise failure
        self._has_returned = self._reading is None
        if self._unread is not None and not is_repeating(gate):
            logger.warning(_UNREAD)
        assert self._tool_calls is not None
        await self._tool_calls.look()
        gate.log_for_control("result", self._tool_calls.changes.take_summary())
        return "".join(self._printing.of_this_turn)

    async def _start(self, text: str) -> None:
        script, copy, gate, host = self._script, self._copy, self._gate, host_of(self._gate)
        await self._end_the_process()
        await in_thread(self.world)
        if self._is_closed:
            raise StateError("The script was stopped. To run it again, use reset().")
        if not self._hash_seed:  # The order of a set's texts depends on it.
            drawn = os.environ.get("PYTHONHASHSEED", "").replace("random", "")
            drawn = drawn or str(random.SystemRandom().getrandbits(31) + 1)
            self._hash_seed = str(past_of(gate).program.get(_HASH_SEED, drawn))
            gate.log_for_control("program", command_digest(script) | {_HASH_SEED: self._hash_seed})
        elif not self._takes_text:
            gate.error("The script was cut off in the last turn, so it starts again.")
        self._unread = text if gate.turn and not self._takes_text else None
        self._crash, self._printing.errors, self._dispatcher = None, "", Dispatcher(self._unwind)
        self._dispatcher.take_context(None)
        with stack.unwatched():
            self._process = process = ScriptProcess(copy, self._on_message)
        host.is_program, host.held = True, ScriptTools(process, self._owner, list(script.tools))
        host.ended_for, host.folder_names = None, (copy.name, NAME_IN_THE_LOG)
        self._handlers = self._handlers_for(process)
        with stack.unwatched(), position.at(None):
            await process.start(script, self._hash_seed, self._first_message(text))
        context = self._dispatcher.context_of({})
        self._exit = asyncio.create_task(self._await_the_exit(process), context=context)

    def _first_message(self, text: str) -> Message:
        script, copy, made = self._script, self._copy, self._readings_made
        readings = past_of(self._gate).readings
        return {
            "path": script.path and copy.counterpart(str(script.path)),
            "module": script.module,
            "args": [copy.counterpart(each).replace(MESSAGE, text) for each in script.args],
            "listed": listed_in(script),
            "root": str(copy.files),
            "users_folder": str(script.folder),
            "model_endings": [ending for codec in CODECS for ending in codec.endings],
            "readings": {key: values[made[key] :] for key, values in readings.items()},
            "past": is_repeating(self._gate),
        }

    def _handlers_for(self, process: ScriptProcess) -> dict[str, Handler]:
        assert self._tool_calls is not None
        requests = Requests(process, self._dispatcher)
        return {
            "watched": say_if_watched,
            "request": requests.respond,
            "give_up": requests.give_up,
            "tool": partial(self._tool_calls.make, self._dispatcher),
            "lost": refuse_a_lost_result,
            "effect": self._check_effect,
            "input": self._give_next_message,
        }

    # What the script sends

    def _on_message(self, message: Message) -> None:
        process = self._process
        if process is None:
            return
        if "path" in message:
            self._dispatcher.context_of(message).run(self._take_note, process, message)
        if "id" in message:
            self._dispatcher.begin(process, message, self._handlers[message["do"]])
        elif "of" in message:
            self._dispatcher.go_on(process, message)
        elif message["do"] == "warn":
            logger.warning("%s", message["text"])

    def _take_note(self, process: ScriptProcess, message: Message) -> None:
        self._printing.read_streams(process, *message["streams"])
        if readings := message.get("readings"):
            self._readings_made.update({key: len(values) for key, values in readings.items()})
            self._gate.log_for_control("readings", readings)
        if self._tool_calls is not None:
            self._tool_calls.changes.logs.update(message.get("logs", ()))
        if loaded := message.get("loaded"):
            self._gate.log_for_control("program", file_digests(self._script, loaded))
        if message["do"] == "print":
            self._printing.add(message["text"], message["is_incidental"])
        elif message["do"] == "started":
            invocation_of_the_task().expect_more()
        elif message["do"] == "crashed":
            self._crash = process.failures.standing_in(message["error"], is_anew=True)

    async def _check_effect(self, line: Line) -> None:
        effect, watch = Effect(*line.message["effect"]), watch_here()
        if line.message.get("is_the_users"):
            watch.refuse(users_file_protected(effect.target, line.message["where"]))
        watch.reach(effect, line.message["why"])
        line.send("answer")

    async def _give_next_message(self, line: Line) -> None:
        if Invocation.current_call() is not None:
            raise StateError("input() inside a tool cannot be held. Mock that tool, or answer it.")
        if prompt := line.message["prompt"]:
            self._printing.log(f"{prompt}\n")  # It is no part of the turn's result.
        text, self._unread = self._unread, None
        if text is None:
            await traffic_of(self._gate).at_the_end(None, blocked_loop=line.sender.blocked_loop)
            self._reading = asyncio.get_running_loop().create_future()
            self._end_the_turn(None)
            text = await self._reading
        line.send("answer", value=text)

    # The end

    def _end_the_turn(self, failure: BaseException | None) -> None:
        if not self._turn.done():
            self._turn.set_result(failure)

    def _unwind(self) -> None:
        self._end_the_turn(host_of(self._gate).ended_for or asyncio.CancelledError())

    async def _await_the_exit(self, process: ScriptProcess) -> None:
        try:
            code = await process.exit_code()
            self._printing.read_streams(process)
            self._dispatcher.note_exit()
            errors = self._printing.errors
            failure = failure_of(self._script, self._copy, process, code, self._crash, errors)
            await traffic_of(self._gate).at_the_end(None, failure)
            await self._dispatcher.give_up()
            await process.close()
        except Exception as error:  # Nobody awaits this task, and the turn must not wait for ever.
            self._end_the_turn(error)
        else:
            self._process, self._reading, self._has_returned = None, None, failure is None
            self._end_the_turn(failure)

    async def _end_the_process(self, gives_up_calls: bool = True) -> None:
        process, self._process, self._reading = self._process, None, None
        if self._exit is not None:
            self._exit.cancel()
        if process is not None:
            await in_thread(partial(janitor.end_processes, self._copy.root))
            await process.close()
        if self._exit is not None and gives_up_calls:
            self._dispatcher.note_exit()
            await self._dispatcher.give_up()

    async def cut_off(self, is_in_a_call: bool) -> None:
        await self._end_the_process(gives_up_calls=False)
        await in_thread(self._remove_the_copy)
        if not is_in_a_call:
            self._end_the_turn(InterruptedError("The script was stopped in its own code."))

    async def close(self) -> None:
        await self._end_the_process()
        await in_thread(self._remove_the_copy)

    def _remove_the_copy(self) -> None:
        with self._copying, stack.unwatched():
            if self._tool_calls is not None and not self._is_closed:
                self._copy.remove()
            self._is_closed = True
