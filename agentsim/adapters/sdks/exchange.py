"""One request of an SDK as one model call at the gate, whichever SDK it is."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from agentsim.adapters.common.hosts import host_of
from agentsim.adapters.common.runs import HOSTED
from agentsim.adapters.common.survey import is_a_handler
from agentsim.adapters.common.threads import on_this_loop
from agentsim.adapters.common.translation import outputs_in
from agentsim.adapters.common.workers import current_worker, workers_of
from agentsim.adapters.sdks.talks import Talk, Talks
from agentsim.engine.branch import Branch, changed, locate
from agentsim.engine.calls import NoOutput, TurnAborted
from agentsim.engine.functions import in_kept_thread
from agentsim.engine.handlers import stack
from agentsim.engine.outages import reports_outage
from agentsim.engine.state import Asking, Call
from agentsim.errors import ModelError, StateError
from agentsim.formats.wires.responses import Responses
from agentsim.formats.wires.wire import Data, Sent, Wire
from agentsim.log.chat import Chat, ToolSpec
from agentsim.log.messages import Messages
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import capture, shorten
from agentsim.mocks.catalog import CannotHoldBack, ToolEntry, UnlistedTool
from agentsim.secrets import learn_fields

_UNLISTED = "the program answers it itself. To hold it, list it: adapt(function, tools=[...])"


class Place(NamedTuple):
    branch: Branch
    call: Call | None


def find_place() -> Place | None:
    """Where a request is held. In a model call, or a tool that is no program's, it is not."""
    if (found := locate()) is None:
        return None
    branch, call = found
    host = host_of(branch.gate)
    if call is not None:
        return Place(branch, call) if call in host.bodies else None
    return Place(branch, None) if host.is_program or branch in branch.gate.branches else None


def branch_at(place: Place, worker: object) -> Branch:
    """The requests that a tool's body makes are those of a sub-agent, named after the tool."""
    branch, call = place
    if call is None:
        if branch not in branch.gate.branches:
            raise StateError("The program made a call after its turn had ended, or between turns.")
        return branch
    if (inner := inner_branch(place)) is None:
        opened = branch.child(call.tool or "", worker, alone=True)
        inner = host_of(branch.gate).bodies[call].enter_context(opened)
    return inner


def inner_branch(place: Place) -> Branch | None:
    branches = (b for b in place.branch.gate.branches.copy() if isinstance(b, Branch) and b.sides)
    return next((branch for branch in branches if branch.parent is place.call), None)


class Answer(NamedTuple):
    """`events` are a stream's. `headers` go back to the program, and never to the log."""

    whole: Data | None
    events: list[Data] | None = None
    headers: Any = ()
    response: Any = None
    """The HTTP client's own, if it has been read whole."""


Show = Callable[[Data], None]
Send = Callable[[Data, Show], Awaitable[Answer]]
"""Sends a body for real, and tells of each event as it comes."""


