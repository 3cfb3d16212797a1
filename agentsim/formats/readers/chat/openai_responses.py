"""OpenAI Responses: a list of items, a request, a response, or a log of the two.

Exchanges that are linked by `previous_response_id` are one run. Tools that the server runs are
calls too.
"""

from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import openai_chat
from agentsim.formats.readers.common.billing import add_bill
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import (
    add_error,
    add_instructions,
    flag,
    output_of,
    read_usage,
    thoughts_in,
)
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.prompts import prompt_in
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.providers.responses import Responses

NAME = "openai_responses"
_LISTS = ("input", "items", "data", *openai_chat.LISTS)
_IDS = ("call_id", "callId", "id")
_BOOKKEEPING = ("type", "id", "call_id", "callId", "status", "fingerprint")
_SERVER_OUTPUTS = ("output", "outputs", "results", "result")
_NO_EVENT = (
    *("item_reference", "compaction", "mcp_list_tools", "mcp_approval", "additional_tools"),
    *("configuration_update", "reasoning_deadline", "current_time_reminder", "ghost_snapshot"),
)


def recognises(node: Node) -> bool:
    return _is_exchange(node) or _is_chain(node)


def _is_chain(node: Node) -> bool:
    """Return whether `node` lists exchanges that are linked by `previous_response_id`."""
    items = list(node.listing())
    return any(map(_previous, items)) and all(map(_is_exchange, items))


def _previous(node: Node) -> str:
    request, response = openai_chat.exchange(node)
    return request.tag("previous_response_id") or response.tag("previous_response_id")


def _is_exchange(node: Node) -> bool:
    request, response = openai_chat.exchange(node)
    return not response.get("choices") and (
        response.tag("object") == "response"
        or any(map(_is_item, [*request.listing(*_LISTS), *response["output"].listing()]))
        or any(map(openai_chat.is_message, request.holding(request.get("input")).listing()))
    )


def _is_item(item: Node) -> bool:
    kind = item.tag()
    if item.has("role", "content"):
        return any(b.tag() in ("input_text", "output_text") for b in item["content"].listing())
    return kind.endswith(("_call", "_call_output")) or kind == "reasoning"


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    runs: list[RunBuilder] = []
    ends: dict[str, RunBuilder] = {}  # by the id of a run's last response
    told: dict[RunBuilder, object] = {}
    for item in node if _is_chain(node) else [node]:
        if (run := ends.pop(_previous(item), None)) is None:
            runs.append(run := RunBuilder(item))
        request, response = openai_chat.exchange(item)
        instructions = request.get("instructions") or response.get("instructions")
        if instructions != told.get(run):  # Each request of a chain has them again.
            told[run] = instructions
            given = item.holding(instructions)
            if any(map(openai_chat.is_message, given.listing())):  # from a stored prompt
                ItemReader(run).add_all(given)
            else:
                add_instructions(given, run)
        _add_exchange(item, run)
        if response_id := response.tag("id"):
            ends[response_id] = run
    yield from runs


def _add_exchange(node: Node, run: RunBuilder) -> None:
    request, response = openai_chat.exchange(node)
    about = openai_chat.envelope(node, "instructions")
    lists = next((key for key in _LISTS if isinstance(request.get(key), list)), ""), "output"
    run.metadata |= {k: v for k, v in about.items() if k not in lists or not isinstance(v, list)}
    run.prompt = prompt_in(request) or prompt_in(response)
    if prompt := request.tag("input"):
        run.add(DraftMessage("user", [prompt]))
    ItemReader(run).add_all(request.listing(*_LISTS))
    output = ItemReader(run)
    output.add_all(response["output"].listing())
    if output.last_reply is not None:  # A response has one usage, however many replies it holds.
        read_response(response, output.last_reply, run)
        output.last_reply.time = run.time(response["created_at"])
        for call in output.last_reply.calls:
            call.time = output.last_reply.time
    add_error(response["error"], run)


def read_response(response: Node, reply: DraftMessage, run: RunBuilder) -> None:
    read_usage(response["usage"], reply, run)
    add_bill(Responses(), response, reply)
    reply.model = response.tag("model") or None
    reply.finish_reason = (
        response["incomplete_details"].tag("reason") or response.tag("status") or None
    )


class ItemReader:
    """Adds items to a run. A model's text and calls are separate, so adjacent ones are joined."""

    def __init__(self, run: RunBuilder) -> None:
        self.agent = ""
        self.last_reply: DraftMessage | None = None
        self._run = run
        self._reply_is_open = False

    def add_all(self, items: Node) -> None:
        for item in items:
            self.add(item)

    def add(self, item: Node) -> None:
        if message := parse_item(item, self._run):
            self.add_message(message, item)

    def add_message(self, message: DraftMessage, where: Node) -> None:
        reply = self.last_reply if self._reply_is_open else None
        self._reply_is_open = message.role == "assistant" and not message.results
        message.agent = message.agent or self.agent
        if message.role != "assistant":
            self._run.add(message, where)
        elif reply is None or (message.text and reply.text):
            self.last_reply = self._run.add(message, where)
        else:
            if not (reply.text or reply.calls):  # So far it has only reasoned.
                reply.time = message.time
            self._run.extend(reply, message, where)


def parse_item(item: Node, run: RunBuilder, time: float | None = None) -> DraftMessage | None:
    time = run.time(item.first("created_at", "createdAt", "timestamp")) or time
    kind = item["type"].text() or "message"
    if kind == "message":
        if message := openai_chat.parse_message(item, run):
            message.time = time
        return message
    if kind.endswith("_call") or kind == "program":
        return parse_call(item, kind, time)
    if kind.endswith(("_output", "_call_result")):
        output = item.first("output", "tools", "result")
        if kind.endswith("_result") and output.tag() == "text":  # the JavaScript Agents SDK
            output = output["text"]
        is_search = kind == "tool_search_output"  # On the server it does not name its call.
        result = DraftResult(
            output_of(output, run),
            id=(item.either("call_id") if is_search else item.first(*_IDS)).text(),
            name="tool_search" if is_search else item["name"].text(),
            is_error=item.tag("status") == "failed" or flag(item.either("is_error")),
        )
        return DraftMessage("user", results=[result], time=time)
    if kind == "reasoning":
        thoughts = thoughts_in(item, run)
        return DraftMessage("assistant", thoughts, time=time) if thoughts else None
    if kind.startswith(_NO_EVENT):
        run.skip(f"{kind[:40]} items")
        run.pass_over(item.value)
    else:
        run.lose(f"items of type {kind!r}", item)
    return None


def parse_call(item: Node, kind: str, time: float | None = None) -> DraftMessage:
    if kind == "function_call":
        name = item["name"].name()
    else:
        name = item["name"].text() or kind.removesuffix("_call")
    if item.has("arguments") or kind == "function_call":
        arguments = item.first("arguments", "args").value
    else:
        arguments = item.fields(*_BOOKKEEPING, *_SERVER_OUTPUTS, "name")
    call = DraftCall(name, arguments, item.first(*_IDS).text())
    reply = DraftMessage("assistant", calls=[call], time=time)
    # A tool that the server runs has no call id, and its outcome is in the same item.
    ended = item.tag("status") in ("completed", "failed") or item.first("output", "error")
    if ended and not item.either("call_id") and kind not in ("function_call", "tool_search_call"):
        output = item.first("error", *_SERVER_OUTPUTS).value
        failed = bool(item["error"]) or item.tag("status") == "failed"
        reply.results.append(DraftResult(output, is_error=failed, call=call))
    return reply
