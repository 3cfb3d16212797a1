"""Amazon Bedrock's Converse API. boto3's requests are not held, so it is only read, from logs."""

from collections.abc import Iterable, Sequence
from typing import Any

from agentsim.formats.wires.wire import Data, Sent, WireReader, content_of, spec, without
from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall, Usage
from agentsim.log.values import as_text, capture, parse_arguments


class Converse(WireReader):
    name, endings = "converse", ("/converse", "/converse-stream")

    def sent(self, url: str, body: Data) -> Sent:
        model = url.partition("/model/")[2].rpartition("/")[0]
        config = body.get("toolConfig") or {}
        settings = without(body, "system", "messages", "toolConfig") | without(config, "tools")
        instructions, items = _text(body.get("system") or []) or "", body.get("messages", ())
        return Sent(model, instructions, items, config.get("tools") or (), settings)

    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        names: dict[str | None, str] = {}
        for message in map(capture, items):
            blocks = [block for block in message["content"] if "cachePoint" not in block]
            if message["role"] == "assistant":
                yield (reply := Reply(_text(blocks), _calls(blocks)))
                names |= {call.id: call.name for call in reply.calls}
                continue
            for result in (block["toolResult"] for block in blocks if "toolResult" in block):
                key, parts = result["toolUseId"], result.get("content") or []
                texts = [{"text": as_text(p["json"])} if "json" in p else p for p in parts]
                failed = result.get("status") == "error"
                yield Output(key, names.get(key, ""), content_of(texts), failed)
            if rest := [block for block in blocks if "toolResult" not in block]:
                yield Said(message["role"], content_of(rest))

    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        for tool in (each["toolSpec"] for each in declared if "toolSpec" in each):
            yield spec(tool["name"], tool.get("description"), tool["inputSchema"].get("json"))

    def read(self, whole: Data) -> Reply:
        blocks, tokens = whole["output"]["message"]["content"], None
        if usage := whole.get("usage"):
            read, written = (usage.get(f"cache{word}InputTokens") for word in ("Read", "Write"))
            tokens = Usage(
                usage.get("inputTokens", 0) + (read or 0) + (written or 0),
                usage.get("outputTokens"),
                cache_read_tokens=read or None,
                cache_write_tokens=written or None,
            )
        thoughts = [block["reasoningContent"] for block in blocks if "reasoningContent" in block]
        reasoning = _text([thought.get("reasoningText") or {} for thought in thoughts])
        ending = whole.get("stopReason")
        return Reply(
            _text(blocks), _calls(blocks), tokens, finish_reason=ending, reasoning=reasoning
        )

    def assembled(self, events: Sequence[Data]) -> Data | None:
        """Join a stream's events. Their fields tell their kinds, so no frame header is needed."""
        whole: Data = {}
        pieces: dict[tuple[int, str], list[str]] = {}
        uses: dict[int, Data] = {}
        for event in events:
            match event:
                case {"contentBlockIndex": index, "start": {"toolUse": use}}:
                    uses[index], pieces[index, "input"] = use, []
                case {"contentBlockIndex": index, "delta": {"toolUse": {"input": text}}}:
                    pieces[index, "input"].append(text)
                case {"contentBlockIndex": index, "delta": {"text": text}}:
                    pieces.setdefault((index, "text"), []).append(text)
                case {"contentBlockIndex": index, "delta": {"reasoningContent": {"text": text}}}:
                    pieces.setdefault((index, "reasoning"), []).append(text)
                case _:
                    whole |= {
                        name: event[name] for name in ("stopReason", "usage") if name in event
                    }
        blocks: list[Data] = []
        for (index, kind), texts in pieces.items():
            text = "".join(texts)
            if kind == "input":
                blocks.append({"toolUse": uses[index] | {"input": parse_arguments(text or "{}")}})
            else:
                thought = {"reasoningContent": {"reasoningText": {"text": text}}}
                blocks.append({"text": text} if kind == "text" else thought)
        ended = "stopReason" in whole
        return whole | {"output": {"message": {"content": blocks}}} if ended else None


def _text(blocks: list[Data]) -> str | None:
    return "".join(block.get("text", "") for block in blocks) or None


def _calls(blocks: list[Data]) -> list[ToolCall]:
    uses = (block["toolUse"] for block in blocks if "toolUse" in block)
    return [ToolCall(use["name"], use.get("input") or {}, use.get("toolUseId")) for use in uses]
