"""The Agents SDK's items, and our messages."""

from collections.abc import Iterator, Sequence
from typing import Any

from agents import ModelResponse
from agents import Usage as AgentsUsage
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputItem,
    ResponseOutputMessage,
    ResponseOutputText,
)
from pydantic import TypeAdapter

from agentsim.adapters.common.chats import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text

_KEY = "openai_agents"
_NO_ID = "__fake_id__"  # The SDK sends no id for an item that has this one.


def entries(items: Sequence[Any]) -> Iterator[Entry]:
    texts: list[str] = []
    calls: list[ToolCall] = []
    names: dict[str | None, str] = {}
    for item in items:
        kind, role = item.get("type"), item.get("role")
        if kind == "function_call":
            calls.append(ToolCall(item["name"], item["arguments"], item["call_id"]))
            names[item["call_id"]] = item["name"]
        elif role == "assistant":
            texts.append(_text(item["content"]))
        elif role or kind == "function_call_output":
            if texts or calls:
                yield Reply("".join(texts) or None, calls)
                texts, calls = [], []
            if role:
                yield Said(role, _text(item["content"]))
            else:
                output = _text(item["output"])
                name = names.get(item["call_id"], "")
                yield Output(item["call_id"], name, output, _reads_as_error(name, output))
    if texts or calls:
        yield Reply("".join(texts) or None, calls)


def _reads_as_error(name: str, output: str) -> bool:
    """An item has no error flag, so the SDK's own failures are known by their wording."""
    return output.startswith((f"Tool '{name}' not found", "An error occurred", "Multiple handoffs"))


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or part.get("refusal") or "" for part in content)
    return as_text(content)


def read(response: ModelResponse) -> Reply:
    output, usage, data = response.output, response.usage, None
    texts = [
        part.text if isinstance(part, ResponseOutputText) else part.refusal
        for item in output
        if isinstance(item, ResponseOutputMessage)
        for part in item.content
    ]
    if not all(map(_is_plain, output)):
        data = {_KEY: [item.model_dump(mode="json", exclude_unset=True) for item in output]}
    known = usage.input_tokens or usage.output_tokens
    tokens = Usage(usage.input_tokens, usage.output_tokens) if known else None
    return Reply("".join(texts) or None, _calls(output), tokens, data)


def write(reply: Reply, response: ModelResponse | None) -> ModelResponse:
    """The response for `reply`, whose calls may have been given ids, or been edited."""
    output: list[Any] = []
    if response is not None:
        if [call.id for call in _calls(response.output)] == [call.id for call in reply.calls]:
            return response
        output = response.output
    elif reply.data and _KEY in reply.data:
        output = TypeAdapter(list[ResponseOutputItem]).validate_python(reply.data[_KEY])
    else:
        output = [] if reply.text is None else [_message(reply.text)]
        output += [
            ResponseFunctionToolCall(type="function_call", name=c.name, arguments="", call_id="")
            for c in reply.calls
        ]
    calls, usage = iter(reply.calls), reply.usage or Usage()
    sent, received = usage.input_tokens or 0, usage.output_tokens or 0
    return ModelResponse(
        [_as(next(calls), i) if isinstance(i, ResponseFunctionToolCall) else i for i in output],
        AgentsUsage(
            requests=1, input_tokens=sent, output_tokens=received, total_tokens=sent + received
        ),
        response.response_id if response else None,
    )


def _as(call: ToolCall, item: ResponseFunctionToolCall) -> ResponseFunctionToolCall:
    return item.model_copy(update={"arguments": as_text(call.arguments), "call_id": call.id})


def _message(text: str) -> ResponseOutputMessage:
    content = ResponseOutputText(type="output_text", text=text, annotations=[])
    return ResponseOutputMessage(
        id=_NO_ID, type="message", role="assistant", status="completed", content=[content]
    )


def _calls(output: Sequence[Any]) -> list[ToolCall]:
    return [
        ToolCall(item.name, item.arguments, item.call_id)
        for item in output
        if isinstance(item, ResponseFunctionToolCall)
    ]


def _is_plain(item: Any) -> bool:
    if isinstance(item, ResponseFunctionToolCall):
        return not (item.namespace or item.model_extra)
    return isinstance(item, ResponseOutputMessage) and not item.model_extra
