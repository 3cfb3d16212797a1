"""Anthropic's Messages API, also as Bedrock and Vertex AI serve it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import as_text, capture, parse_arguments
from agentsim.providers.codec import (
    Codec,
    Data,
    Framing,
    Sent,
    add_texts,
    cannot_change,
    content_of,
    is_edited,
    name_after,
    only,
    path_of,
    spec,
    tokens_of,
    usage_of,
    with_name_after,
    with_text,
    without,
)
from agentsim.providers.settings import Paths

# The provider defines these, but the program runs them.
_CLIENT_TOOLS = ("custom", "bash_", "computer_", "memory_", "text_editor_")
_STREAMED = {"text": ("text",), "thinking": ("thinking", "signature")}
_ON_BEDROCK = ("/invoke", "/invoke-with-response-stream")
_ON_VERTEX = (":rawPredict", ":streamRawPredict")
_THINKING = ("thinking", "redacted_thinking")
_BINDING_BETA = "thinking-binding-controls-2026-08-01"


class Anthropic(Codec):
    name, items_field, continues_once = "anthropic", "messages", True
    endings = ("/v1/messages", *_ON_BEDROCK, *_ON_VERTEX)
    previous_field = ("thread", "previous_message_id")
    setting_paths: ClassVar[Paths] = {"stop": ("stop_sequences",)}

    def is_request(self, url: str, body: Data) -> bool:
        if not super().is_request(url, body) or "/models/count-tokens:" in path_of(url):
            return False
        if _marker_in(url):
            return "anthropic_version" in body
        return "model" in body or any(isinstance(m, dict) and "role" in m for m in body["messages"])

    def framing(self, url: str, body: Data) -> Framing:
        return "amazon" if path_of(url).endswith("-stream") else super().framing(url, body)

    def sent(self, url: str, body: Data) -> Sent:
        instructions = as_text(content_of(body.get("system") or ""))
        model = name_after(marker, url) if (marker := _marker_in(url)) else body.get("model")
        settings = without(body, "model", "system", "messages", "tools", "anthropic_version")
        if path_of(url).endswith("-stream"):  # It is the same request as with any other host.
            settings["stream"] = True
        items, tools = body.get("messages", ()), body.get("tools") or ()
        return Sent(model, instructions, items, tools, settings)

    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        names: dict[str | None, str] = {}
        for message in map(capture, items):
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if message["role"] == "assistant":
                yield (reply := Reply(_joined(blocks, "text"), _calls(blocks)))
                names |= {call.id: call.name for call in reply.calls}
                continue
            for block in blocks:
                if block.get("type") == "tool_result":
                    key, value = block["tool_use_id"], content_of(block.get("content", ""))
                    yield Output(key, names.get(key, ""), value, bool(block.get("is_error")))
            if rest := [block for block in blocks if block.get("type") != "tool_result"]:
                yield Said(message["role"], content_of(rest))

    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        for tool in declared:
            if (tool.get("type") or "custom").startswith(_CLIENT_TOOLS):
                name = tool.get("name") or tool["type"]
                yield spec(name, tool.get("description"), tool.get("input_schema"))
            else:
                yield str(tool.get("name") or tool.get("mcp_server_name") or tool["type"])

    def read(self, whole: Data) -> Reply:
        blocks, tokens = whole["content"], None
        if usage := whole.get("usage"):
            read, written = (usage.get(f"cache_{w}_input_tokens") for w in ("read", "creation"))
            sent = (usage.get("input_tokens") or 0) + (read or 0) + (written or 0)
            tokens = usage_of(sent, usage.get("output_tokens"), read, written)
        return Reply(
            _joined(blocks, "text"),
            _calls(blocks),
            tokens,
            model=whole.get("model"),
            finish_reason=whole.get("stop_reason"),
            reasoning=_joined(blocks, "thinking", "\n\n"),
        )

    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        blocks: list[Data] = [{"type": "text", "text": reply.text}] if reply.text else []
        blocks += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": capture(call.arguments)}
            for call in reply.calls
        ]
        sent, got = tokens_of(reply)
        return {
            "id": f"msg_{key}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": blocks,
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": sent, "output_tokens": got},
        }

    def set_arguments(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        made = [block for block in whole["content"] if block["type"] == "tool_use"]
        for block, call in zip(made, calls, strict=True):
            if is_edited(block.get("input"), call):
                block["input"] = capture(call.arguments)

    def assembled(self, events: Sequence[Data]) -> Data:
        whole: Data = {}
        blocks: dict[int, Data] = {}
        inputs: dict[int, str] = {}
        for event in capture(list(events)):
            match event:
                case {"type": "message_start", "message": message}:
                    whole = message
                    blocks = dict(enumerate(message.get("content") or ()))
                case {"type": "content_block_start", "index": index, "content_block": block}:
                    blocks[index] = block
                case {"index": index, "delta": {"partial_json": text}}:
                    inputs[index] = inputs.get(index, "") + text
                case {"index": index, "delta": {"citation": citation}}:
                    blocks[index]["citations"] = [*(blocks[index].get("citations") or ()), citation]
                case {"type": "content_block_delta", "index": index, "delta": delta}:
                    add_texts(blocks.setdefault(index, {"type": "text"}), without(delta, "type"))
                case {"type": "message_delta", "delta": delta}:
                    counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                    whole |= delta | {"usage": (whole.get("usage") or {}) | counts}
        for index in inputs.keys() & blocks:
            blocks[index]["input"] = parse_arguments(inputs[index] or "{}")
        return whole | {"content": list(blocks.values())}

    def ends_reply(self, event: Data) -> bool:
        return event.get("type") in ("message_delta", "message_stop")

    def has_call(self, event: Data) -> bool:
        blocks = [
            event.get("content_block") or {},
            *(event.get("message", {}).get("content") or ()),
        ]
        return any(block.get("type") == "tool_use" for block in blocks)

    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        ending = {name: value for name, value in whole.items() if name.startswith("stop_")}
        yield {"type": "message_start", "message": whole | dict.fromkeys(ending) | {"content": []}}
        for index, block in enumerate(whole["content"]):
            fields = _STREAMED.get(block["type"], ())
            empty: Data = dict.fromkeys(fields, "")
            deltas = [{"type": f"{name}_delta", name: block.get(name, "")} for name in fields]
            if "input" in block:
                given = block["input"]
                text = given if isinstance(given, str) else json.dumps(given)
                empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": text}]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": ending, "usage": whole.get("usage") or {}}
        yield {"type": "message_stop"}

    def text_in(self, event: Data) -> str | None:
        match event:
            case {"delta": {"type": "text_delta", "text": str(text)}}:
                return text
        return None

    def with_instructions(self, body: Data, text: str) -> Data:
        if self.previous_id(body):
            why = "they are in a thread on Anthropic's server whose start this run has not seen"
            raise cannot_change("other instructions", why)
        if not text:
            return without(body, "system")
        return body | {"system": with_text(body.get("system") or "", text)}

    def fit_for_new_text(self, url: str, body: Data) -> tuple[Data, list[str]]:
        thinking = body.get("thinking") or {}
        can_ask = thinking.get("type") == "adaptive" and not _marker_in(url)
        if not can_ask or self.without_signed_thinking(body) == body:
            return body, []
        # The server then drops only the old blocks, and the model keeps what it thinks from now on.
        binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        return body | {"thinking": thinking | binding}, [_BINDING_BETA]

    def without_signed_thinking(self, body: Data) -> Data:
        messages = map(_without_thinking, body["messages"])
        return body | {"messages": [message for message in messages if message["content"] != []]}

    def with_model(self, url: str, body: Data, name: str) -> tuple[str, Data]:
        if marker := _marker_in(url):
            return with_name_after(marker, url, name), body
        return url, body | {"model": name}

    def is_kept(self, body: Data) -> bool:
        return bool(body.get("thread"))

    def items_of_reply(self, whole: Data, is_the_servers: bool) -> list[Any]:
        return [{"role": "assistant", "content": whole["content"]}] if whole["content"] else []

    def starting_from(self, first: Data, earlier: list[Any], body: Data) -> Data:
        # Each turn has set cache marks of its own, and a request takes only four.
        messages = [*map(_without_cache_marks, earlier), *body["messages"]]
        return body | only(first, "thread", "system", "tools") | {"messages": messages}


def _marker_in(url: str) -> str | None:
    """Return what the model's name follows in the path, on a host that has it there."""
    path = path_of(url)
    if path.endswith(_ON_BEDROCK):
        return "/model/"
    return "/models/" if path.endswith(_ON_VERTEX) else None


def _without_thinking(message: Data) -> Data:
    if not isinstance(blocks := message["content"], list):
        return message
    return message | {"content": [block for block in blocks if block.get("type") not in _THINKING]}


def _without_cache_marks(message: Any) -> Any:
    match message:
        case {"content": list(blocks)}:
            plain = [without(b, "cache_control") if isinstance(b, dict) else b for b in blocks]
            return message | {"content": plain}
    return message


def _joined(blocks: list[Data], kind: str, between: str = "") -> str | None:
    return (
        between.join(block.get(kind) or "" for block in blocks if block.get("type") == kind) or None
    )


def _calls(blocks: list[Data]) -> list[ToolCall]:
    uses = (block for block in blocks if block.get("type") == "tool_use")
    return [ToolCall(use["name"], use.get("input"), use.get("id")) for use in uses]
