"""OpenAI's Chat Completions, in the shapes that the many compatible servers really send."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, as_message
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import as_text, capture
from agentsim.providers.chat_chunks import joined_chunks
from agentsim.providers.codec import (
    Codec,
    Data,
    Sent,
    is_edited,
    name_after,
    opening_with,
    spec,
    tokens_of,
    usage_of,
    without,
)
from agentsim.providers.gemini import NO_SIGNATURE
from agentsim.providers.settings import with_settings


class ChatCompletions(Codec):
    name, endings, items_field = "chat_completions", ("/chat/completions",), "messages"

    def sent(self, url: str, body: Data) -> Sent:
        items, instructions = body.get("messages", ()), ""
        match items[0] if items else None:
            case {"role": "system", "content": str(text), **more} if text and not more:
                instructions, items = text, items[1:]
        model = body.get("model") or name_after("/deployments/", url)
        settings = without(body, "model", "messages", "tools")
        return Sent(model, instructions, items, body.get("tools") or (), settings)

    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        return [dict(capture(item)) for item in items]

    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        for tool in declared:
            if (inner := tool.get("function") or tool.get("custom")) is None:
                yield str(tool.get("type"))
            else:
                yield spec(inner["name"], inner.get("description"), inner.get("parameters"))

    def read(self, whole: Data) -> Reply:
        choice = whole["choices"][0]
        message, tokens = choice["message"], None
        if isinstance(usage := whole.get("usage"), dict):
            details = usage.get("prompt_tokens_details")
            details = details if isinstance(details, dict) else {}
            counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
            tokens = usage_of(*counts, *map(details.get, ("cached_tokens", "cache_write_tokens")))
        calls = []
        for call in _calls_in(message):
            holder, field = _arguments_in(call)
            arguments, key = holder.get(field), str(call.get("id") or "") or None
            calls.append(ToolCall(holder.get("name") or "", arguments or {}, key))
        content = message.get("content")
        thought = message.get("reasoning_content") or message.get("reasoning")
        return Reply(
            _text_of(content) or message.get("refusal") or None,
            calls,
            tokens,
            model=whole.get("model") or None,
            finish_reason="refusal" if message.get("refusal") else choice.get("finish_reason"),
            reasoning=thought if isinstance(thought, str) else _thought_of(content),
        )

    def assembled(self, events: Sequence[Data]) -> Data:
        return joined_chunks(events)

    def ends_reply(self, event: Data) -> bool:
        return any(choice.get("finish_reason") for choice in event.get("choices") or ())

    def text_in(self, event: Data) -> str | None:
        delta = _delta_in(event)
        return _text_of(delta.get("content")) or delta.get("refusal")

    def has_call(self, event: Data) -> bool:
        return bool(_calls_in(_delta_in(event)))

    def error_in(self, data: Data) -> Any:
        failed = [c for c in data.get("choices") or () if c.get("finish_reason") == "error"]
        return super().error_in(data) or next((c.get("error") or c for c in failed), None)

    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        message = as_message(reply)
        if reply.calls:
            message["tool_calls"][0] |= unsigned_call(model)
        ending, (sent, got) = "tool_calls" if reply.calls else "stop", tokens_of(reply)
        return {
            "id": f"chatcmpl-{key}",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got},
        }

    def set_arguments(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        for given, call in zip(_calls_in(whole["choices"][0]["message"]), calls, strict=True):
            holder, field = _arguments_in(given)
            if is_edited(holder.get(field) or {}, call):
                holder[field] = as_text(call.arguments)

    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        head = without(whole, "usage") | {"object": "chat.completion.chunk"}
        for choice in whole["choices"]:
            message, rest = choice["message"], without(choice, "message")
            calls = enumerate(message.get("tool_calls") or ())
            deltas = [without(message, "tool_calls")]
            deltas += [{"tool_calls": [call | {"index": index}]} for index, call in calls]
            for delta in deltas:
                piece = {"index": choice.get("index", 0), "delta": delta, "finish_reason": None}
                yield head | {"choices": [piece]}
            yield head | {"choices": [rest | {"delta": {}}]}
        # A loop that did not ask for this chunk may take a choice for granted.
        if whole.get("usage") and (body.get("stream_options") or {}).get("include_usage"):
            yield head | {"choices": [], "usage": whole["usage"]}

    def with_instructions(self, body: Data, text: str) -> Data:
        items = list(body["messages"])
        if (changed := opening_with(items, text)) is None:
            changed = [{"role": "system", "content": text}, *items] if text else items
        return body | {"messages": changed}

    def with_settings(self, body: Mapping[str, Any], settings: Mapping[str, Any]) -> Data:
        has_newer_name = "max_completion_tokens" in body
        paths = {"max_tokens": ("max_completion_tokens",)} if has_newer_name else {}
        return with_settings(body, settings, paths)


def unsigned_call(model: str) -> Data:
    """Return what a call that `model` did not make needs, for its server to take it back."""
    placeholder = {"google": {"thought_signature": NO_SIGNATURE.decode()}}
    return {"extra_content": placeholder} if model.startswith("gemini") else {}


def _delta_in(event: Data) -> Data:
    choice = (event.get("choices") or [{}])[0]
    return choice.get("delta") or choice.get("message") or {}


def _calls_in(message: Data) -> list[Data]:
    older = [{"function": message["function_call"]}] if message.get("function_call") else []
    return message.get("tool_calls") or older


def _arguments_in(call: Data) -> tuple[Data, str]:
    if call.get("custom"):
        return call["custom"], "input"
    return call.get("function") or {}, "arguments"


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or part.get("refusal") or "" for part in content)
    return "" if content is None else as_text(content)


def _thought_of(content: Any) -> str | None:
    """Mistral has its thinking among the parts of the content."""
    parts = content if isinstance(content, list) else ()
    return "".join(_text_of(part.get("thinking")) for part in parts) or None
