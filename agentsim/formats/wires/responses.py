"""OpenAI's Responses API."""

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
from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, capture

_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_ENDS = ("response.completed", "response.incomplete")


class Responses(Wire):
    name, endings = "responses", ("/responses",)

    def sent(self, url: str, body: Data) -> Sent:
        settings = without(body, "model", "instructions", "input", "tools")
        instructions, tools = body.get("instructions") or "", body.get("tools") or ()
        return Sent(body.get("model"), instructions, items_in(body), tools, settings)

    def with_instructions(self, body: Data, text: str) -> Data:
        items = None if body.get("instructions") else opening_with(items_in(body), text)
        return body | ({"input": items} if items else {"instructions": text})

    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        texts: list[str] = []
        calls: list[ToolCall] = []
        names: dict[str | None, str] = {}
        for item in map(capture, items):
            kind, role = item.get("type") or "", item.get("role")
            if kind in _ARGUMENTS:
                calls.append(_call(item))
                names[item["call_id"]] = item["name"]
            elif role == "assistant":
                texts.append(as_text(content_of(item["content"])))
            elif role or kind.removesuffix("_output") in _ARGUMENTS:
                if texts or calls:
                    yield Reply("".join(texts) or None, calls)
                    texts, calls = [], []
                if role:
                    yield Said(role, content_of(item["content"]))
                else:
                    key = item["call_id"]
                    yield Output(key, names.get(key, ""), content_of(item["output"]), False)
        if texts or calls:
            yield Reply("".join(texts) or None, calls)

    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        for tool in declared:
            if tool.get("type") in ("function", "custom"):
                yield spec(tool["name"], tool.get("description"), tool.get("parameters"))
            elif tool.get("type") == "namespace":
                yield from self.tools(tool["tools"])
            else:
                yield str(tool.get("server_label") or tool.get("type"))

    def read(self, whole: Data) -> Reply:
        items, tokens = whole["output"], None
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        thoughts = [
            part["text"]
            for item in items
            if item["type"] == "reasoning"
            for part in item.get("summary") or item.get("content") or ()
        ]
        if usage := whole.get("usage"):
            details = usage.get("input_tokens_details") or {}
            tokens = Usage(
                usage.get("input_tokens"),
                usage.get("output_tokens"),
                cache_read_tokens=details.get("cached_tokens") or None,
                cache_write_tokens=details.get("cache_write_tokens") or None,
            )
        ending = (whole.get("incomplete_details") or {}).get("reason") or whole.get("status")
        return Reply(
            as_text(content_of(parts)) or None,
            [_call(item) for item in items if item["type"] in _ARGUMENTS],
            tokens,
            model=whole.get("model"),
            finish_reason="refusal" if any("refusal" in part for part in parts) else ending,
            reasoning="\n\n".join(thoughts) or None,
        )

    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        output: list[Data] = []
        if reply.text is not None:
            text = {"type": "output_text", "text": reply.text, "annotations": []}
            output.append(
                {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": [text]}
            )
        output += [
            {"type": "function_call", "name": call.name, "arguments": "{}"} for call in reply.calls
        ]
        usage = reply.usage or Usage()
        sent, got = usage.input_tokens or 0, usage.output_tokens or 0
        return {
            "id": f"resp_{key}",
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": "completed",
            "output": [item | {"status": "completed"} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": sent,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": got,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": sent + got,
            },
        }

    def set_calls(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        made = [item for item in whole["output"] if item["type"] in _ARGUMENTS]
        for item, call in zip(made, calls, strict=True):
            item["call_id"], field = call.id, _ARGUMENTS[item["type"]]
            if is_edited(item[field], call):
                item[field] = as_text(call.arguments)

    def assembled(self, events: Sequence[Data]) -> Data | None:
        if (end := next((e for e in reversed(events) if e.get("type") in _ENDS), None)) is None:
            return None
        done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
        return {**end["response"], "output": end["response"].get("output") or done}

    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        begun: Data = whole | {"status": "in_progress", "output": [], "usage": None}
        events: list[tuple[str, Data]]
        events = [(kind, {"response": begun}) for kind in ("created", "in_progress")]
        for index, item in enumerate(whole["output"]):
            events += [(kind, {"output_index": index} | more) for kind, more in _stream(item)]
        ending = "incomplete" if whole.get("status") == "incomplete" else "completed"
        for number, (kind, fields) in enumerate([*events, (ending, {"response": whole})]):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def text_in(self, event: Data) -> str | None:
        return event.get("delta") if event.get("type") == "response.output_text.delta" else None


def items_in(body: Data) -> list[Any]:
    given = body.get("input") or ()
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def _call(item: Data) -> ToolCall:
    return ToolCall(item["name"], item[_ARGUMENTS[item["type"]]], item.get("call_id"))


def _stream(item: Data) -> Iterator[tuple[str, Data]]:
    of, kind = {"item_id": item.get("id") or item.get("call_id")}, item["type"]
    if kind in _ARGUMENTS:
        field = _ARGUMENTS[kind]
        yield "output_item.added", {"item": item | {field: ""}}
        yield f"{kind}_{field}.delta", of | {"delta": item[field]}
        yield f"{kind}_{field}.done", of | {field: item[field], "name": item["name"]}
    elif kind == "message":
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        for index, part in enumerate(item["content"]):
            field, place = "text" if "text" in part else "refusal", of | {"content_index": index}
            yield "content_part.added", place | {"part": part | {field: ""}}
            yield f"{part['type']}.delta", place | {"delta": part[field], "logprobs": []}
            yield f"{part['type']}.done", place | {field: part[field], "logprobs": []}
            yield "content_part.done", place | {"part": part}
    elif kind == "reasoning":
        yield "output_item.added", {"item": item | {"summary": []}}
        for index, part in enumerate(item.get("summary") or ()):
            place = of | {"summary_index": index}
            yield "reasoning_summary_part.added", place | {"part": part | {"text": ""}}
            yield "reasoning_summary_text.delta", place | {"delta": part["text"]}
            yield "reasoning_summary_text.done", place | {"text": part["text"]}
            yield "reasoning_summary_part.done", place | {"part": part}
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}
