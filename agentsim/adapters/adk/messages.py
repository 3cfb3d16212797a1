"""ADK's contents, and our messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from agentsim.adapters.common.chats import Entry, Output, Said, spec
from agentsim.log.chat import ToolSpec
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import capture

_KEY = "adk"
# ADK keeps the ids that have its prefix from the provider, which never gave them.
_GENERATED_ID = re.compile(r"(?:adk-)?(call_\d+)")


def gate_id(call_id: str | None) -> str | None:
    return match[1] if (match := _GENERATED_ID.fullmatch(call_id or "")) else call_id


def entries(contents: Sequence[types.Content]) -> Iterator[Entry]:
    for content in contents:
        parts = content.parts or []
        if content.role == "model":
            yield Reply(_text(parts), _calls(parts))
            continue
        for part in parts:
            if (result := part.function_response) is not None:
                value = result.response or {}
                failed = value.keys() == {"error"}
                plain = (
                    next(iter(value.values())) if failed or value.keys() == {"result"} else value
                )
                yield Output(gate_id(result.id), result.name or "", plain, failed)
        if (text := _text(parts)) is not None:
            yield Said("user", text)


def specs(request: LlmRequest) -> list[ToolSpec]:
    return [
        spec(
            declared.name or "",
            declared.description,
            declared.parameters_json_schema or _schema(declared.parameters),
        )
        for tool in request.config.tools or ()
        for declared in getattr(tool, "function_declarations", None) or ()
    ]


def hosted_names(request: LlmRequest) -> list[str]:
    return [
        name
        for tool in request.config.tools or ()
        if isinstance(tool, types.Tool)
        for name in sorted(tool.model_fields_set - {"function_declarations"})
        if getattr(tool, name) is not None
    ]


def _schema(schema: types.Schema | None) -> Any:
    return schema and schema.json_schema.model_dump(mode="json", exclude_none=True, by_alias=True)


def read(responses: list[LlmResponse]) -> Reply:
    whole = [response for response in responses if not response.partial]
    parts = [part for r in whole if r.content for part in r.content.parts or ()]
    if not parts and whole and whole[-1].error_code:
        raise RuntimeError(f"The model gave {whole[-1].error_code}: {whole[-1].error_message}")
    usage = next((r.usage_metadata for r in reversed(whole) if r.usage_metadata), None)
    tokens = Usage(usage.prompt_token_count, usage.candidates_token_count) if usage else None
    data = None
    if any(part.model_fields_set - {"text", "function_call"} for part in parts):
        data = {_KEY: [part.model_dump(mode="json", exclude_none=True) for part in parts]}
    return Reply(_text(parts), _calls(parts), tokens, data)


def write(reply: Reply, responses: list[LlmResponse] | None) -> list[LlmResponse]:
    """The responses for `reply`, whose calls may have been given ids, or been edited."""
    calls = iter(reply.calls)

    def updated(response: LlmResponse) -> LlmResponse:
        if response.partial or response.content is None:
            return response
        parts = [
            _as(next(calls), p) if p.function_call else p for p in response.content.parts or ()
        ]
        content = response.content.model_copy(update={"parts": parts})
        return response.model_copy(update={"content": content})

    return [updated(response) for response in responses or [_response(reply)]]


def _response(reply: Reply) -> LlmResponse:
    if reply.data and _KEY in reply.data:
        parts = [types.Part.model_validate(part) for part in reply.data[_KEY]]
    else:
        parts = [] if reply.text is None else [types.Part(text=reply.text)]
        parts += [types.Part(function_call=types.FunctionCall(name=c.name)) for c in reply.calls]
    usage = reply.usage or Usage()
    return LlmResponse(
        content=types.Content(role="model", parts=parts),
        usage_metadata=types.GenerateContentResponseUsageMetadata(
            prompt_token_count=usage.input_tokens or 0,
            candidates_token_count=usage.output_tokens or 0,
        ),
    )


def _as(call: ToolCall, part: types.Part) -> types.Part:
    assert part.function_call is not None
    generated = call.id != part.function_call.id and _GENERATED_ID.fullmatch(str(call.id))
    update = {
        "id": f"adk-{call.id}" if generated else call.id,
        "args": capture(call.arguments) if isinstance(call.arguments, dict) else {},
    }
    return part.model_copy(update={"function_call": part.function_call.model_copy(update=update)})


def _text(parts: Sequence[types.Part]) -> str | None:
    return "".join(part.text for part in parts if part.text and not part.thought) or None


def _calls(parts: Sequence[types.Part]) -> list[ToolCall]:
    calls = [part.function_call for part in parts if part.function_call]
    return [ToolCall(call.name or "", call.args, gate_id(call.id)) for call in calls]
