"""One request of a program as one model call at the gate, whichever client sends it."""

import asyncio
import contextlib
from dataclasses import replace
from functools import partial

from agentsim.adapters.common.hosts import host_of, invocation_here
from agentsim.adapters.transport.answers import answer_for, with_text_replaced
from agentsim.adapters.transport.chats import ChatReader, refuse_unheld
from agentsim.adapters.transport.conversations import Conversations
from agentsim.adapters.transport.live import Attempt, LiveCall
from agentsim.adapters.transport.traffic import traffic_of
from agentsim.engine.targets import ModelTarget, NoOutput, TurnAborted
from agentsim.hooks.mailbox import Mailbox
from agentsim.hooks.messages import Request, Response
from agentsim.hooks.sdk_calls import SDKCall
from agentsim.log.replies import Reply
from agentsim.providers.codec import MALFORMED, Codec, Data, Sent
from agentsim.providers.reading import read_body
from agentsim.providers.stored import KeptResponse, as_sent, responses_in
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.portal import CANCEL_GRACE, Job
from agentsim.runtime.running import RunningCall


class Exchange:
    """It is made in the program's own thread, and carried out on the gate's loop."""

    def __init__(
        self,
        invocation: Invocation,
        codec: Codec,
        body: Data,
        sent: Sent,
        first: Attempt,
        sdk_call: SDKCall | None,
    ) -> None:
        self._host, self._traffic = host_of(invocation), traffic_of(invocation)
        self._codec, self._body, self._first, self._sdk_call = codec, body, first, sdk_call
        self._sent = sent
        self._framing = codec.framing(first.request.url, body)
        self._live = LiveCall(codec, body, first, may_be_retried=sdk_call is not None)
        self._call: RunningCall | None = None
        self._logged: list[KeptResponse] = []
        """The responses to the attempts that come after the call has ended."""
        self._has_failed = self._is_unfinished = False
        self.worker, self.loop = first.sender.worker, first.sender.loop
        self.inside = Invocation.current_call()
        self._job: Job[None] = self._host.portal.job(self._carry_out(), blocks=first.loop is None)

    # The program's side

    @property
    def is_over(self) -> bool:
        return self._job.done

    @property
    def has_answers(self) -> bool:
        return not self._job.done or bool(self._logged)

    def is_repeated_by(self, request: Request) -> bool:
        return request.body == self._first.request.body

    def send(self, attempt: Attempt) -> Response | KeptResponse:
        try:
            self._give_in(attempt)
            answer = attempt.answer.get()
        except BaseException:
            self._job.cancel()
            self._job.wait(CANCEL_GRACE)
            raise
        return self._taken(attempt, answer)

    async def asend(self, attempt: Attempt) -> Response | KeptResponse:
        try:
            self._give_in(attempt)
            answer = await attempt.answer.aget()
        except asyncio.CancelledError:
            self._job.cancel()
            await self._job.ended()
            raise
        return self._taken(attempt, answer)

    def give_up(self, error: BaseException | None) -> None:
        """Note that the SDK will not try again, and wait until the failure is logged."""
        self._host.portal.block(self._give_up(error))

    async def agive_up(self, error: BaseException | None) -> None:
        await self._host.portal.wait(self._give_up(error))

    def _give_in(self, attempt: Attempt) -> None:
        self._job.when_done(partial(attempt.answer.put, None))
        if attempt is self._first:
            self._job.when_done(self._release_stream)
            self._job.start()
        else:
            self._live.from_program.put(attempt)

    def _taken(
        self, attempt: Attempt, answer: Response | KeptResponse | None
    ) -> Response | KeptResponse:
        if answer is None:
            self._job.result()
            answer = attempt.last or as_sent(self._next_logged())
        if (
            isinstance(answer, KeptResponse)
            and self._sdk_call
            and self._call
            and self.is_repeated_by(attempt.request)
        ):
            is_a_stream = self._framing != "json" and answer.head and answer.head.status < 300
            if self._live.awaits_retry or (self._has_failed and not is_a_stream):
                self._sdk_call.failed = self
                self._sdk_call.note_outcome(self._call, answer.head)
        return answer

    def _next_logged(self) -> KeptResponse:
        """The last is given again and again, unless the server has more to say by now."""
        return self._logged.pop(0) if self._logged[1:] or self._is_unfinished else self._logged[0]

    def _release_stream(self) -> None:
        if (stream := self._live.stream) is not None:
            try:
                self._job.result()
            except BaseException as error:
                stream.release(error)
            else:
                stream.release()

    # The gate's side

    def is_owed_to(self, worker: object, is_for_a_tool: bool) -> bool:
        """Return whether a call that `worker` makes may come of this reply."""
        stream = self._live.stream
        has_said = stream is not None and (
            stream.has_whole_reply or (is_for_a_tool and stream.has_call)
        )
        return worker is self.worker or has_said

    async def finish(self, can_go_on: bool, is_the_end: bool) -> None:
        """Wait until the call is logged. It `can_go_on` unless its event loop stands still."""
        stream = self._live.stream
        if stream is None:
            self._live.from_program.put("hurry" if can_go_on and not is_the_end else "no more")
        elif can_go_on or is_the_end or stream.has_whole_reply or stream.is_closed:
            stream.hurry(at_once=not can_go_on)
        else:
            return
        await self._job.ended()

    async def _give_up(self, error: BaseException | None) -> None:
        if error is None or isinstance(error, Exception):
            self._live.from_program.put(error or "no more")
        else:
            self._job.cancel()
        await self._job.ended()
        if self._has_failed and self._call is not None and isinstance(error, Exception):
            self._call.failed_as(error)
            self._traffic.failed_call = None

    async def _carry_out(self) -> None:
        codec, body = self._codec, self._body
        await self._traffic.before_a_call(self._first.sender)
        gate, outer = invocation_here(), self.inside
        known = gate.keep(
            (Conversations, gate.agent, outer and outer.step), partial(Conversations, gate)
        )
        sent = known.on_servers.as_the_model_reads(codec, self._first.request.url, body, self._sent)
        role = known.roles.find(sent) if gate.is_program else None
        conversation = known.find(gate, sent, self.worker, bool(codec.previous_id(body)))
        reader = gate.keep((conversation, role, codec), partial(ChatReader, codec, self._host))
        conversation.is_asking = True
        try:
            chat = await reader.chat(gate, sent, conversation.path)
            ask = partial(self._ask, known, self._must_hold_back_calls(gate))
            target = ModelTarget(
                ask,
                run_probe=partial(self._probe, known),
                applies="all",
                with_settings=codec.with_settings,
                model_types=(str,),
                on_arrival=self._arrive,
                role=role,
            )
            reply = await gate.model(chat, target, path=conversation.path)
        except (TurnAborted, NoOutput) as ended:
            raise self._host.ending(ended) from None
        except Exception:
            if self._call is None or not self._call.failure_data:
                raise
            self._has_failed, self._traffic.failed_call = True, self._call
            self._answer_from(responses := responses_in(self._call.failure_data))
            # A stream may have asked for a tool before it failed.
            so_far = read_body(codec, responses[-1].body).reply or Reply()
            await refuse_unheld(gate, self._host, so_far, chat.tools)
            return
        finally:
            conversation.is_asking = False
            self._traffic.open_replies.pop(self, None)
        await refuse_unheld(gate, self._host, reply, chat.tools)
        conversation.reply_id = self._take_reply(reply, sent.model or "", known)
        # The call leads back here, and a request's body should not wait for a collection.
        self._call = None

    def _arrive(self, call: RunningCall) -> None:
        self._call = call

    def _must_hold_back_calls(self, gate: Invocation) -> bool:
        """A program may run a tool as soon as a stream has asked for it, before the reply ends.

        The tool then waits for the reply. It cannot if it is not held, or blocks the stream's loop.
        """
        must_hold = not gate.allow_real or gate.mocks_every_tool
        return must_hold or (self.loop is not None and self._host.held.has_sync_ones)

    async def _ask(self, known: Conversations, holds_back_calls: bool) -> Reply:
        assert self._call is not None
        reply = await self._live.ask(self._call, known.on_servers, holds_back_calls, self._open)
        names, whole = self._host.folder_names, self._live.whole
        return with_text_replaced(self._codec, reply, whole, *names) if names and whole else reply

    async def _probe(self, known: Conversations) -> Reply:
        """Send the request once more, in an attempt for which the program does not wait."""
        call = Invocation.current_call()
        assert call is not None
        # For a copy of the request, a client's hook makes an object that no other attempt has.
        attempt = replace(self._first, request=Request(*self._first.request), answer=Mailbox())
        live = LiveCall(self._codec, self._body, attempt, may_be_retried=False)
        live.from_program.put("hurry")
        return await live.ask(call, known.on_servers, False, lambda: None)

    def _open(self) -> None:
        self._traffic.open_replies[self] = None
        if self._live.background_id is not None:
            self._traffic.in_background[self._live.background_id] = self

    def _take_reply(self, reply: Reply, model: str, known: Conversations) -> object:
        """Get ready to answer the program with a logged reply, and return its id."""
        assert self._call is not None
        codec, body = self._codec, self._body
        if self._live.responses:
            responses, whole, source = self._live.responses, self._live.whole, "live"
        else:
            responses, whole, is_the_servers = answer_for(
                codec, reply, body, self._framing, model, self._call.step
            )
            source = "logged" if is_the_servers else "ours"
        self._is_unfinished = bool(
            body.get("background") and whole and codec.is_in_background(whole)
        )
        self._answer_from(responses)
        with contextlib.suppress(*MALFORMED):
            known.on_servers.add(codec, body, whole or {}, self._call.override.instructions, source)
        return whole and whole.get("id")

    def _answer_from(self, responses: list[KeptResponse]) -> None:
        if not self._live.responses:
            self._logged = responses
        elif not self._is_unfinished:  # The program has had the others.
            self._logged = responses[-1:]
        if self._body.get("background") and self._framing == "json":
            whole = read_body(self._codec, responses[0].body).whole
            self._traffic.in_background[str((whole or {}).get("id"))] = self
