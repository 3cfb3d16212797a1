"""Gemini's Interactions API, in which a conversation is a list of steps."""

import base64
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from agentsim.log.chat import ToolSpec
from agentsim.log.messages import Entry, Output, Said
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import as_text, capture, parse_arguments
from agentsim.providers.codec import (
    Codec,
    Data,
    Sent,
    add_texts,
    cannot_change,
    content_of,
    is_edited,
    only,
    spec,
    tokens_of,
    usage_of,
    without,
)
from agentsim.providers.gemini import GENERATION_SETTINGS, NO_SIGNATURE
from agentsim.providers.settings import Paths

_PREVIOUS = "previous_interaction_id"
_CONTENT = ("text", "image", "audio", "video", "document")
_GIVEN = {"user_input": "user", "system_input": "system"}


class Interactions(Codec):
    name, endings, items_field = "interactions", ("/interactions",), "input"
    previous_field = (_PREVIOUS,)
    setting_paths: ClassVar[Paths] = {
        name: ("generation_config", own) for name, own in GENERATION_SETTINGS.items()
    }

    def is_request(self, url: str, body: Data) -> bool:
        return bool(body.keys() & {"model", "agent"} and body.keys() & {"input", _PREVIOUS})

    def sent(self, url: str, body: Data) -> Sent:
        model, instructions = body.get("model") or body.get("agent"), body.get("system_instruction")
        settings = without(body, "model", "system_instruction", "input", "tools")
        return Sent(model, instructions or "", _steps_in(body), body.get("tools") or (), settings)

    def entries(self, items: Sequence[Any]) -> Iterable[Entry]:
        for is_the_models, steps in itertools.groupby(map(capture, items), _is_the_models):
            if is_the_models:
                yield Reply(_text(said := list(steps)), _calls(said))
                continue
            for step in steps:
                if step["type"] in _GIVEN:
                    yield Said(_GIVEN[step["type"]], content_of(step.get("content") or ""))
                    continue
                value, failed = step.get("result"), bool(step.get("is_error"))
                value = content_of(value) if isinstance(value, list) else value
                yield Output(step.get("call_id"), step.get("name") or "", value, failed)

    def tools(self, declared: Sequence[Any]) -> Iterable[ToolSpec | str]:
        for tool in declared:
            if tool.get("type") == "function":
                yield spec(tool["name"], tool.get("description"), tool.get("parameters"))
            else:
                yield str(tool.get("name") or tool["type"])

    def read(self, whole: Data) -> Reply:
        steps, tokens = _replied(whole), None
        if usage := whole.get("usage"):
            got = sum(usage.get(f"total_{kind}_tokens") or 0 for kind in ("output", "thought"))
            sent = usage.get("total_input_tokens")
            tokens = usage_of(sent, got, usage.get("total_cached_tokens"))
        return Reply(
            _text(steps),
            _calls(steps),
            tokens,
            model=whole.get("model"),
            finish_reason=whole["status"],
            reasoning=_text(steps, "thought", "summary"),
        )

    def assembled(self, events: Sequence[Data]) -> Data:
        whole: Data = {"status": "in_progress"}
        steps: dict[int, Data] = {}
        arguments: dict[int, str] = {}
        for event in capture(list(events)):
            whole |= event.get("interaction") or only(event, "status", "usage")
            match event:
                case {"index": index, "step": step}:
                    steps[index] = step
                case {"index": index, "delta": {"type": "arguments_delta"} as delta}:
                    arguments[index] = arguments.get(index, "") + (delta.get("arguments") or "")
                case {"index": index, "delta": delta}:
                    _add_delta(steps.setdefault(index, {"type": "model_output"}), delta)
        for index in arguments.keys() & steps:
            steps[index]["arguments"] = parse_arguments(arguments[index])
        return whole | {"steps": whole.get("steps") or list(steps.values())}

    def ends_reply(self, event: Data) -> bool:
        return event.get("event_type") == "interaction.completed"

    def text_in(self, event: Data) -> str | None:
        return (event.get("delta") or {}).get("text")

    def has_call(self, event: Data) -> bool:
        steps = [event.get("step") or {}, *(event.get("interaction", {}).get("steps") or ())]
        return any(step.get("type") == "function_call" for step in steps)

    def error_in(self, data: Data) -> Any:
        whole = data.get("interaction") or data
        if whole.get("status") == "failed":
            return (whole.get("errors") or [{"message": "The interaction failed."}])[0]
        return super().error_in(data)

    def is_in_background(self, whole: Data) -> bool:
        return whole.get("status") in ("queued", "in_progress")

    def made_up(self, reply: Reply, model: str, key: str) -> Data:
        steps: list[Data] = []
        if reply.calls:
            steps.append({"type": "thought", "signature": base64.b64encode(NO_SIGNATURE).decode()})
        if reply.text is not None:
            steps.append({"type": "model_output", "content": [_text_part(reply.text)]})
        steps += [
            {"type": "function_call", "id": c.id, "name": c.name, "arguments": capture(c.arguments)}
            for c in reply.calls
        ]
        sent, got = tokens_of(reply)
        return {
            "id": key,
            "model": model,
            "status": "requires_action" if reply.calls else "completed",
            "steps": steps,
            "usage": {
                "total_input_tokens": sent,
                "total_output_tokens": got,
                "total_tokens": sent + got,
            },
        }

    def set_arguments(self, whole: Data, calls: Sequence[ToolCall]) -> None:
        made = [step for step in _replied(whole) if step.get("type") == "function_call"]
        for step, call in zip(made, calls, strict=True):
            if is_edited(step.get("arguments"), call):
                step["arguments"] = capture(call.arguments)

    def events(self, whole: Data, body: Data) -> Iterator[Data]:
        begun = only(whole, "id", "model") | {"status": "in_progress"}
        yield {"event_type": "interaction.created", "interaction": begun}
        for index, step in enumerate(_replied(whole)):
            start, deltas = _split(step)
            yield {"event_type": "step.start", "index": index, "step": start}
            for delta in deltas:
                yield {"event_type": "step.delta", "index": index, "delta": delta}
            yield {"event_type": "step.stop", "index": index}
        yield {"event_type": "interaction.completed", "interaction": without(whole, "steps")}

    def with_instructions(self, body: Data, text: str) -> Data:
        return body | {"system_instruction": text} if text else without(body, "system_instruction")

    def check_instructions(self, url: str, body: Data, had_any: bool) -> None:
        if body.get("cached_content"):
            why = "its own are in cached content, beside which Gemini takes none"
            raise cannot_change("other instructions", why)

    def with_model(self, url: str, body: Data, name: str) -> tuple[str, Data]:
        if "model" not in body or body.get("cached_content"):
            raise cannot_change("another model", "its agent or its cached content fixes that")
        return url, body | {"model": name}

    def is_kept(self, body: Data) -> bool:
        return body.get("store") is not False

    def items_of_reply(self, whole: Data, is_the_servers: bool) -> list[Any]:
        return _replied(whole)

    def starting_from(self, first: Data, earlier: list[Any], body: Data) -> Data:
        steps = [*earlier, *_steps_in(body)]
        return without(body, _PREVIOUS) | only(first, _PREVIOUS) | {"input": steps}


