"""Converts between Pydantic AI's messages and the log's messages."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    RequestUsage,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from agentsim.adapters.common.translation import Prompt, copied, output, said
from agentsim.log.messages import Entry
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import capture
from agentsim.providers.codec import is_edited

_KEY = "pydantic_ai"
# The run puts these fields on a response. They are not the provider's, so they are not logged.
_RUN_FIELDS = {0: {"timestamp", "request_timestamp", "duration", "run_id", "conversation_id"}}


def prompt(messages: Sequence[Any]) -> Prompt:
    instructions = getattr(messages[-1], "instructions", None) if messages else None
    return Prompt(instructions or "", messages, _fingerprint, entries)


def _fingerprint(message: Any) -> list[Any]:
    """Return plain values by which to notice an edit to a message."""
    return [*map(vars, message.parts)]


def entries(messages: Sequence[Any]) -> Iterator[Entry]:
    for message in messages:
        if isinstance(message, ModelResponse):
            yield Reply(message.text, copied(_calls(message)))
            continue
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                failed = part.outcome not in ("success", "skipped")
                value = part.model_response_str(wrap_if_error=False) if failed else part.content
                yield output(part.tool_call_id, part.tool_name, value, failed)
            elif isinstance(part, UserPromptPart):
                yield said("user", part.content)
            elif (content := getattr(part, "content", None)) is not None:
                yield said("system" if part.part_kind == "system-prompt" else "user", content)


def settings_of(given: dict[str, Any], parameters: Any) -> dict[str, Any]:
    if parameters.output_tools:
        schemas = {tool.name: tool.parameters_json_schema for tool in parameters.output_tools}
        given["output_tools"] = schemas
    if parameters.output_object is not None:
        given["output_schema"] = parameters.output_object.json_schema
    return given


def hosted_names(native_tools: Sequence[Any]) -> list[str]:
    names = [getattr(t, "kind", None) or getattr(t, "__name__", "native") for t in native_tools]
    # Every agent has this one, and it only lists other tools.
    return [str(name) for name in names if name != "tool_search"]


def text_in(event: object) -> str:
    match event:
        case PartStartEvent(part=TextPart(content=text)):
            return text
        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
    return ""


def read(response: ModelResponse) -> Reply:
    """Return the reply to log. Its `data` keeps what `write` needs to rebuild the response."""
    saved = ModelMessagesTypeAdapter.dump_python(
        [response], mode="json", exclude=_RUN_FIELDS, exclude_none=True
    )
    if not {"@", "?"}.isdisjoint(response.provider_url or ""):  # It may hold a key.
        del saved[0]["provider_url"]
    usage, tokens = response.usage, None
    if usage.has_values():
        tokens = Usage(
            usage.input_tokens,
            usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens or None,
            cache_write_tokens=usage.cache_write_tokens or None,
        )
    return Reply(
        response.text,
        _calls(response),
        tokens,
        {_KEY: saved},
        model=response.model_name,
        finish_reason=response.finish_reason,
        reasoning=response.thinking,
    )


def write(reply: Reply, response: ModelResponse | None) -> ModelResponse:
    """Return Pydantic AI's response for `reply`.

    This also applies the ids that its calls were given, and any edits to their arguments.
    """
    if response is not None and [c.id for c in _calls(response)] == [c.id for c in reply.calls]:
        return response
    if response is None and reply.data and _KEY in reply.data:
        (saved,) = ModelMessagesTypeAdapter.validate_python(capture(reply.data[_KEY]))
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
    calls, parts, edited = iter(reply.calls), list(response.parts), False
    for index, part in enumerate(parts):
        if isinstance(part, ToolCallPart):
            call = next(calls)
            parts[index] = part = dataclasses.replace(part, tool_call_id=str(call.id))
            if is_edited(part.args, call):
                part.args, edited = capture(call.arguments), True
    # A provider that keeps the conversation has this reply as it was.
    known_as = None if edited else response.provider_response_id
    return dataclasses.replace(response, parts=parts, provider_response_id=known_as)


def _calls(response: ModelResponse) -> list[ToolCall]:
    return [ToolCall(part.tool_name, part.args, part.tool_call_id) for part in response.tool_calls]
