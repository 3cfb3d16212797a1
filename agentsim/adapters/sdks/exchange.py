"""One request of an SDK as one model call at the gate, whichever SDK it is."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from agentsim.adapters.common.hosts import host_of, invocation_here, on_this_loop
from agentsim.adapters.common.runs import HOSTED, override
from agentsim.adapters.common.translation import outputs_in
from agentsim.adapters.sdks.conversations import Conversations, SDKConversation, current_worker
from agentsim.engine.outages import reports_outage
from agentsim.engine.targets import ModelTarget, NoOutput, TurnAborted
from agentsim.errors import ModelError
from agentsim.formats.wires.responses import Responses
from agentsim.formats.wires.wire import Data, Wire
from agentsim.log.chat import Chat, ToolSpec
from agentsim.log.replies import Reply
from agentsim.log.values import capture, shorten
from agentsim.mocks.catalog import CannotHoldBack, ToolEntry, UnlistedTool
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.running import RunningCall
from agentsim.runtime.threads import in_thread
from agentsim.secrets import learn_fields

_UNLISTED = "the program answers it itself. To hold it, list it: adapt(function, tools=[...])"


class ServerReply(NamedTuple):
    """A reply, whole or as a stream's `events`. `headers` are never logged."""

    whole: Data | None
    events: list[Data] | None = None
    headers: Any = ()
    response: Any = None
    """The HTTP client's own, if it has been read whole."""


Show = Callable[[Data], None]
Send = Callable[[Data, Show], Awaitable[ServerReply]]
"""Sends a body for real, and tells of each event as it comes."""


