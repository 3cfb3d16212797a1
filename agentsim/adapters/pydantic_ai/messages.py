"""Pydantic AI's messages, and ours."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    RequestUsage,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from agentsim.adapters.common.chats import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall, Usage

_KEY = "pydantic_ai"


def entries(messages: Sequence[Any]) -> Iterator[Entry]:
    if instructions := messages and getattr(messages[-1], "instructions", None):
        yield Said("system", instructions)
    for message in messages:
        if isinstance(message, ModelResponse):
            yield Reply(message.text, _calls(message))
            continue
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                failed = part.outcome not in ("success", "skipped")
                value = part.model_response_str(wrap_if_error=False) if failed else part.content
                yield Output(part.tool_call_id, part.tool_name, value, failed)
            elif (content := getattr(part, "content", None)) is not None:
                yield Said("user" if isinstance(part, UserPromptPart) else "system", str(content))


def hosted_names(native_tools: Sequence[Any]) -> list[str]:
    names = [getattr(t, "kind", None) or getattr(t, "__name__", "native") for t in native_tools]
    # Every agent has this one, and it only lists other tools.
    return [str(name) for name in names if name != "tool_search"]


def read(response: ModelResponse) -> Reply:
    usage, data = response.usage, None
    if not all(_is_plain(part) for part in response.parts):
        data = {_KEY: ModelMessagesTypeAdapter.dump_python([response], mode="json")}
    tokens = Usage(usage.input_tokens, usage.output_tokens) if usage.has_values() else None
    return Reply(response.text, _calls(response), tokens, data)


def write(reply: Reply, response: ModelResponse | None) -> ModelResponse:
    """The response for `reply`, whose calls may have been given ids, or been edited."""
    if response is not None and [c.id for c in _calls(response)] == [c.id for c in reply.calls]:
        return response
    if response is None and reply.data and _KEY in reply.data:
        (saved,) = ModelMessagesTypeAdapter.validate_python(reply.data[_KEY])
        response = saved if isinstance(saved, ModelResponse) else None
    if response is None:
        text = [TextPart(reply.text)] if reply.text is not None else []
        usage = reply.usage or Usage()
        response = ModelResponse(
            [*text, *(ToolCallPart(call.name) for call in reply.calls)],
            usage=RequestUsage(
                input_tokens=usage.input_tokens or 0, output_tokens=usage.output_tokens or 0
            ),
        )
    calls = iter(reply.calls)
    parts = [_as(next(calls), p) if isinstance(p, ToolCallPart) else p for p in response.parts]
    return dataclasses.replace(response, parts=parts)


def _as(call: ToolCall, part: ToolCallPart) -> ToolCallPart:
    return dataclasses.replace(part, args=call.arguments, tool_call_id=str(call.id))


def _calls(response: ModelResponse) -> list[ToolCall]:
    return [ToolCall(part.tool_name, part.args, part.tool_call_id) for part in response.tool_calls]


def _is_plain(part: Any) -> bool:
    return type(part) in (TextPart, ToolCallPart) and not (part.id or part.provider_details)
