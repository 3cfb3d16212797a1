"""Anthropic's Messages API."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentsim.formats.wires.wire import Data, Sent, Wire, content_of, is_edited, spec, without
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, capture, parse_arguments

# The provider defines these, but the program runs them.
_CLIENT_TOOLS = ("custom", "bash_", "computer_", "memory_", "text_editor_")
_STREAMED = {"text": ("text",), "thinking": ("thinking", "signature")}


class Anthropic(Wire):
    name, endings = "anthropic", ("/v1/messages",)

    def sent(self, url: str, body: Data) -> Sent:
        instructions = as_text(content_of(body.get("system") or ""))
        settings = without(body, "model", "system", "messages", "tools")
        items, tools = body.get("messages", ()), body.get("tools") or ()
        return Sent(body.get("model"), instructions, items, tools, settings)

    def with_instructions(self, body: Data, text: str) -> Data:
        return body | {"system": text}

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
            tokens = Usage(
                (usage.get("input_tokens") or 0) + (read or 0) + (written or 0),
                usage.get("output_tokens"),
                cache_read_tokens=read or None,
                cache_write_tokens=written or None,
            )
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
        blocks += [{"type": "tool_use", "name": call.name, "input": {}} for call in reply.calls]
        usage = reply.usage or Usage()
        sent, got = usage.input_tokens or 0, usage.output_tokens or 0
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

    def set_calls(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        made = [block for block in whole["content"] if block["type"] == "tool_use"]
        for block, call in zip(made, calls, strict=True):
            block["id"] = call.id
            if is_edited(block["input"], call):
                block["input"] = capture(call.arguments)

    def assembled(self, events: Sequence[Data]) -> Data | None:
        whole: Data = {}
        blocks: dict[int, Data] = {}
        inputs: dict[int, str] = {}
        for event in capture(list(events)):
            match event:
                case {"type": "message_start", "message": message}:
                    whole = message
                case {"type": "content_block_start", "index": index, "content_block": block}:
                    blocks[index] = block
                case {"index": index, "delta": {"partial_json": text}}:
                    inputs[index] = inputs.get(index, "") + text
                case {"index": index, "delta": {"citation": citation}}:
                    blocks[index]["citations"] = [*(blocks[index].get("citations") or ()), citation]
                case {"type": "content_block_delta", "index": index, "delta": delta}:
                    for name, text in without(delta, "type").items():
                        blocks[index][name] = (blocks[index].get(name) or "") + (text or "")
                case {"type": "message_delta", "delta": delta}:
                    counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                    whole |= delta | {"usage": (whole.get("usage") or {}) | counts}
                case {"type": "message_stop"}:
                    for index, text in inputs.items():
                        blocks[index]["input"] = parse_arguments(text or "{}")
                    return whole | {"content": list(blocks.values())}
        return None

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
        yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
        yield {"type": "message_stop"}

    def text_in(self, event: Data) -> str | None:
        match event:
            case {"delta": {"type": "text_delta", "text": str(text)}}:
                return text
        return None


def _joined(blocks: list[Data], kind: str, between: str = "") -> str | None:
    return between.join(block[kind] for block in blocks if block.get("type") == kind) or None


def _calls(blocks: list[Data]) -> list[ToolCall]:
    uses = (block for block in blocks if block.get("type") == "tool_use")
    return [ToolCall(use["name"], use["input"], use.get("id")) for use in uses]