class Exchange:
    """It is made in the program's own thread, and carried out on the gate's loop."""

    def __init__(self, wire: Wire, url: str, body: Data, streams: bool) -> None:
        self._wire, self._body, self._streams, self._sent = (
            wire,
            body,
            streams,
            wire.sent(url, body),
        )
        invocation = Invocation.current()
        assert invocation is not None
        self._host, self._worker = host_of(invocation), current_worker()
        self.portal = self._host.portal

    def block(self, send: Callable[[Data, Show], ServerReply]) -> ServerReply:
        """`send` has another thread than the program's, so that an interrupt can leave it."""
        return self.portal.block(self._carry_out(lambda *given: in_thread(partial(send, *given))))

    async def wait(self, send: Send) -> ServerReply:
        return await self.portal.wait(self._carry_out(on_this_loop(self.portal, send)))

    async def _carry_out(self, send: Send) -> ServerReply:
        gate, call = invocation_here(), Invocation.current_call()
        known = gate.keep((Conversations, gate.agent, call and call.step), Conversations)
        conversation = known.find(gate, self._sent, self._worker)
        chat = self._chat(gate, conversation)
        real: list[tuple[ServerReply, list[str | None]]] = []
        steps: list[int] = []

        def show(event: Data) -> None:
            if text := self._wire.text_in(event):
                chat.stream(text)

        async def ask() -> Reply:
            body, (text, model) = known.for_the_server(self._body), override()
            body = body if text is None else self._wire.with_instructions(body, text)
            answer = await send(
                body | {"model": model} if model and "model" in body else body, show
            )
            whole = answer.whole if answer.events is None else self._wire.assembled(answer.events)
            reply = self._read(whole)
            real[:] = [(answer._replace(whole=whole), [call.id for call in reply.calls])]
            return reply

        conversation.is_asking = True
        try:
            target = ModelTarget(ask, model_types=(str,), on_arrival=steps.append)
            reply = await gate.model(chat, target, path=conversation.path)
        except (TurnAborted, NoOutput) as ended:
            raise self._host.ending(ended) from None
        finally:
            conversation.is_asking = False
        self._refuse_unheld(gate, reply)
        answer, ids = real[0] if real else (None, None)
        is_as_read = answer is not None and reply.data == {self._wire.name: answer.whole}
        if answer is None or not is_as_read or ids != [call.id for call in reply.calls]:
            answer = self._answer(reply, answer, known, steps[0])
        conversation.reply_id = answer.whole and answer.whole.get("id")
        return answer

    def _chat(self, gate: Invocation, conversation: SDKConversation) -> Chat:
        """Read the request, and log the calls that it shows the program to have answered itself."""
        sent, items = self._sent, list(self._sent.items)
        if sent.tools != conversation.declared:
            conversation.declared = capture(sent.tools)
            learn_fields(conversation.declared)  # A hosted tool has its server's credentials.
            tools = list(self._wire.tools(conversation.declared))
            conversation.specs = tuple(tool for tool in tools if isinstance(tool, ToolSpec))
            gate.add_tools(self._entries(gate.agent, tools))
        messages = conversation.copier.update(sent.instructions, items, None, self._wire.entries)
        if announced := gate.announced(conversation.path):
            for call, output in outputs_in(messages.entries(), announced):
                gate.report(call, output.data, is_error=output.is_error, not_held=True)
        return Chat(messages, conversation.specs, model=sent.model, settings=sent.settings)

    def _entries(self, agent: str, tools: list[ToolSpec | str]) -> list[ToolEntry]:
        entries = [ToolEntry(agent, t, unreachable=HOSTED) for t in tools if isinstance(t, str)]
        if self._host.is_program:
            own = (t for t in tools if isinstance(t, ToolSpec) and t.name not in self._host.held)
            entries += [UnlistedTool(agent, t.name, t.description, None, _UNLISTED) for t in own]
        return entries

    def _refuse_unheld(self, gate: Invocation, reply: Reply) -> None:
        if gate.allow_real or not self._host.is_program:
            return
        for call in reply.calls:
            if call.name not in self._host.held:
                refusal = CannotHoldBack(
                    f"allow_real=False cannot hold back {call.name!r}, so the program was not "
                    f"given the reply that asks for it: {_UNLISTED}."
                )
                raise self._host.ending(refusal)

    def _read(self, whole: Data | None) -> Reply:
        if whole is None:
            raise ModelError("The model's stream ended without a complete reply.", is_outage=True)
        try:
            reply = self._wire.read(whole)
        except (LookupError, TypeError, AttributeError) as error:
            is_outage = "error" in whole and reports_outage(whole)
            problem = f"The server's answer is no reply: {shorten(whole, 300)}"
            raise ModelError(problem, is_outage=is_outage) from error
        return Reply(
            reply.text,
            reply.calls,
            reply.usage,
            {self._wire.name: whole},
            model=reply.model,
            finish_reason=reply.finish_reason,
            reasoning=reply.reasoning,
        )

    def _answer(
        self, reply: Reply, real: ServerReply | None, known: Conversations, step: int
    ) -> ServerReply:
        wire, key = self._wire, f"agentsim{step}"
        given = (reply.data or {}).get(wire.name)
        whole = capture(given) if given else wire.made_up(reply, self._sent.model or "", key)
        wire.set_calls(whole, reply.calls)
        if real is not None and whole == real.whole:
            return real
        if whole != given and isinstance(wire, Responses):
            whole["id"] = f"resp_{key}"
            known.note_unknown(self._body, whole)
        return ServerReply(whole, list(wire.events(whole, self._body)) if self._streams else None)


def at_the_changed_model(url: str) -> str:
    """Gemini has the model's name in the path."""
    model = override().model
    return re.sub(r"[^/]+(?=:\w*[gG]enerateContent)", lambda _: model, url) if model else url


def count_retry(call: RunningCall, original: Any, *args: Any, **options: Any) -> Any:
    call.count_retry()
    return original(*args, **options)


def find_model_call() -> RunningCall | None:
    call = Invocation.current_call()
    return call if call is not None and call.kind == "model" else None


def closes_connections() -> bool:
    """A pooled connection belongs to one event loop, and each fork of a program has its own."""
    invocation = Invocation.current()
    return invocation is not None and host_of(invocation).portal.is_away
