"""Gemini's generateContent."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentsim.formats.wires.wire import Data, Sent, Wire, content_of, is_edited, spec, without
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, capture

# Gemini refuses a call with no thought signature, and takes this for one that it did not make.
NO_SIGNATURE = b"skip_thought_signature_validator"


class Gemini(Wire):
    name, endings = "gemini", (":generateContent", ":streamGenerateContent")

    def sent(self, url: str, body: Data) -> Sent:
        model = url.partition("?")[0].rpartition(":")[0].rpartition("/")[2]
        system = (body.get("systemInstruction") or {}).get("parts") or ""
        settings = without(body, "systemInstruction", "contents", "tools")
        items, tools = body.get("contents", ()), body.get("tools") or ()
        return Sent(model, as_text(content_of(system)), items, tools, settings)

    def with_instructions(self, body: Data, text: str) -> Data:
        return body | {"systemInstruction": {"role": "user", "parts": [{"text": text}]}}

    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        for content in map(capture, items):
            parts = content.get("parts") or []
            if content.get("role") == "model":
                yield Reply(_text(parts), _calls(parts))
                continue
            for given in (part["functionResponse"] for part in parts if "functionResponse" in part):
                value = given.get("response")
                failed = isinstance(value, dict) and value.keys() == {"error"}
                yield Output(given.get("id"), given["name"], value, failed)
            if rest := [part for part in parts if "functionResponse" not in part]:
                yield Said("user", content_of(rest))

    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        for tool in declared:
            for function in tool.get("functionDeclarations") or ():
                schemas = (value for name, value in function.items() if name.startswith("param"))
                yield spec(function["name"], function.get("description"), next(schemas, None))
            yield from without(tool, "functionDeclarations")

    def read(self, whole: Data) -> Reply:
        candidate, parts, tokens = (whole.get("candidates") or [{}])[0], _parts(whole), None
        if usage := whole.get("usageMetadata"):
            tokens = Usage(
                usage.get("promptTokenCount"),
                usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0),
                cache_read_tokens=usage.get("cachedContentTokenCount"),
            )
        return Reply(
            _text(parts),
            _calls(parts),
            tokens,
            model=whole.get("modelVersion"),
            finish_reason=candidate.get("finishReason") or _blocked(whole),
            reasoning=_text(parts, thought=True),
        )

    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        calls: list[Data] = [{"functionCall": {"name": c.name, "args": {}}} for c in reply.calls]
        if calls:
            calls[0]["thoughtSignature"] = base64.b64encode(NO_SIGNATURE).decode()
        parts = [{"text": reply.text}, *calls] if reply.text is not None else calls
        usage = reply.usage or Usage()
        sent, got = usage.input_tokens or 0, usage.output_tokens or 0
        content = {"role": "model", "parts": parts}
        return {
            "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
            "responseId": key,
            "modelVersion": model,
            "usageMetadata": {
                "promptTokenCount": sent,
                "candidatesTokenCount": got,
                "totalTokenCount": sent + got,
            },
        }

    def set_calls(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        """Set the calls' arguments. Gemini's calls need no ids, so none is added."""
        made = [part["functionCall"] for part in _parts(whole) if "functionCall" in part]
        for given, call in zip(made, calls, strict=True):
            if is_edited(given.get("args") or {}, call):
                given["args"] = capture(call.arguments)

    def assembled(self, events: Sequence[Data]) -> Data | None:
        whole: Data = {}
        candidates: dict[int, Data] = {}
        for event in capture(list(events)):
            whole |= event
            for piece in event.get("candidates") or ():
                candidate = candidates.setdefault(piece.get("index", 0), {})
                candidate |= without(piece, "content")
                if parts := (piece.get("content") or {}).get("parts"):
                    content = candidate.setdefault("content", {"role": "model", "parts": []})
                    content["parts"] += parts
        if not _blocked(whole) and not any(c.get("finishReason") for c in candidates.values()):
            return None
        return whole | {"candidates": list(candidates.values())} if candidates else whole

    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        yield whole

    def text_in(self, event: Data) -> str | None:
        return _text(_parts(event))


def _parts(whole: Data) -> list[Data]:
    candidate = (whole.get("candidates") or [{}])[0]
    return (candidate.get("content") or {}).get("parts") or []


def _blocked(whole: Data) -> str | None:
    return (whole.get("promptFeedback") or {}).get("blockReason")


def _text(parts: list[Data], thought: bool = False) -> str | None:
    return "".join(p.get("text", "") for p in parts if bool(p.get("thought")) == thought) or None


def _calls(parts: list[Data]) -> list[ToolCall]:
    calls = (part["functionCall"] for part in parts if "functionCall" in part)
    return [ToolCall(call["name"], call.get("args") or {}, call.get("id")) for call in calls]
