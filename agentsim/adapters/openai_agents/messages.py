"""Converts between the Agents SDK's items and the log's messages."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from agents import ModelResponse
from agents import Usage as AgentsUsage
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.responses import (
    Response,
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
    ResponseReasoningItem,
)

from agentsim.adapters.common.translation import Prompt, output, said, settings_in
from agentsim.log.messages import Entry
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, capture
from agentsim.providers.codec import is_edited

_KEY = "openai_agents"
_TEXT_PARTS = {"input_text", "output_text", "text", "refusal"}


class FetchedResponse(NamedTuple):
    """Pairs the SDK's response with the OpenAI client's `raw` one, if that client was used."""

    response: ModelResponse
    raw: Any = None


def prompt(instructions: str | None, items: list[Any]) -> Prompt:
    return Prompt(instructions or "", items, None, entries)


def settings_of(sent: dict[str, Any]) -> dict[str, Any]:
    """Return the settings in `sent`, the variables of the SDK's function that sends a request."""
    settings = settings_in(vars(sent["model_settings"]), but=("retry", "extra_args"))
    if extra := sent["model_settings"].extra_args:  # The SDK makes up a cache key for each run.
        settings |= settings_in(extra, but=("prompt_cache_key",))
    if (schema := sent["output_schema"]) is not None and not schema.is_plain_text():
        settings["output_schema"] = schema.json_schema()
    for name in ("previous_response_id", "conversation_id", "prompt_config"):
        if sent[name] is not None:
            settings[name] = sent[name]
    return settings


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
                yield said(role, _content(item["content"]))
            else:
                value, name = _content(item["output"]), names.get(item["call_id"], "")
                yield output(item["call_id"], name, value, _reads_as_error(name, as_text(value)))
    if texts or calls:
        yield Reply("".join(texts) or None, calls)


def _reads_as_error(name: str, text: str) -> bool:
    """Recognize the SDK's own failures by their wording, since an item has no error flag."""
    return text.startswith((f"Tool '{name}' not found", "An error occurred", "Multiple handoffs"))


def _content(content: Any) -> Any:
    has_more = isinstance(content, list) and any(p.get("type") not in _TEXT_PARTS for p in content)
    return content if has_more else _text(content)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or part.get("refusal") or "" for part in content)
    return as_text(content)


def read(answer: FetchedResponse) -> Reply:
    """Return the reply to log. Its `data` keeps what `write` needs to rebuild the response."""
    response, raw = answer
    items, usage, tokens = response.output, response.usage, None
    parts = [p for item in items if isinstance(item, ResponseOutputMessage) for p in item.content]
    texts = [part.text if isinstance(part, ResponseOutputText) else part.refusal for part in parts]
    thoughts = [
        part.text
        for item in items
        if isinstance(item, ResponseReasoningItem)
        for part in item.summary or item.content or ()
    ]
    data: dict[str, Any] = {_KEY: [i.model_dump(mode="json", exclude_unset=True) for i in items]}
    if response.response_id is not None:
        data["response_id"] = response.response_id
    if usage.input_tokens or usage.output_tokens:
        details = usage.input_tokens_details
        tokens = Usage(
            usage.input_tokens,
            usage.output_tokens,
            cache_read_tokens=details.cached_tokens or None,
            cache_write_tokens=details.cache_write_tokens or None,
        )
    refused = any(not isinstance(part, ResponseOutputText) for part in parts)
    return Reply(
        "".join(texts) or None,
        _calls(items),
        tokens,
        data,
        model=getattr(raw, "model", None),
        finish_reason="refusal" if refused else _finish_reason(raw),
        reasoning="\n\n".join(thoughts) or None,
    )


def _finish_reason(raw: Any) -> Any:
    if choices := getattr(raw, "choices", None):
        return choices[0].finish_reason
    return getattr(getattr(raw, "incomplete_details", None), "reason", getattr(raw, "status", None))


def write(reply: Reply, response: ModelResponse | None) -> tuple[ModelResponse, bool]:
    """Return the SDK's response for `reply`, and whether it is still what its provider gave.

    This also applies the ids that its calls were given, and any edits to their arguments.
    """
    data = reply.data or {}
    items: list[Any]
    if response is not None:
        if [call.id for call in _calls(response.output)] == [call.id for call in reply.calls]:
            return response, True
        items = list(response.output)
    elif _KEY in data:
        # Like the OpenAI client, this lets through what a server has left out or added.
        items = Response.model_construct(output=capture(data[_KEY])).output
    else:
        items = [] if reply.text is None else [_message(reply.text)]
        items += [
            ResponseFunctionToolCall(type="function_call", name=c.name, arguments="{}", call_id="")
            for c in reply.calls
        ]
    calls, as_given = iter(reply.calls), _KEY in data
    for index, item in enumerate(items):
        if isinstance(item, ResponseFunctionToolCall):
            call = next(calls)
            items[index] = item = item.model_copy(update={"call_id": call.id})
            if is_edited(item.arguments, call):
                item.arguments, as_given = as_text(call.arguments), False
    usage = reply.usage or Usage()
    sent, received = usage.input_tokens or 0, usage.output_tokens or 0
    tokens = AgentsUsage(
        requests=1, input_tokens=sent, output_tokens=received, total_tokens=sent + received
    )
    return ModelResponse(items, tokens, data.get("response_id") if as_given else None), as_given


def _message(text: str) -> ResponseOutputMessage:
    """Return a message that no provider gave. The SDK leaves the fake id out of its requests."""
    content = ResponseOutputText(type="output_text", text=text, annotations=[])
    return ResponseOutputMessage(
        id=FAKE_RESPONSES_ID,
        type="message",
        role="assistant",
        status="completed",
        content=[content],
    )


def _calls(items: Sequence[Any]) -> list[ToolCall]:
    return [
        ToolCall(item.name, item.arguments, item.call_id)
        for item in items
        if isinstance(item, ResponseFunctionToolCall)
    ]
