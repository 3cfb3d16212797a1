"""The protocol between a panel's screen and its browsers. It needs no widget.

    browser: {"id", "do", "with"}          a command
    kernel:  {"version", "patch"}          what changed since the version before
             {"version", "screen"}         all of it, for a page that has missed a patch
             {"id", "result" or "error"}   how a command ended; may ride along with a patch

Each travels as JSON text in ASCII, because Jupyter's own encoding fails on a lone surrogate.
"""

import asyncio
import contextvars
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from agentsim.errors import AgentSimError, UsageError, describe
from agentsim.notebook import commands
from agentsim.notebook.panel_state import PanelState
from agentsim.notebook.screen.patches import Data, changes
from agentsim.notebook.screen.trees import clip
from agentsim.notebook.screen.wording import for_clicks, screen_for_clicks
from agentsim.notebook.transfers import Download
from agentsim.secrets import hide_values
from agentsim.simulator.cell import Cell
from agentsim.simulator.controls import core_of
from agentsim.simulator.front_end import is_in_voila

Send = Callable[[str, list[bytes]], None]

_FRAME = 0.05  # seconds between patches while a run goes on
_LONGEST_MESSAGE = 5_000_000


class Channel:
    """Runs commands and patches on the simulator's loop, so that they see no half-made step."""

    def __init__(self, cell: Cell, prompts: Sequence[str] = ()) -> None:
        self._runner = core_of(cell).portal
        self._state = PanelState(cell, prompts, self._mark_stale, self._send_patch)
        self._send: Send | None = None
        self._has_cells = not is_in_voila()
        self._stale = False
        self._timer: asyncio.TimerHandle | None = None
        self._shown = (0, self._describe())

    def open(self, send: Send) -> None:
        self._send = send
        self._state.listen()
        self._mark_stale()  # The run may have moved since the first screen.

    def close(self) -> None:
        self._send = None
        self._state.close()
        self._on_loop(self._stop_timer)

    def close_transcript(self) -> None:
        self._on_loop(self._state.close_transcript)
        self._on_loop(self._send_patch)

    def whole(self) -> str:
        """Return the whole screen, for a notebook to save.

        Secrets are hidden again, because it may have been drawn before one of them was known.
        """
        version, screen = self._shown
        return _encode({"version": version, "screen": hide_values(screen)})

    def receive(self, content: object, buffers: Sequence[Any] | None = None) -> None:
        """Start on a message from the browser, and return at once."""
        if self._send is None:
            return
        request_id = None
        try:
            message = _decode(content)
            request_id = message["id"]
            data = b"".join(buffers or ())
            contextvars.Context().run(self._runner.submit, self._serve(message, data))
        except AgentSimError as error:
            self._post({"id": request_id, "error": _in_words(error)})

    async def _serve(self, message: Data, data: bytes) -> None:
        reply: Data = {"id": message["id"]}
        buffers: list[bytes] = []
        try:
            if message["do"] == "catch_up":
                if message["with"].get("version") != self._shown[0]:
                    reply |= {"version": self._shown[0], "screen": hide_values(self._shown[1])}
            else:
                result = await commands.perform(self._state, message["do"], message["with"], data)
                if isinstance(result, Download):
                    buffers.append(result.content)
                    result = {"file": result.name}
                reply["result"] = result
        except BaseException as error:  # A tool's KeyboardInterrupt, too, needs an answer.
            reply["error"] = _in_words(error)
        self._post(reply if "screen" in reply else self._advance() | reply, buffers)

    def _describe(self) -> Data:
        return screen_for_clicks(self._state.describe()) | {"has_cells": self._has_cells}

    def _mark_stale(self) -> None:
        """Schedule a patch. Every change calls this, on any thread."""
        if not self._stale:
            self._stale = True
            self._on_loop(self._start_timer)

    def _on_loop(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._runner.loop.call_soon_threadsafe(callback, context=contextvars.Context())

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _start_timer(self) -> None:
        if self._timer is None and self._stale:
            self._timer = self._runner.loop.call_later(_FRAME, self._send_patch)

    def _send_patch(self) -> None:
        if self._send is not None and (update := self._advance()):
            self._post(update)

    def _advance(self) -> Data:
        self._stop_timer()
        self._stale = False
        (version, old), new = self._shown, self._describe()
        if not (patch := changes(old, new)):
            return {}
        self._shown = (version + 1, new)
        return {"version": version + 1, "patch": hide_values(patch)}

    def _post(self, message: Data, buffers: Sequence[bytes] = ()) -> None:
        if (send := self._send) is not None:
            send(_encode(message), list(buffers))


def _in_words(error: BaseException) -> str:
    return clip(
        for_clicks(str(error)) if isinstance(error, AgentSimError) else describe(error), 2000
    )


def _encode(message: Data) -> str:
    return json.dumps(message, separators=(",", ":"), allow_nan=False)


def _decode(content: object) -> Data:
    message = None
    if isinstance(content, str) and len(content) <= _LONGEST_MESSAGE:
        with suppress(ValueError, RecursionError):
            message = json.loads(content)
    match message:
        case {"id": str(request_id), "do": str(name), "with": dict(arguments)}:
            return {"id": request_id[:100], "do": name, "with": arguments}
    raise UsageError("The panel sent a message that cannot be read, so nothing was done.")
