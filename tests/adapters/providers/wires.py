"""The four wire formats, as a server speaks them. Each refuses what its provider would."""

import base64
import hashlib
import itertools
import json
from dataclasses import dataclass

PLACEHOLDER = "skip_thought_signature_validator"


@dataclass(frozen=True)
class Says:
    """A reply in no provider's form. A call is a name and the text of its arguments."""

    text: str | None = None
    calls: tuple = ()
    thought: str | None = None
    ending: str | None = None
    """`refusal`, `length`, or one of Gemini's own finish reasons."""
    sent: int = 90
    got: int = 50


def signed(what):
    return base64.b64encode(hashlib.sha256(str(what).encode()).digest()[:18], b"AB").decode()


def ids(says, position):
    return [(f"call_p{position}n{n}", *call) for n, call in enumerate(says.calls)]


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class ChatCompletions:
    def position(self, body):
        unanswered = []
        for message in body["messages"]:
            if message["role"] == "tool":
                unanswered.remove(message["tool_call_id"])
            unanswered += [call["id"] for call in message.get("tool_calls") or ()]
        assert not unanswered
        roles = [message["role"] for message in body["messages"]]
        return sum(a != "assistant" == b for a, b in itertools.pairwise(roles))

    def whole(self, says, position, body):
        message = {"role": "assistant", "content": says.text}
        if says.ending == "refusal":
            message |= {"content": None, "refusal": says.text}
        if says.calls:
            message["tool_calls"] = [
                {"id": key, "type": "function", "function": {"name": name, "arguments": text}}
                for key, name, text in ids(says, position)
            ]
        ending = "length" if says.ending == "length" else "tool_calls" if says.calls else "stop"
        return {
            "id": f"chatcmpl-{position}",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [{"index": 0, "finish_reason": ending, "message": message}],
            "usage": {
                "prompt_tokens": says.sent,
                "completion_tokens": says.got,
                "total_tokens": 140,
            },
        }

    def pieces(self, whole):
        (choice,), head = whole["choices"], {**whole, "object": "chat.completion.chunk"}
        message, usage = dict(choice["message"]), head.pop("usage")
        calls = message.pop("tool_calls", ())
        deltas = [message]
        for index, call in enumerate(calls):
            first, rest = halves(call["function"]["arguments"])
            begun = {**call, "index": index, "function": call["function"] | {"arguments": first}}
            deltas += [
                {"tool_calls": [part]}
                for part in (begun, {"index": index, "function": {"arguments": rest}})
            ]
        for delta in deltas:
            yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        end = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        yield head | {"choices": [end]}
        yield head | {"choices": [], "usage": usage}


class Responses:
    def __init__(self):
        self.stored = {}

    def conversation(self, body):
        """With what the server has kept."""
        earlier = body.get("previous_response_id")
        given = body["input"]
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return [*(self.stored[earlier] if earlier else ()), *given]

    def position(self, body):
        unanswered, own, seen = [], [False], set()
        for item in self.conversation(body):
            kind = item.get("type")
            if kind == "function_call":
                assert item["call_id"] not in seen, "a call is there twice"
                seen.add(item["call_id"])
                unanswered.append(item["call_id"])
            elif kind == "function_call_output":
                unanswered.remove(item["call_id"])
            elif kind == "reasoning" and item.get("encrypted_content") and "id" in item:
                assert item["encrypted_content"] == signed(item["id"])
            own.append(kind in ("function_call", "reasoning") or item.get("role") == "assistant")
        assert not unanswered
        return sum(now and not before for before, now in itertools.pairwise(own))

    def whole(self, says, position, body):
        output = []
        if says.thought:
            key, summary = f"rs_{position}", [{"type": "summary_text", "text": says.thought}]
            output.append(
                {"type": "reasoning", "id": key, "summary": summary}
                | {"encrypted_content": signed(key)}
            )
        if says.text:
            part = {"type": "output_text", "text": says.text, "annotations": []}
            part = {"type": "refusal", "refusal": says.text} if says.ending == "refusal" else part
            output.append(
                {"type": "message", "id": f"msg_{position}", "role": "assistant"}
                | {"status": "completed", "content": [part]}
                | {"phase": "commentary" if says.calls else "final_answer"}
            )
        output += [
            {"type": "function_call", "id": f"fc_{key}", "call_id": key, "status": "completed"}
            | {"name": name, "arguments": text}
            for key, name, text in ids(says, position)
        ]
        conversation, cut = [*self.conversation(body), *output], says.ending == "length"
        key = f"resp_{signed(json.dumps(conversation, sort_keys=True))}"
        self.stored[key] = conversation
        return {
            "id": key,
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": says.sent,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": says.got,
                "output_tokens_details": {"reasoning_tokens": 40},
                "total_tokens": 140,
            },
        }

    def pieces(self, whole):
        begun = whole | {"status": "in_progress", "output": [], "usage": None}
        events = [("created", {"response": begun})]
        for index, item in enumerate(whole["output"]):
            events += [
                (kind, {"output_index": index, **fields}) for kind, fields in self._stream(item)
            ]
        events.append((whole["status"], {"response": whole}))
        for number, (kind, fields) in enumerate(events):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def _stream(self, item):
        of = {"item_id": item["id"]}
        if item["type"] == "function_call":
            yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
            for half in halves(item["arguments"]):
                yield "function_call_arguments.delta", of | {"delta": half}
            yield "function_call_arguments.done", of | {"arguments": item["arguments"]}
        elif item["type"] == "reasoning":
            (part,), of = item["summary"], of | {"summary_index": 0}
            yield (
                "output_item.added",
                {"item": {"type": "reasoning", "id": item["id"]} | {"summary": []}},
            )
            yield "reasoning_summary_part.added", of | {"part": part | {"text": ""}}
            yield "reasoning_summary_text.delta", of | {"delta": part["text"]}
            yield "reasoning_summary_part.done", of | {"part": part}
        else:
            (part,), of = item["content"], of | {"content_index": 0, "logprobs": []}
            field = "text" if "text" in part else "refusal"
            yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
            yield "content_part.added", of | {"part": part | {field: ""}}
            yield f"{part['type']}.delta", of | {"delta": part[field]}
            yield f"{part['type']}.done", of | {field: part[field]}
            yield "content_part.done", of | {"part": part}
        yield "output_item.done", {"item": item}


