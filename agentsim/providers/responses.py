"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import as_text, capture
from agentsim.providers.codec import (
    Codec,
    Data,
    Sent,
    cannot_change,
    content_of,
    is_edited,
    only,
    opening_with,
    spec,
    tokens_of,
    usage_of,
    without,
)
from agentsim.providers.settings import Paths

_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_ENDS = ("response.completed", "response.incomplete")
_PREVIOUS = "previous_response_id"


class Responses(Codec):
    name, endings, items_field = "responses", ("/responses",), "input"
    previous_field = (_PREVIOUS,)
    setting_paths: ClassVar[Paths] = {"max_tokens": ("max_output_tokens",)}

    def is_request(self, url: str, body: Data) -> bool:
        is_stored = isinstance(body.get("prompt"), dict) or _PREVIOUS in body
        return is_stored or ("model" in body and isinstance(body.get("input", ""), str | list))

    def sent(self, url: str, body: Data) -> Sent:
        settings = without(body, "model", "instructions", "input", "tools")
        instructions, tools = body.get("instructions") or "", body.get("tools") or ()
        return Sent(body.get("model"), instructions, items_in(body), tools, settings)

    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        texts: list[str] = []
        calls: list[ToolCall] = []
        names: dict[str | None, str] = {}
        for item in map(capture, items):
            kind, role = item.get("type") or "", item.get("role")
            if kind in _ARGUMENTS:
                calls.append(_call(item))
                names[item.get("call_id")] = item["name"]
            elif role == "assistant":
                texts.append(as_text(content_of(item.get("content") or "")))
            elif role or kind.removesuffix("_output") in _ARGUMENTS:
                if texts or calls:
                    yield Reply("".join(texts) or None, calls)
                    texts, calls = [], []
                if role:
                    yield Said(role, content_of(item.get("content") or ""))
                else:
                    key = item.get("call_id")
                    yield Output(key, names.get(key, ""), content_of(item.get("output")), False)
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
        items, tokens = whole["output"] or [], None
        parts = [part for item in _of_kind(items, "message") for part in _parts_of(item)]
        thoughts = [
            part.get("text") or ""
            for item in _of_kind(items, "reasoning")
            for part in item.get("summary") or _parts_of(item)
        ]
        if usage := whole.get("usage"):
            details = usage.get("input_tokens_details") or {}
            counts = usage.get("input_tokens"), usage.get("output_tokens")
            tokens = usage_of(*counts, *map(details.get, ("cached_tokens", "cache_write_tokens")))
        ending = (whole.get("incomplete_details") or {}).get("reason") or whole.get("status")
        return Reply(
            "".join(part.get("text") or part.get("refusal") or "" for part in parts) or None,
            [_call(item) for item in _of_kind(items, *_ARGUMENTS)],
            tokens,
            model=whole.get("model"),
            finish_reason="refusal" if any(part.get("refusal") for part in parts) else ending,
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
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": as_text(call.arguments),
            }
            for call in reply.calls
        ]
        sent, got = tokens_of(reply)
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

    def set_arguments(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        for item, call in zip(_of_kind(whole["output"], *_ARGUMENTS), calls, strict=True):
            if is_edited(item.get(field := _ARGUMENTS[item["type"]]), call):
                item[field] = as_text(call.arguments)

    def assembled(self, events: Sequence[Data]) -> Data:
        last: Data = next((e["response"] for e in reversed(events) if "response" in e), {})
        items = [event["item"] for event in _of_kind(events, "response.output_item.done")]
        if not _of_kind(items, "message") and (
            text := "".join(self.text_in(e) or "" for e in events)
        ):
            part = {"type": "output_text", "text": text, "annotations": []}
            items.append({"type": "message", "role": "assistant", "content": [part]})
        return {**last, "output": last.get("output") or items}

    def ends_reply(self, event: Data) -> bool:
        return event.get("type") in _ENDS

    def has_call(self, event: Data) -> bool:
        items = [event.get("item") or {}, *(event.get("response", {}).get("output") or ())]
        return bool(_of_kind(items, *_ARGUMENTS))

    def error_in(self, data: Data) -> Any:
        whole = data.get("response") or data
        failed = {"message": "The response failed."} if whole.get("status") == "failed" else None
        return super().error_in(whole) or failed

    def is_in_background(self, whole: Data) -> bool:
        return whole.get("status") in ("queued", "in_progress")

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

    def with_instructions(self, body: Data, text: str) -> Data:
        items = None if body.get("instructions") else opening_with(items_in(body), text)
        return body | ({"input": items} if items is not None else {"instructions": text})

    def check_instructions(self, url: str, body: Data, had_any: bool) -> None:
        if body.get("prompt") and not had_any:
            why = "its own are in a stored prompt, which the request only names"
            raise cannot_change("other instructions", why)

    def is_kept(self, body: Data) -> bool:
        return body.get("store") is not False

    def items_of_reply(self, whole: Data, is_the_servers: bool) -> list[Any]:
        # An id would have the server look for the item among its own.
        return [
            item if is_the_servers or item.get("type") == "reasoning" else without(item, "id")
            for item in whole["output"] or ()
        ]

    def starting_from(self, first: Data, earlier: list[Any], body: Data) -> Data:
        items = [*earlier, *items_in(body)]
        return without(body, _PREVIOUS) | only(first, _PREVIOUS) | {"input": items}


def items_in(body: Data) -> list[Any]:
    given = body.get("input") or ()
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def _call(item: Data) -> ToolCall:
    return ToolCall(item["name"], item.get(_ARGUMENTS[item["type"]]), item.get("call_id"))


def _of_kind(items: Sequence[Data], *kinds: str) -> list[Data]:
    return [item for item in items if item.get("type") in kinds]


def _parts_of(item: Data) -> list[Data]:
    content = item.get("content") or []
    return [{"type": "output_text", "text": content}] if isinstance(content, str) else content


def _stream(item: Data) -> Iterator[tuple[str, Data]]:
    of, kind = {"item_id": item.get("id") or item.get("call_id")}, item["type"]
    if kind in _ARGUMENTS:
        field = _ARGUMENTS[kind]
        yield "output_item.added", {"item": item | {field: ""}}
        yield f"{kind}_{field}.delta", of | {"delta": item.get(field)}
        yield f"{kind}_{field}.done", of | {field: item.get(field), "name": item["name"]}
    elif kind == "message":
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        for index, part in enumerate(_parts_of(item)):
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
