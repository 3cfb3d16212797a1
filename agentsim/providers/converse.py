"""Amazon Bedrock's Converse API."""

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


class Converse(Codec):
    """An event is its frame's payload. Its fields tell its kind, so reading needs no header."""

    name, endings, items_field = "converse", ("/converse", "/converse-stream"), "messages"
    tools_field = "toolConfig"
    setting_paths: ClassVar[Paths] = {
        "temperature": ("inferenceConfig", "temperature"),
        "top_p": ("inferenceConfig", "topP"),
        "max_tokens": ("inferenceConfig", "maxTokens"),
        "stop": ("inferenceConfig", "stopSequences"),
    }

    def is_request(self, url: str, body: Data) -> bool:
        return name_after("/model/", url) is not None

    def framing(self, url: str, body: Data) -> Framing:
        return "amazon" if path_of(url).endswith("-stream") else "json"

    def sent(self, url: str, body: Data) -> Sent:
        model = name_after("/model/", url)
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
        yield from (each["systemTool"]["name"] for each in declared if "systemTool" in each)
        for tool in (each["toolSpec"] for each in declared if "toolSpec" in each):
            yield spec(tool["name"], tool.get("description"), tool["inputSchema"].get("json"))

    def read(self, whole: Data) -> Reply:
        blocks, tokens = whole["output"]["message"]["content"], None
        if usage := whole.get("usage"):
            read, written = (usage.get(f"cache{word}InputTokens") for word in ("Read", "Write"))
            sent = usage.get("inputTokens", 0) + (read or 0) + (written or 0)
            tokens = usage_of(sent, usage.get("outputTokens"), read, written)
        thoughts = [block["reasoningContent"] for block in blocks if "reasoningContent" in block]
        reasoning = _text([thought.get("reasoningText") or {} for thought in thoughts])
        ending = whole.get("stopReason")
        return Reply(
            _text(blocks), _calls(blocks), tokens, finish_reason=ending, reasoning=reasoning
        )

    def assembled(self, events: Sequence[Data]) -> Data:
        whole: Data = {}
        blocks: dict[int, Data] = {}
        for event in capture(list(events)):
            whole |= only(event, "stopReason", "usage", "metrics")
            pieces = event.get("start") or event.get("delta") or {}
            for kind, piece in pieces.items():
                block = blocks.setdefault(event.get("contentBlockIndex", 0), {})
                if isinstance(piece, dict):
                    add_texts(block.setdefault(kind, {}), piece)
                elif kind == "toolResult":  # of a tool that the server ran
                    block.setdefault(kind, {}).setdefault("content", []).extend(piece)
                else:
                    add_texts(block, {kind: piece})
        for block in blocks.values():
            if use := block.get("toolUse"):
                use["input"] = parse_arguments(use.get("input"))
            if (thought := block.get("reasoningContent")) and "redactedContent" not in thought:
                block["reasoningContent"] = {"reasoningText": thought}
        message = {"role": "assistant", "content": list(blocks.values())}
        return whole | {"output": {"message": message}}

    def ends_reply(self, event: Data) -> bool:
        return "stopReason" in event

    def text_in(self, event: Data) -> str | None:
        return (event.get("delta") or {}).get("text")

    def has_call(self, event: Data) -> bool:
        return "toolUse" in (event.get("start") or {})

    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        blocks: list[Data] = [{"text": reply.text}] if reply.text else []
        blocks += [
            {"toolUse": {"toolUseId": c.id, "name": c.name, "input": capture(c.arguments)}}
            for c in reply.calls
        ]
        sent, got = tokens_of(reply)
        return {
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": "tool_use" if reply.calls else "end_turn",
            "usage": {"inputTokens": sent, "outputTokens": got, "totalTokens": sent + got},
            "metrics": {"latencyMs": 0},
        }

    def set_arguments(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        for use, call in zip(_uses(whole["output"]["message"]["content"]), calls, strict=True):
            if is_edited(use.get("input"), call):
                use["input"] = capture(call.arguments)

    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        """Yield each event under its kind, which its frame has to name."""
        yield {"messageStart": {"role": "assistant"}}
        for index, block in enumerate(whole["output"]["message"]["content"]):
            place, deltas = {"contentBlockIndex": index}, [block]
            if use := block.get("toolUse"):
                yield {"contentBlockStart": place | {"start": {"toolUse": without(use, "input")}}}
                deltas = [{"toolUse": {"input": as_text(use["input"])}}]
            elif thought := block.get("reasoningContent"):
                fields = thought.get("reasoningText", thought).items()
                deltas = [{"reasoningContent": {name: text}} for name, text in fields]
            for delta in deltas:
                yield {"contentBlockDelta": place | {"delta": delta}}
            yield {"contentBlockStop": place}
        yield {"messageStop": only(whole, "stopReason")}
        yield {"metadata": only(whole, "usage", "metrics")}

    def with_instructions(self, body: Data, text: str) -> Data:
        if not text:
            return without(body, "system")
        return body | {"system": with_text(body.get("system") or [], text)}

    def check_instructions(self, url: str, body: Data, had_any: bool) -> None:
        _refuse_a_stored_prompt(url, "other instructions")

    def without_signed_thinking(self, body: Data) -> Data:
        messages = [
            message | {"content": [block for block in message["content"] if not _is_signed(block)]}
            for message in body.get("messages", ())
        ]
        return body | {"messages": [message for message in messages if message["content"]]}

    def with_model(self, url: str, body: Data, name: str) -> tuple[str, Data]:
        _refuse_a_stored_prompt(url, "another model")
        return with_name_after("/model/", url, name), body


def _refuse_a_stored_prompt(url: str, change: str) -> None:
    if ":prompt/" in (name_after("/model/", url) or ""):
        raise cannot_change(change, "it names a stored prompt, which fixes that")


def _is_signed(block: Data) -> bool:
    thought = block.get("reasoningContent") or {}
    return "redactedContent" in thought or bool(thought.get("reasoningText", {}).get("signature"))


def _text(blocks: list[Data]) -> str | None:
    return "".join(block.get("text", "") for block in blocks) or None


def _uses(blocks: list[Data]) -> list[Data]:
    uses = (block["toolUse"] for block in blocks if "toolUse" in block)
    return [use for use in uses if use.get("type") != "server_tool_use"]


def _calls(blocks: list[Data]) -> list[ToolCall]:
    return [ToolCall(u["name"], u.get("input") or {}, u.get("toolUseId")) for u in _uses(blocks)]