class Anthropic:
    def position(self, body):
        unanswered = []
        for message in body["messages"]:
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "tool_use":
                    unanswered.append(block["id"])
                elif block["type"] == "tool_result":
                    unanswered.remove(block["tool_use_id"])
                elif block["type"] == "thinking":
                    assert block["signature"] == signed(block["thinking"])
        assert not unanswered
        return sum(message["role"] == "assistant" for message in body["messages"])

    def whole(self, says, position, body):
        content = []
        if thought := says.thought:
            content.append({"type": "thinking", "thinking": thought, "signature": signed(thought)})
        if says.text:
            content.append({"type": "text", "text": says.text})
        content += [
            {"type": "tool_use", "id": key, "name": name, "input": json.loads(text)}
            for key, name, text in ids(says, position)
        ]
        ending = {"refusal": "refusal", "length": "max_tokens"}.get(says.ending)
        return {
            "id": f"msg_{position}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": ending or ("tool_use" if says.calls else "end_turn"),
            "stop_sequence": None,
            "usage": {"input_tokens": says.sent, "output_tokens": says.got},
        }

    def pieces(self, whole):
        begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 0}}
        yield {"type": "message_start", "message": whole | begun}
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty, parts = {"input": {}}, halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
            else:
                empty = {name: "" for name in block if name != "type"}
                deltas = [{"type": f"{name}_delta", name: block[name]} for name in empty]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        end = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": end, "usage": whole["usage"]}
        yield {"type": "message_stop"}


class Gemini:
    def position(self, body):
        unanswered, contents = [], body["contents"]
        said = [
            n for n, c in enumerate(contents) if c["role"] == "user" and "text" in c["parts"][0]
        ]
        for index, content in enumerate(contents):
            calls = [part for part in content["parts"] if "functionCall" in part]
            if calls and index > said[-1]:  # In this turn, each step's first call is signed.
                given = calls[0].get("thoughtSignature", "").replace("-", "+").replace("_", "/")
                placeholders = PLACEHOLDER, base64.b64encode(PLACEHOLDER.encode()).decode()
                valid = signed(calls[0]["functionCall"]["name"]), *placeholders
                assert given in [text.replace("_", "/") for text in valid], "no thought signature"
            unanswered += [part["functionCall"]["name"] for part in calls]
            for part in content["parts"]:
                if "functionResponse" in part:
                    unanswered.remove(part["functionResponse"]["name"])
        assert not unanswered
        return sum(content["role"] == "model" for content in body["contents"])

    def whole(self, says, position, body):
        calls = [
            {"functionCall": {"id": key, "name": name, "args": json.loads(text)}}
            for key, name, text in ids(says, position)
        ]
        if calls:
            calls[0]["thoughtSignature"] = signed(says.calls[0][0])
        parts = [{"text": says.thought, "thought": True}] if says.thought else []
        parts += [{"text": says.text}] if says.text else []
        ending = {"refusal": "SAFETY", "length": "MAX_TOKENS"}.get(says.ending, says.ending)
        candidate = {"finishReason": ending or "STOP", "index": 0}
        if parts or calls:
            candidate["content"] = {"role": "model", "parts": parts + calls}
        if says.text and not calls and not ending:
            source = {"web": {"uri": "https://example.com/orders", "title": "Orders"}}
            candidate["groundingMetadata"] = {"groundingChunks": [source]}
        return {
            "candidates": [candidate],
            "responseId": f"gemini-{position}",
            "modelVersion": "gemini-3-flash-preview",
            "usageMetadata": {
                "promptTokenCount": says.sent,
                "candidatesTokenCount": says.got // 5,
                "thoughtsTokenCount": says.got - says.got // 5,
                "totalTokenCount": 140,
            },
        }

    def pieces(self, whole):
        yield whole
