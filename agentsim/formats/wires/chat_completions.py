"""OpenAI's Chat Completions, which many other servers speak too."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentsim.formats.wires.wire import (
    Data,
    Sent,
    Wire,
    content_of,
    is_edited,
    opening_with,
    spec,
    without,
)
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, capture

_WHOLE_IN_EACH = ("role", "id", "type", "name")  # A server may repeat these in every chunk.


class ChatCompletions(Wire):
    name, endings = "chat_completions", ("/chat/completions",)

    def sent(self, url: str, body: Data) -> Sent:
        items, instructions = list(body.get("messages", ())), ""
        match items[0] if items else None:
            case {"role": "system", "content": str(text), **more} if text and not more:
                instructions, items = text, items[1:]
        settings = without(body, "model", "messages", "tools")
        return Sent(body.get("model"), instructions, items, body.get("tools") or (), settings)

    def with_instructions(self, body: Data, text: str) -> Data:
        items = list(body["messages"])
        first = {"role": "system", "content": text}
        return body | {"messages": opening_with(items, text) or [first, *items]}

    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        return map(capture, items)

    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        for tool in declared:
            if (inner := tool.get("function") or tool.get("custom")) is None:
                yield str(tool.get("type"))
            else:
                yield spec(inner["name"], inner.get("description"), inner.get("parameters"))

    def read(self, whole: Data) -> Reply:
        choice = whole["choices"][0]
        message, tokens = choice["message"], None
        if usage := whole.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or None
            counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
            tokens = Usage(*counts, cache_read_tokens=cached)
        calls = []
        for call in message.get("tool_calls") or ():
            holder, field = _arguments_in(call)
            calls.append(ToolCall(holder["name"], holder.get(field) or {}, call.get("id")))
        text = message.get("content") or message.get("refusal")
        return Reply(
            as_text(content_of(text)) if text else None,
            calls,
            tokens,
            model=whole.get("model"),
            finish_reason="refusal" if message.get("refusal") else choice.get("finish_reason"),
            reasoning=message.get("reasoning_content") or message.get("reasoning"),
        )

    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        message: Data = {"role": "assistant", "content": reply.text}
        if reply.calls:
            message["tool_calls"] = [
                {"type": "function", "function": {"name": call.name, "arguments": "{}"}}
                for call in reply.calls
            ]
        ending = "tool_calls" if reply.calls else "stop"
        usage = reply.usage or Usage()
        sent, got = usage.input_tokens or 0, usage.output_tokens or 0
        return {
            "id": f"chatcmpl-{key}",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got},
        }

    def set_calls(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        made = whole["choices"][0]["message"].get("tool_calls") or ()
        for given, call in zip(made, calls, strict=True):
            given["id"] = call.id
            holder, field = _arguments_in(given)
            if is_edited(holder.get(field) or {}, call):
                holder[field] = as_text(call.arguments)

    def assembled(self, events: Sequence[Data]) -> Data | None:
        whole: Data = {}
        choices: dict[int, Data] = {}
        for event in events:
            whole |= {name: value for name, value in event.items() if value or name not in whole}
            for piece in event.get("choices") or ():
                index = piece.get("index", 0)
                choice = choices.setdefault(index, {"index": index, "message": {"content": None}})
                _add(choice["message"], piece.get("delta") or {})
                _add(choice, without(piece, "index", "delta", "finish_reason"))
                choice["finish_reason"] = piece.get("finish_reason") or choice.get("finish_reason")
        if not choices or not all(choice["finish_reason"] for choice in choices.values()):
            return None
        for choice in choices.values():
            choice["message"].setdefault("role", "assistant")
            for call in choice["message"].get("tool_calls") or ():
                call.pop("index", None)
        return whole | {"object": "chat.completion", "choices": list(choices.values())}

    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        head = without(whole, "usage") | {"object": "chat.completion.chunk"}
        for choice in whole["choices"]:
            message, rest = choice["message"], without(choice, "message")
            calls = enumerate(message.get("tool_calls") or ())
            deltas = [without(message, "tool_calls")]
            deltas += [{"tool_calls": [call | {"index": index}]} for index, call in calls]
            for delta in deltas:
                piece = {"index": choice["index"], "delta": delta, "finish_reason": None}
                yield head | {"choices": [piece]}
            yield head | {"choices": [rest | {"delta": {}}]}
        # A loop that did not ask for this chunk may take a choice for granted.
        if whole.get("usage") and (body.get("stream_options") or {}).get("include_usage"):
            yield head | {"choices": [], "usage": whole["usage"]}

    def text_in(self, event: Data) -> str | None:
        match event:
            case {"choices": [{"delta": {"content": str(text)}}, *_]}:
                return text
        return None


def _arguments_in(call: Data) -> tuple[Data, str]:
    return (call["custom"], "input") if call.get("custom") else (call["function"], "arguments")


def _add(whole: Data, delta: Data) -> None:
    for name, value in delta.items():
        known = whole.get(name)
        if value is None:
            continue
        if isinstance(value, dict):
            _add(whole.setdefault(name, {}), value)
        elif name == "tool_calls":
            calls = whole.setdefault(name, [])
            for piece in value:
                index = piece.get("index", len(calls))
                if (call := next((c for c in calls if c["index"] == index), None)) is None:
                    calls.append(call := {"index": index})
                _add(call, piece)
        elif known and isinstance(value, str | list):
            whole[name] = known if name in _WHOLE_IN_EACH else known + value
        else:
            whole[name] = value
