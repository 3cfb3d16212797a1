"""LangChain messages, as `model_dump`, `messages_to_dict` or `dumpd` write them."""

from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import anthropic, openai_chat, openai_responses
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import (
    output_of,
    read_about,
    read_usage,
    role_of,
    texts_of,
    thoughts_in,
)
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.siblings import SiblingFiles

NAME = "langchain"
_KINDS = ("human", "ai", "system", "tool", "function", "chat", "generic", "remove")
# A saved state has its messages one level down, as an update has, but under one of these.
_STATES = (
    *("values", "channel_values", "output", "outputs", "data"),
    *("state", "result", "session", "trace", "body"),
)
# A provider's own spelling of the calls that `tool_calls` also holds.
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "invalid_tool_call", "tool_call_chunk")


def recognises(node: Node) -> bool:
    return any(unwrap(item)[0] for item in _messages(node))


def _messages(node: Node) -> Iterator[Node]:
    """Yield the messages. LangGraph's updates hold them under the names of graph nodes."""
    for item in node.listing("messages"):
        if not _is_update(item):
            yield item
            continue
        for key in item.fields():
            yield from item[key].holding(item.get(key, "messages")).listing()


def _is_update(item: Node) -> bool:
    if not isinstance(item.value, dict) or len(item.value) != 1:
        return False
    ((key, update),) = item.value.items()
    return key not in _STATES and (
        update is None or isinstance(update, dict) or key == "__interrupt__"
    )


def unwrap(item: Node) -> tuple[str, Node]:
    """Return a message's kind and fields. The kind is "" if it is no LangChain message."""
    kind, fields = item.tag(), item
    if kind == "constructor" and item["id"].listing():
        kind, fields = str(item.get("id")[-1]), item["kwargs"]
    elif item.has("type", "data"):
        fields = item["data"]
    kind = kind.removesuffix("Chunk").removesuffix("Message").lower()
    return kind if kind in _KINDS and fields.has("content") else "", fields


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("messages"))
    for update in filter(_is_update, node.listing("messages")):
        (state,) = (update[key] for key in update.value)
        has_messages = bool(state.get("messages"))
        run.skip("updates with no messages", not has_messages)
        run.pass_over(*state.fields("messages").values() if has_messages else [state.value])
    for item in _messages(node):
        kind, fields = unwrap(item)
        if kind == "remove":
            run.skip("remove messages")
            run.pass_over(item.value)
        elif (
            message := parse_message(kind, fields, run)
            if kind
            else openai_chat.parse_message(item, run)
        ):
            run.add(message, item)
    yield run


def parse_message(kind: str, fields: Node, run: RunBuilder) -> DraftMessage | None:
    content = fields["content"]
    if kind in ("tool", "function"):
        run.skip("artifacts", fields.get("artifact") is not None)
        result = parse_result(fields, run)
        result.id, result.name = fields["tool_call_id"].text(), fields["name"].text()
        return DraftMessage("user", results=[result])
    if kind in ("chat", "generic"):
        return openai_chat.parse_message(fields, run)
    message = DraftMessage(role_of(kind) or "user")
    if not isinstance(content.value, list):
        message.texts = texts_of(content, run)
    listed = _listed_calls(fields) if kind == "ai" else []
    for block in content.listing():
        if not (listed and block.tag() in _CALL_BLOCKS):
            _add_block(block, message, run)
    known = {call.id for call in listed if call.id}
    message.calls = [call for call in message.calls if call.id not in known] + listed
    if kind == "ai":
        message.agent = fields["name"].text()
        reported = fields["response_metadata"].first("token_usage", "tokenUsage", "usage")
        read_usage(fields["usage_metadata"] or reported, message, run)
        read_about(fields["response_metadata"], message)
        thought = fields["additional_kwargs"].first("reasoning_content", "reasoning")
        message.texts += thoughts_in(thought, run)
    return message


def parse_result(fields: Node, run: RunBuilder) -> DraftResult:
    # "success" is only the default: a tool that returned its error has it too.
    failed = fields.tag("status") == "error" or None
    return DraftResult(output_of(fields["content"], run), is_error=failed)


def _listed_calls(fields: Node) -> list[DraftCall]:
    listed = [*fields["tool_calls"], *fields["invalid_tool_calls"]] or fields["tool_call_chunks"]
    return list(map(_parse_call, listed)) or openai_chat.parse_calls(fields["additional_kwargs"])


def _parse_call(call: Node) -> DraftCall:
    function = call["function"] or call
    arguments = function.first("args", "arguments").value
    return DraftCall(
        function["name"].text() or "(no name)", arguments, call.first("call_id", "id").text()
    )


def _add_block(block: Node, message: DraftMessage, run: RunBuilder) -> None:
    """Add a content block, in LangChain's own form or in that of the model's provider."""
    kind = block.tag()
    if kind == "server_tool_result":
        failed = block.tag("status") == "error"
        message.results.append(
            DraftResult(block.get("output"), block["tool_call_id"].text(), "", failed)
        )
    elif kind == "server_tool_call" or (kind in _CALL_BLOCKS and kind != "tool_use"):
        message.calls.append(_parse_call(block))
    elif kind.endswith("_call"):
        piece = openai_responses.parse_call(block, kind)
        message.calls += piece.calls
        message.results += piece.results
    else:
        anthropic.add_block(block, message, run)
