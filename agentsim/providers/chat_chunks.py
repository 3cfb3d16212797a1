"""Joining the chunks of a Chat Completions stream. Compatible servers each cut it their own way."""

from collections.abc import Sequence
from typing import Any

from agentsim.log.values import as_text, capture, parse_or_text
from agentsim.providers.codec import Data, without

_WHOLE_IN_EACH = ("role", "id", "type", "name", "format", "native_finish_reason")
"""A server may repeat these in every chunk."""


def joined_chunks(chunks: Sequence[Data]) -> Data:
    whole: Data = {}
    choices: dict[object, Data] = {}
    for chunk in capture(list(chunks)):
        whole |= {name: value for name, value in chunk.items() if value or name not in whole}
        for piece in chunk.get("choices") or ():
            index = piece.get("index") or 0
            choice = choices.setdefault(index, {"index": index, "message": {"content": None}})
            _add_delta(choice["message"], piece.get("delta"), piece.get("message"))
            _add(choice, without(piece, "index", "delta", "message", "finish_reason"))
            choice["finish_reason"] = piece.get("finish_reason") or choice.get("finish_reason")
    made = list(choices.values()) or [{"index": 0, "message": {"content": None}}]
    for choice in made:
        choice["message"].setdefault("role", "assistant")
        for call in choice["message"].get("tool_calls") or ():
            call.pop("index", None)
    return whole | {"object": "chat.completion", "choices": made}


def _add_delta(message: Data, delta: Data | None, so_far: Data | None) -> None:
    if delta is None:  # The chunk is a whole reply.
        message |= so_far or {}
        return
    _add(message, without(delta, "tool_calls", "reasoning_details"))
    for piece in delta.get("tool_calls") or ():
        _add_call(message.setdefault("tool_calls", []), piece)
    for piece in delta.get("reasoning_details") or ():
        details = message.setdefault("reasoning_details", [])
        goes_on = details and all(details[-1].get(k) == piece.get(k) for k in ("type", "index"))
        _add(details[-1], piece) if goes_on and "data" not in piece else details.append(piece)


def _add_call(calls: list[Data], piece: Data) -> None:
    function, index = dict(piece.get("function") or {}), piece.get("index")
    if function.get("arguments") is not None:
        function["arguments"] = as_text(function["arguments"])
    call = next((c for c in reversed(calls) if index is None or c["index"] == index), None)
    is_a_sequel = not (function.get("name") or piece.get("id"))
    if call is None and calls and is_a_sequel and not _is_complete(calls[-1]):
        call = calls[-1]  # The server numbers its chunks, and not its calls.
    if call is None or _starts_another(call, piece.get("id"), function):
        calls.append(call := {"index": index})
    known = call.get("function", {}).get("name")
    if known and function.get("name") not in (None, known):  # The name comes in pieces.
        call["function"]["name"] += function["name"]
    _add(call, without(piece, "index", "function") | ({"function": function} if function else {}))


def _starts_another(call: Data, key: Any, function: Data) -> bool:
    """Some servers give all calls one index, or none, and some give them all one id."""
    known, name = call.get("function", {}), function.get("name")
    if not (name and known.get("name")):
        return False
    if key and call.get("id") and key != call["id"]:
        return True
    has_arguments = bool((function.get("arguments") or "").strip())
    return _is_complete(call) and (name != known["name"] or has_arguments or bool(key))


def _is_complete(call: Data) -> bool:
    return isinstance(parse_or_text(call.get("function", {}).get("arguments") or ""), dict)


def _add(whole: Data, delta: Data) -> None:
    for name, value in delta.items():
        known = whole.get(name)
        if value is None or (known and name in _WHOLE_IN_EACH):
            continue
        if isinstance(value, dict) and isinstance(known, dict):
            _add(known, value)
        elif isinstance(value, str) and isinstance(known, str):
            whole[name] = known + value
        elif isinstance(value, str | list) and known and isinstance(known, str | list):
            whole[name] = parts = _as_parts(known)
            parts += _as_parts(value)
        else:
            whole[name] = value


def _as_parts(content: str | list[Any]) -> list[Any]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []
