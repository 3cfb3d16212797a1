"""The run as the hooks in a script's process see it: at the other end of a pipe."""

import asyncio
import itertools
import os
import socket
import weakref
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from agentsim.child.frames import Message
from agentsim.child.http_requests import Asked, Transmission, response_in
from agentsim.child.loading import OwnModules
from agentsim.child.open_files import OpenWays
from agentsim.child.own_files import OwnFiles
from agentsim.child.pipe import Line, Pipe
from agentsim.child.places import Senders, place_here
from agentsim.child.readings import Readings
from agentsim.effects import stack
from agentsim.effects.audit import Effect
from agentsim.hooks import position
from agentsim.hooks.messages import AsyncTransmit, Request, Response, Sign, Transmit
from agentsim.hooks.sdk_calls import SDKCall, current_sdk_call, is_sending
from agentsim.hooks.signing import Signers

_LONGEST_LINE = 1000


class PipedRun:
    """It is a `hooks.runs.Run`, and its own `Watcher`."""

    follows_threads = True
    has_refused = False  # A refusal ends the process.

    def __init__(self, pipe: Pipe, start: Message) -> None:
        self.pipe, self.open_ways = pipe, OpenWays()
        self.readings = Readings(pipe, start["readings"])
        self.scratch = OwnFiles(start["root"], start["users_folder"], self._protect)
        self.before_a_request: Callable[[], None] = lambda: None
        self.is_a_copy = False
        """Whether this process has been forked from the script's. That was an effect by itself."""
        self._own_modules = OwnModules(start["users_folder"])
        self._model_endings = tuple(start["model_endings"])
        self._unended_lines: dict[object, Message] = {}
        self._streams = os.dup(1), os.dup(2)
        self._senders, self._signers = Senders(), Signers()
        self._asked: dict[int, Asked] = {}
        self._sdk_calls = weakref.WeakKeyDictionary[SDKCall, int]()
        self._numbers = itertools.count(1)
        pipe.handlers |= {"transmit": self._transmit, "forget": self._forget}

    def tell(self, kind: str, **fields: Any) -> None:
        self.pipe.send(self._from_here(kind) | fields)

    def print(self, text: str) -> None:
        """`print` writes its line in pieces, and one message for the line is much quicker."""
        place = place_here()
        line = self._unended_lines.pop(key := (place["path"], place["inside"]), None)
        line = line or self._from_here("print") | {
            "text": "",
            "is_incidental": stack.is_incidental(),
        }
        line["text"] += text
        if "\n" in text or len(line["text"]) > _LONGEST_LINE:
            self.pipe.send(line)
        else:
            self._unended_lines[key] = line

    def flush_printed(self) -> None:
        for key in list(self._unended_lines):
            if (line := self._unended_lines.pop(key, None)) is not None:
                self.pipe.send(line)

    def _from_here(self, kind: str) -> Message:
        return {"do": kind, **place_here(), "streams": [os.fstat(f).st_size for f in self._streams]}

    def message(self, kind: str) -> Message:
        """Begin a message after which the log may be read, so it has the readings so far."""
        self.flush_printed()
        logs, self.scratch.logs = self.scratch.logs, []
        here = position.watched()
        where = stack.users_line() or (here.started_at if here else "")
        news = {"readings": self.readings.take_new(), "loaded": self._own_modules.take_new()}
        return self._from_here(kind) | news | {"where": where, "logs": logs}

    def call_message(self, kind: str, is_async: bool) -> Message:
        return self.message(kind) | {"sender": self._senders.describe(is_async)}

    # Requests

    def is_watched(self, method: str, url: str, headers: Mapping[str, Any]) -> bool:
        if self.is_a_copy:
            return False
        if self._asks_a_model(method, url):
            return True
        if not url or stack.is_unwatched() or stack.is_incidental():
            return False
        texts = {str(name): str(value) for name, value in headers.items()}
        if "upgrade" in map(str.lower, texts):
            self.open_ways.websocket = f"{urlsplit(url).hostname}, by a WebSocket"
        asked = {"method": method, "url": url, "headers": texts}
        return bool(self.pipe.ask(self.message("watched") | asked))

    def _asks_a_model(self, method: str, url: str) -> bool:
        return method.upper() == "POST" and urlsplit(url).path.endswith(self._model_endings)

    def send(self, request: Request, transmit: Transmit) -> Response:
        line = self._begin(request, transmit, None)
        try:
            answer = line.inbox.get()
        except BaseException:
            line.end(is_given_up=True)
            raise
        return response_in(self.pipe, line, answer, current_sdk_call())

    async def asend(self, request: Request, transmit: AsyncTransmit) -> Response:
        line = self._begin(request, transmit, asyncio.get_running_loop())
        try:
            answer = await line.inbox.aget()
        except BaseException:
            line.end(is_given_up=True)
            raise
        return response_in(self.pipe, line, answer, current_sdk_call())

    def _begin(self, request: Request, transmit: Any, loop: Any) -> Line:
        self.before_a_request()
        number, sign = next(self._numbers), self._signers.of(request)
        self._asked[number] = Asked(request, transmit, loop, sign)
        more: Message = {"number": number, "is_signed": sign is not None, "sdk_call": None}
        if (sdk_call := current_sdk_call()) is not None:
            sdk_call.failed = None  # The simulator's answer says whether it is so again.
            more["sdk_call"] = self._sdk_calls.setdefault(sdk_call, number)
        message = self.call_message("request", loop is not None)
        return self.pipe.begin(message | request._asdict() | more)

    def _transmit(self, order: Message) -> None:
        Transmission(self.pipe, order, self._asked[order["number"]]).start()

    def _forget(self, order: Message) -> None:
        for number in order["numbers"]:
            del self._asked[number]

    def closes_connections(self, is_watched: bool) -> bool:
        return False  # No other run shares its clients.

    def note_signer(self, url: str, body: bytes, sign: Sign) -> None:
        if self._asks_a_model("POST", url):
            self._signers.note(body, sign)

    # Effects

    def watcher(self) -> "PipedRun | None":
        return None if self.is_a_copy or stack.is_unwatched() or is_sending() else self

    def reach(self, effect: Effect, why: str = "") -> None:
        self.pipe.ask(self.message("effect") | {"effect": effect, "why": why})

    def _protect(self, path: str) -> None:
        self.pipe.ask(self.message("effect") | {"effect": ("file", path), "is_the_users": True})

    def note_socket(self, connection: socket.socket, is_an_effect: bool) -> None:
        self.open_ways.note_socket(connection, is_an_effect)

    # Threads

    def expect_more(self) -> None:
        self.tell("started")

    def for_another_thread(self, work: Callable[..., Any]) -> Callable[..., Any]:
        return work
