"""The body of a program's model call: really sending its request, until there is an outcome.

That may take several attempts. An SDK may try again after a failure, and a reply that the server
makes in the background has to be asked for.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from agentsim.adapters.transport.answers import outcome_of
from agentsim.adapters.transport.outgoing import Outgoing, change_for, outgoing, refusals_reported
from agentsim.adapters.transport.relay import Relay
from agentsim.adapters.transport.server_history import ServerHistory
from agentsim.adapters.transport.traffic import Sender
from agentsim.errors import ModelError
from agentsim.hooks.mailbox import Mailbox
from agentsim.hooks.messages import Request, Response, Sign
from agentsim.log.replies import Reply
from agentsim.providers.bills import bill_of
from agentsim.providers.codec import Codec, Data
from agentsim.providers.stored import KeptResponse, as_data
from agentsim.runtime.running import RunningCall

_SIGN_AGAIN_AFTER = 60.0
"""Seconds for which a request may be held and still go with its own signature."""
_LOOK_EVERY = 1.0
"""Seconds between our own looks at a reply that is being made in the background."""


@dataclass(eq=False)
class Attempt:
    """A request for which the program waits."""

    request: Request
    transmit: Any
    loop: asyncio.AbstractEventLoop | None
    """The event loop on which `transmit` is awaited, if it is async."""
    sender: Sender
    sign: Sign | None = None
    made_at: float = field(default_factory=time.monotonic)
    answer: Mailbox[Response | KeptResponse | None] = field(default_factory=Mailbox)
    """It gets a response that comes while the call goes on, or None when the call has ended."""
    last: KeptResponse | None = None
    """The live response with which the call has ended."""


FromProgram = Attempt | Exception | Literal["no more", "hurry"]


class LiveCall:
    def __init__(self, codec: Codec, body: Data, first: Attempt, may_be_retried: bool) -> None:
        self._codec, self._body, self._first = codec, body, first
        self._may_be_retried = may_be_retried
        self.from_program: Mailbox[FromProgram] = Mailbox()
        """Each further attempt, and in the end what the SDK has raised, or "no more"."""
        self.stream: Relay | None = None
        self.awaits_retry = False
        self.background_id: str | None = None
        self.whole: Data | None = None
        self.responses: list[KeptResponse] = []

    async def ask(
        self,
        call: RunningCall,
        history: ServerHistory,
        holds_back_calls: bool,
        on_open: Callable[[], None],
    ) -> Reply:
        """`on_open` is called if the program is given something to go on with before the end."""
        self._call, self._holds_back_calls, self._on_open = call, holds_back_calls, on_open
        try:
            return await self._until_an_outcome(call, history)
        finally:
            del self._call, self._on_open  # Both lead back here.

    async def _until_an_outcome(self, call: RunningCall, history: ServerHistory) -> Reply:
        attempt = self._first
        while True:
            relay = await self._send(attempt, self._outgoing(attempt, history), is_for_a_reply=True)
            outcome, self.whole = outcome_of(self._codec, copy := relay.copy, relay.is_cut_short)
            self.responses = [copy]
            if relay.is_stream or isinstance(outcome, Reply) or not self._may_be_retried:
                break
            self.awaits_retry = True
            self._hand_over(attempt, relay.original)
            following = await self.from_program.aget()
            self.awaits_retry = False
            if not isinstance(following, Attempt):
                call.failure_data = as_data(self.responses)
                raise following if isinstance(following, Exception) else outcome
            attempt = following
        if not relay.is_stream and self._is_in_background(self.whole):
            outcome = await self._follow(attempt, relay.original, outcome)
        else:
            attempt.last = relay.original
        if isinstance(outcome, ModelError):
            call.failure_data = as_data(self.responses)
            raise outcome
        if self.whole and (bill := bill_of(self._codec, attempt.request.url, self.whole)):
            call.add_bill(bill)
        return replace(outcome, data=as_data(self.responses))

    def _outgoing(self, attempt: Attempt, history: ServerHistory) -> Outgoing:
        sent, override = Outgoing(attempt.request), self._call.override
        change = change_for(self._call, override)
        with refusals_reported(self._call):
            body, instructions = history.for_the_server(self._codec, self._body, override)
            if change is not None or body is not self._body:
                change = change and change._replace(instructions=instructions)
                sent = outgoing(self._codec, attempt.request, body, change, attempt.sign)
        is_old = time.monotonic() - attempt.made_at > _SIGN_AGAIN_AFTER
        return (
            sent._replace(request=attempt.sign(sent.request)) if is_old and attempt.sign else sent
        )

    async def _send(self, attempt: Attempt, sent: Outgoing, is_for_a_reply: bool = False) -> Relay:
        streams = is_for_a_reply and self._codec.framing(sent.request.url, self._body) != "json"
        on_stream = partial(self._begin_stream, attempt) if streams else None
        relay = Relay(self._codec, on_stream, self._call.stream, self._holds_back_calls)
        with self._call.waiting_for(attempt.sender.loop):
            send = sent.send if attempt.loop is None else sent.asend
            await relay.run(partial(send, attempt.transmit), attempt.loop)
        return relay

    def _begin_stream(self, attempt: Attempt, relay: Relay, response: Response) -> None:
        self.stream = relay
        self._on_open()
        self._hand_over(attempt, response)

    def _hand_over(self, attempt: Attempt, response: Response | KeptResponse) -> None:
        self._call.begin_to_answer()
        attempt.answer.put(response)

    # A reply that is made in the background

    def _is_in_background(self, whole: Data | None) -> bool:
        return bool(
            self._body.get("background")
            and whole
            and whole.get("id")
            and self._codec.is_in_background(whole)
        )

    async def _follow(
        self, first: Attempt, queued: KeptResponse, so_far: Reply | ModelError
    ) -> Reply | ModelError:
        """Pass on the program's looks until one has the reply. If it moves on, look ourselves."""
        self.background_id = str((self.whole or {})["id"])
        self._on_open()
        self._hand_over(first, queued)
        is_hurried = False
        while True:
            try:
                async with asyncio.timeout(_LOOK_EVERY if is_hurried else None):
                    asked = await self.from_program.aget()
            except TimeoutError:
                asked = "hurry"
            if asked == "no more":
                return so_far
            is_hurried |= asked == "hurry"
            look = asked if isinstance(asked, Attempt) else self._own_look(first)
            relay = await self._send(look, Outgoing(look.request))
            outcome, whole = outcome_of(self._codec, relay.copy, False)
            has_ended = relay.is_success and not self._is_in_background(whole)
            if has_ended or look is asked:
                self.responses.append(relay.copy)
            if has_ended:
                look.last, self.whole = relay.original, whole
                return outcome
            if look is not asked and not relay.is_success:
                return so_far
            look.answer.put(relay.original)

    def _own_look(self, first: Attempt) -> Attempt:
        path, mark, query = first.request.url.partition("?")
        request = first.request.with_header("Content-Length", None)
        request = request._replace(
            method="GET", url=f"{path}/{self.background_id}{mark}{query}", body=b""
        )
        request = first.sign(request) if first.sign else request
        return Attempt(request, first.transmit, first.loop, first.sender)