def _text_part(text: str) -> Data:
    return {"type": "text", "text": text}


def _steps_in(body: Data) -> list[Any]:
    """Return the input as steps. It may also be text, or the content of one message."""
    given = body.get("input") or []
    given = _text_part(given) if isinstance(given, str) else given
    given = [given] if isinstance(given, dict) else given
    is_content = given and given[0].get("type") in _CONTENT
    return [{"type": "user_input", "content": given}] if is_content else given


def _is_the_models(step: Data) -> bool:
    return step.get("type") not in (*_GIVEN, "function_result")


def _replied(whole: Data) -> list[Data]:
    """Return the model's last steps. An interaction that is retrieved has its input before them."""
    return list(itertools.takewhile(_is_the_models, reversed(whole.get("steps") or [])))[::-1]


def _text(steps: list[Data], kind: str = "model_output", field: str = "content") -> str | None:
    parts = (part for step in steps if step.get("type") == kind for part in step.get(field) or ())
    return "".join(part.get("text") or "" for part in parts) or None


def _calls(steps: list[Data]) -> list[ToolCall]:
    made = (step for step in steps if step.get("type") == "function_call")
    return [ToolCall(step["name"], step.get("arguments"), step.get("id")) for step in made]


def _add_delta(step: Data, delta: Data) -> None:
    if delta.get("type") not in (*_CONTENT, "thought_summary"):
        add_texts(step, without(delta, "type"))
        return
    field, part = ("summary", delta["content"]) if "content" in delta else ("content", delta)
    parts = step[field] = step.get(field) or []
    if parts and parts[-1].get("type") == part.get("type") == "text":
        parts[-1]["text"] += part["text"]
    else:
        parts.append(part)


def _split(step: Data) -> tuple[Data, list[Data]]:
    """Return a step as its start and its deltas."""
    if step["type"] == "function_call":
        delta = {"type": "arguments_delta", "arguments": as_text(step["arguments"])}
        return step | {"arguments": {}}, [delta]
    if step["type"] == "thought":
        deltas = [{"type": "thought_summary", "content": p} for p in step.get("summary") or ()]
        if signature := step.get("signature"):
            deltas.append({"type": "thought_signature", "signature": signature})
        return without(step, "summary", "signature"), deltas
    return without(step, "content"), step.get("content") or []
