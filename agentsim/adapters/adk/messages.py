"""Converts between ADK's contents and the log's messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.utils.content_utils import SKIP_THOUGHT_SIGNATURE_VALIDATOR
from google.genai import types

from agentsim.adapters.common.translation import Offered, Prompt, copied, output, said, settings_in
from agentsim.log.messages import Entry
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import capture
from agentsim.providers.codec import is_edited

_KEY = "adk_responses"
_PARTS = "adk"  # Format 1 kept only a reply's parts.
# An id that we generate gets the prefix "adk-", so that ADK does not send it to the provider.
_GENERATED_ID = re.compile(r"(?:adk-)?(call_\d+)")


def logged_id(call_id: str | None) -> str | None:
    """Return a call's id as the log has it, without the prefix that `write` adds."""
    return match[1] if (match := _GENERATED_ID.fullmatch(call_id or "")) else call_id


def prompt(request: LlmRequest) -> Prompt:
    instructions = _instructions(request.config.system_instruction)
    return Prompt(instructions, request.contents, _fingerprint, entries)


def _fingerprint(content: types.Content) -> list[Any]:
    """Return plain values by which to notice an edit. ADK's own objects are slow to compare."""
    parts = content.parts or ()
    return [content.role, *(vars(p.function_call or p.function_response or p) for p in parts)]


def _instructions(given: Any) -> str:
    if isinstance(given, list):
        return "\n".join(map(_instructions, given))
    if isinstance(given, types.Content):
        return _text(given.parts or []) or ""
    return (given.text if isinstance(given, types.Part) else given) or ""


def settings_of(request: LlmRequest) -> dict[str, Any]:
    return settings_in(
        vars(request.config), ("system_instruction", "tools", "http_options", "labels")
    )


def entries(contents: Sequence[types.Content]) -> Iterator[Entry]:
    for content in contents:
        parts = content.parts or []
        if content.role == "model":
            yield Reply(_text(parts), copied(_calls(parts)))
            continue
        for part in parts:
            if (result := part.function_response) is not None:
                name = field_of_result(value := result.response or {})
                plain = value[name] if name else value
                yield output(logged_id(result.id), result.name or "", plain, name == "error")
        if any(part.inline_data or part.file_data for part in parts):
            yield said("user", [_dump(part) for part in parts if not part.function_response])
        elif (text := _text(parts)) is not None:
            yield said("user", text)


def field_of_result(response: dict[str, Any]) -> str | None:
    """Return the one field in which ADK has wrapped a tool's value or error, if it has."""
    return next((name for name in ("error", "result") if response.keys() == {name}), None)


def offered(request: LlmRequest) -> list[Offered]:
    return [
        (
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


def _dump(thing: Any) -> Any:
    return thing.model_dump(mode="json", exclude_none=True, fallback=capture)


def read(responses: list[LlmResponse]) -> Reply:
    """Return the reply to log. Its `data` keeps what `write` needs to rebuild the response."""
    whole = [response for response in responses if not response.partial]
    parts = [part for r in whole if r.content for part in r.content.parts or ()]
    last, tokens = whole[-1] if whole else LlmResponse(), None
    if usage := next((r.usage_metadata for r in reversed(whole) if r.usage_metadata), None):
        tokens = Usage(
            usage.prompt_token_count,
            _output_tokens(usage),
            cache_read_tokens=usage.cached_content_token_count,
        )
    ending = last.finish_reason or last.error_code
    return Reply(
        _text(parts),
        _calls(parts),
        tokens,
        {_KEY: [*map(_dump, whole)]},
        model=last.model_version,
        finish_reason=getattr(ending, "value", ending),
        reasoning="".join(part.text for part in parts if part.text and part.thought) or None,
    )


def _output_tokens(usage: types.GenerateContentResponseUsageMetadata) -> int | None:
    made, thought = usage.candidates_token_count, usage.thoughts_token_count
    # Gemini counts thoughts apart. ADK's OpenAI models do not, which only their total shows.
    if not thought or usage.total_token_count == (usage.prompt_token_count or 0) + (made or 0):
        return made
    return (made or 0) + thought


def write(reply: Reply, responses: list[LlmResponse] | None, model: str) -> list[LlmResponse]:
    """Return ADK's responses for `reply`.

    This also applies the ids that its calls were given, and any edits to their arguments.
    """
    calls = iter(reply.calls)

    def updated(response: LlmResponse) -> LlmResponse:
        if response.partial or response.content is None or not reply.calls:
            return response
        parts, change = list(response.content.parts or ()), dict[str, Any]()
        for index, part in enumerate(parts):
            if (asked := part.function_call) is not None:
                call = next(calls)
                generated = call.id != asked.id and _GENERATED_ID.fullmatch(str(call.id))
                asked = asked.model_copy(update={"id": f"adk-{call.id}" if generated else call.id})
                if responses is None and is_edited(asked.args, call):
                    asked.args = capture(call.arguments) if isinstance(call.arguments, dict) else {}
                    change["interaction_id"] = None  # The provider has the reply as it was.
                parts[index] = part.model_copy(update={"function_call": asked})
        change["content"] = response.content.model_copy(update={"parts": parts})
        return response.model_copy(update=change)

    return [*map(updated, _recorded(reply, model) if responses is None else responses)]


def _recorded(reply: Reply, model: str) -> list[LlmResponse]:
    """Rebuild the responses from the log, or make one for a reply that ADK did not give."""
    data = capture(reply.data or {})
    if _KEY in data:
        return [LlmResponse.model_validate(response) for response in data[_KEY]]
    if _PARTS in data:
        parts = [types.Part.model_validate(part) for part in data[_PARTS]]
    else:
        parts = [
            types.Part(function_call=types.FunctionCall(name=c.name, args={})) for c in reply.calls
        ]
        if parts and "gemini" in model:  # It refuses a step whose first call has no signature.
            parts[0].thought_signature = SKIP_THOUGHT_SIGNATURE_VALIDATOR
        parts[:0] = [] if reply.text is None else [types.Part(text=reply.text)]
    usage = reply.usage or Usage()
    tokens = types.GenerateContentResponseUsageMetadata(
        prompt_token_count=usage.input_tokens or 0, candidates_token_count=usage.output_tokens or 0
    )
    return [LlmResponse(content=types.Content(role="model", parts=parts), usage_metadata=tokens)]


def _text(parts: Sequence[types.Part]) -> str | None:
    return "".join(part.text for part in parts if part.text and not part.thought) or None


def _calls(parts: Sequence[types.Part]) -> list[ToolCall]:
    calls = [part.function_call for part in parts if part.function_call]
    return [ToolCall(call.name or "", call.args, logged_id(call.id)) for call in calls]
