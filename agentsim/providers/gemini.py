"""Gemini's generateContent."""

import base64
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import as_text, capture
from agentsim.providers.codec import (
    Codec,
    Data,
    Framing,
    Sent,
    cannot_change,
    content_of,
    is_edited,
    name_after,
    path_of,
    spec,
    tokens_of,
    usage_of,
    with_name_after,
    with_text,
    without,
)
from agentsim.providers.settings import with_settings

# Gemini refuses a call with no thought signature, and takes this for one that it did not make.
NO_SIGNATURE = b"skip_thought_signature_validator"
GENERATION_SETTINGS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "max_output_tokens")},
    **{name: name for name in ("presence_penalty", "frequency_penalty", "stop_sequences")},
    "max_tokens": "max_output_tokens",
    "stop": "stop_sequences",
}
"""Google's names of the usual settings, which it keeps together in one object."""
_STEP_OF_A_PATH = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\[['"](.*?)['"]\]""")
_VALUES = ("stringValue", "numberValue", "boolValue")


class Gemini(Codec):
    name, items_field = "gemini", "contents"
    endings = (":generateContent", ":streamGenerateContent")

    def is_request(self, url: str, body: Data) -> bool:
        return isinstance(body.get("contents"), list | dict)

    def framing(self, url: str, body: Data) -> Framing:
        if path_of(url).endswith(":generateContent"):
            return "json"
        return "sse" if "alt=sse" in url else "json_list"

    def sent(self, url: str, body: Data) -> Sent:
        model = name_after("/models/", url) or path_of(url).rpartition(":")[0].rpartition("/")[2]
        field = _spelling(body, "systemInstruction")
        system = _listed((body.get(field) or {}).get("parts")) or ""
        settings = without(body, field, "contents", "tools")
        items, tools = _listed(body.get("contents")), _listed(body.get("tools"))
        return Sent(model, as_text(content_of(system)), items, tools, settings)

    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        for content in map(capture, items):
            parts = _listed(content.get("parts"))
            if content.get("role") == "model":
                yield Reply(_text(parts), _calls(parts))
                continue
            for given in _fields(parts, "functionResponse"):
                value = given.get("response")
                failed = isinstance(value, dict) and value.keys() == {"error"}
                yield Output(given.get("id"), given["name"], value, failed)
            if rest := [part for part in parts if not _fields([part], "functionResponse")]:
                yield Said("user", content_of(rest))

    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        for tool in declared:
            field = _spelling(tool, "functionDeclarations")
            for function in tool.get(field) or ():
                schemas = (value for name, value in function.items() if name.startswith("param"))
                yield spec(function["name"], function.get("description"), next(schemas, None))
            yield from without(tool, field)

    def read(self, whole: Data) -> Reply:
        if not whole.keys() & {"candidates", "promptFeedback", "usageMetadata"}:
            raise KeyError("candidates")
        candidate, parts, tokens = (whole.get("candidates") or [{}])[0], _parts(whole), None
        if usage := whole.get("usageMetadata"):
            tokens = usage_of(
                usage.get("promptTokenCount"),
                usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0),
                usage.get("cachedContentTokenCount"),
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
        calls: list[Data] = [
            {"functionCall": {"name": c.name, "args": capture(c.arguments)}} for c in reply.calls
        ]
        if calls:
            calls[0]["thoughtSignature"] = base64.b64encode(NO_SIGNATURE).decode()
        parts = [{"text": reply.text}, *calls] if reply.text is not None else calls
        sent, got = tokens_of(reply)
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

    def set_arguments(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        for given, call in zip(_fields(_parts(whole), "functionCall"), calls, strict=True):
            if is_edited(given.get("args") or {}, call):
                given["args"] = capture(call.arguments)

    def assembled(self, events: Sequence[Data]) -> Data:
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
        for candidate in candidates.values():
            if "content" in candidate:
                candidate["content"]["parts"] = _with_calls_joined(candidate["content"]["parts"])
        return whole | {"candidates": list(candidates.values())} if candidates else whole

    def ends_reply(self, event: Data) -> bool:
        endings = (candidate.get("finishReason") for candidate in event.get("candidates") or ())
        return bool(_blocked(event) or any(endings))

    def has_call(self, event: Data) -> bool:
        return any("functionCall" in part for part in _parts(event))

    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        yield whole

    def text_in(self, event: Data) -> str | None:
        return _text(_parts(event))

    def with_instructions(self, body: Data, text: str) -> Data:
        field = _spelling(body, "systemInstruction")
        if not text:
            return without(body, field)
        old = body.get(field) or {"role": "user"}
        return body | {field: old | {"parts": with_text(_listed(old.get("parts")), text)}}

    def check_instructions(self, url: str, body: Data, had_any: bool) -> None:
        if body.get(_spelling(body, "cachedContent")):
            why = "its own are in cached content, beside which Gemini takes none"
            raise cannot_change("other instructions", why)

    def with_settings(self, body: Mapping[str, Any], settings: Mapping[str, Any]) -> Data:
        field, paths = _spelling(body, "generationConfig"), {}
        for name, own in GENERATION_SETTINGS.items():
            in_camel_case = re.sub("_(.)", lambda found: found[1].upper(), own)
            paths[name] = field, _spelling(body.get(field) or {}, in_camel_case)
        return with_settings(body, settings, paths)

    def with_model(self, url: str, body: Data, name: str) -> tuple[str, Data]:
        if body.get(_spelling(body, "cachedContent")):
            raise cannot_change("another model", "its cached content belongs to the old one")
        if name_after("/models/", url) is None:
            raise cannot_change("another model", "its address is that of one tuned model")
        return with_name_after("/models/", url, name.rpartition("models/")[2]), body


def _spelling(data: Mapping[str, Any], name: str) -> str:
    """Return the field's name as `data` has it. The API takes snake case too."""
    return snake if (snake := _in_snake_case(name)) in data else name


@functools.cache
def _in_snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _fields(parts: list[Data], name: str) -> list[Data]:
    return [part[field] for part in parts if (field := _spelling(part, name)) in part]


def _listed(value: Any) -> list[Any]:
    """The API takes one object in place of a list."""
    return [value] if isinstance(value, dict) else value or []


def _with_calls_joined(parts: list[Data]) -> list[Data]:
    """Join each call whose arguments were streamed over several parts."""
    joined: list[Data] = []
    unfinished: Data | None = None
    for part in parts:
        if (piece := part.get("functionCall")) is None:
            joined.append(part)
            continue
        if unfinished is None or piece.get("name"):
            joined.append(unfinished := {"functionCall": {}})
        call = unfinished["functionCall"]
        unfinished |= without(part, "functionCall")
        call |= without(piece, "partialArgs", "willContinue")
        for argument in piece.get("partialArgs") or ():
            _add_argument(call.setdefault("args", {}), argument)
        unfinished = unfinished if piece.get("willContinue") else None
    return [part for part in joined if part.get("functionCall") != {}]


def _add_argument(arguments: Data, piece: Data) -> None:
    steps = _STEP_OF_A_PATH.findall(piece["jsonPath"])
    keys = [int(index) if index else name or quoted for name, index, quoted in steps]
    holder: Any = arguments
    for key, following in zip(keys, [*keys[1:], None], strict=True):
        if isinstance(holder, list) and key == len(holder):
            holder.append(None)
        known = holder[key] if isinstance(holder, list) else holder.get(key)
        if following is None:
            value = next((piece[name] for name in _VALUES if name in piece), None)
            holder[key] = known + (value or "") if isinstance(known, str) else value
        else:
            holder[key] = known or ([] if isinstance(following, int) else {})
            holder = holder[key]


def _parts(whole: Data) -> list[Data]:
    candidate = (whole.get("candidates") or [{}])[0]
    return (candidate.get("content") or {}).get("parts") or []


def _blocked(whole: Data) -> str | None:
    return (whole.get("promptFeedback") or {}).get("blockReason")


def _text(parts: list[Data], thought: bool = False) -> str | None:
    return "".join(p.get("text", "") for p in parts if bool(p.get("thought")) == thought) or None


def _calls(parts: list[Data]) -> list[ToolCall]:
    calls = _fields(parts, "functionCall")
    return [ToolCall(call["name"], call.get("args") or {}, call.get("id")) for call in calls]