class Exchange:
    """Made in the program's own thread, and carried out on the gate's loop."""

    def __init__(
        self,
        place: Place,
        wire: Wire,
        url: str,
        body: Data,
        streams: bool,
        is_handled: bool = False,
    ) -> None:
        self._place, self._wire, self._body, self._streams = place, wire, body, streams
        self._sent, self._gate = wire.sent(url, body), place.branch.gate
        self._host, self._is_handled = host_of(self._gate), is_handled
        self.bridge = self._host.bridge
        self._worker, self._stack = current_worker(), stack()
        self._alone = self.bridge.is_away and workers_of(self._gate).is_alone

    def block(self, send: Callable[[Data, Show], Answer]) -> Answer:
        """`send` has another thread than the program's, so that an interrupt can leave it."""
        work = self._carry_out(lambda *given: in_kept_thread(partial(send, *given)))
        return self.bridge.block(work)

    async def wait(self, send: Send) -> Answer:
        work = self._carry_out(on_this_loop(send) if self.bridge.is_away else send)
        return await self.bridge.wait(work)

    async def _carry_out(self, send: Send) -> Answer:
        branch = branch_at(self._place, self._worker)
        talks = self._gate.kept((Talks, branch.parent, branch.agent, branch.strand), Talks)
        talk, side = talks.find(branch, self._sent, self._worker, self._alone)
        chat = self._chat(side, talk, self._sent)
        self._report_unheld(side, chat)
        side.aborted |= branch.aborted
        real: list[tuple[Answer, list[str | None]]] = []

        def show(event: Data) -> None:
            if text := self._wire.text_in(event):
                chat.stream(text)

        async def ask() -> Reply:
            body, (text, model) = talks.for_the_server(self._body), changed()
            body = body if text is None else self._wire.with_instructions(body, text)
            answer = await send(
                body | {"model": model} if model and "model" in body else body, show
            )
            whole = answer.whole if answer.events is None else self._wire.assembled(answer.events)
            reply = self._read(whole)
            real[:] = [(answer._replace(whole=whole), [call.id for call in reply.calls])]
            return reply

        try:
            reply = await side.ask(
                chat, Asking(ask, self._has_handler, takes=lambda m: isinstance(m, str))
            )
        except (TurnAborted, NoOutput) as ended:
            branch.aborted |= side.aborted
            raise self._host.ending(ended) from None
        self._refuse_unheld(reply)
        answer, ids = real[0] if real else (None, None)
        is_as_read = answer is not None and reply.data == {self._wire.name: answer.whole}
        if answer is None or not is_as_read or ids != [call.id for call in reply.calls]:
            answer = self._answer(reply, answer, talks, side.last_asked)
        talk.reply_id = answer.whole and answer.whole.get("id")
        return answer

    def _has_handler(self) -> bool:
        return self._is_handled or any(map(is_a_handler, self._stack)) or self._host.may_catch()

    def _chat(self, side: Branch, talk: Talk, sent: Sent) -> Chat:
        if sent.tools != talk.declared:
            talk.declared = capture(sent.tools)
            learn_fields(talk.declared)  # A hosted tool has its server's credentials.
            tools = list(self._wire.tools(talk.declared))
            talk.specs = tuple(tool for tool in tools if isinstance(tool, ToolSpec))
            self._gate.settings.catalog.add(self._entries(side.agent, tools))
        items = list(sent.items)
        copier = side.keeper(side.agent, None).copier
        messages = copier.update(sent.instructions, items, None, self._wire.entries)
        return Chat(messages, talk.specs, model=sent.model, settings=sent.settings)

    def _entries(self, agent: str, tools: list[ToolSpec | str]) -> list[ToolEntry]:
        entries = [ToolEntry(agent, t, unreachable=HOSTED) for t in tools if isinstance(t, str)]
        if self._host.is_program:
            own = (t for t in tools if isinstance(t, ToolSpec) and t.name not in self._host.held)
            entries += [UnlistedTool(agent, t.name, t.description, None, _UNLISTED) for t in own]
        return entries

    def _report_unheld(self, side: Branch, chat: Chat) -> None:
        """Log the calls that the program answered itself, from what it now tells the model."""
        if not side.batch.calls or not isinstance(chat.messages, Messages):
            return
        for call, output in outputs_in(chat.messages.entries(), side.batch.calls.values()):
            asked = ToolCall(str(call.tool), call.arguments, call.call_id)
            side.report(asked, output.data, is_error=output.is_error, not_held=True)

    def _refuse_unheld(self, reply: Reply) -> None:
        if self._gate.settings.allow_real or not self._host.is_program:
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

    def _answer(self, reply: Reply, real: Answer | None, talks: Talks, step: int) -> Answer:
        wire, key = self._wire, f"agentsim{step}"
        given = (reply.data or {}).get(wire.name)
        whole = capture(given) if given else wire.made_up(reply, self._sent.model or "", key)
        wire.set_calls(whole, reply.calls)
        if real is not None and whole == real.whole:
            return real
        if whole != given and isinstance(wire, Responses):
            whole["id"] = f"resp_{key}"
            talks.note_unknown(self._body, whole)
        return Answer(whole, list(wire.events(whole, self._body)) if self._streams else None)


def at_the_changed_model(url: str) -> str:
    """Gemini has the model's name in the path."""
    model = changed().model
    return re.sub(r"[^/]+(?=:\w*[gG]enerateContent)", lambda _: model, url) if model else url


def count_retry(call: Call, original: Any, *args: Any, **options: Any) -> Any:
    call.retries += 1
    if (found := locate()) is not None:
        found[0].gate.settings.listeners()
    return original(*args, **options)


def find_model_call() -> Call | None:
    found = locate()
    return found[1] if found and found[1] is not None and found[1].tool is None else None


def closes_connections() -> bool:
    """A pooled connection belongs to one event loop, and each fork of a program has its own."""
    found = locate()
    return found is not None and host_of(found[0].gate).bridge.is_away
