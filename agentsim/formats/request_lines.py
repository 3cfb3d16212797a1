"""Requests in our file format, each as a change from an earlier one.

A line whose `kind` is `request` holds what a model call was sent, as a change from an earlier
request, so the file grows in step with the run. It comes before the call's first event, or at the
end if the call has no outcome.

- `step`, `turn`, `agent`, `parent`: As for an event.
- `row`: How many events had been logged when the call was made.
- `base`: The step of the earlier request. Without one, it is a change from nothing.
- `instructions`, `model`, `settings`, `tools`: Left out where they are the base's. A tool has a
  `name`, a `description` and `parameters`. A setting whose name suggests a key, a header or an
  address is never kept.
- `messages`: A list of the parts below.
- `path`, `lane`: The key of its conversation, as in `ConversationKey`.
- `position`, `exact`: As on a `Chat`.
- `reused`: The reply came from a log.
- `recorded`: For a stale reply, the request that it was given for: `base` to `messages` again,
  against other `recorded` ones.

Each part of `messages` is one of:

- `[start, stop]`: That slice of the base's messages, less its instructions.
- `{"message": {…}}`: A message in the OpenAI chat format.
- `{"output_of": step}`: The tool message for that call's output.
- `{"output": …, "call_id": …, "tool": …, "is_error": …}`: A tool message that differs from the
  logged output.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

from agentsim.errors import FormatError
from agentsim.log.chat import ToolSpec
from agentsim.log.events import ConversationKey, Event
from agentsim.log.messages import Entry, Messages, Output, Stretch, as_message
from agentsim.log.requests import Request

KIND = "request"
Data = dict[str, Any]

_NOTHING = Request(0, 0, "", None, Messages("", Stretch()), (), None, {})
_WHO = {"step": int, "turn": int, "agent": str, "row": int}
_OPTIONAL = {"parent": int, "position": int}
_KEY = {"path": str, "lane": str}
_FLAGS = {"exact": bool, "reused": bool}
_CHANGES = {"base": int, "instructions": str, "tools": list, "settings": dict, "messages": list}


class RequestWriter:
    """Writes the requests of one run, in the order of the file."""

    def __init__(self) -> None:
        self._outputs: dict[str | None, Event] = {}
        self._latest: dict[object, tuple[int, Request]] = {}

    def saw(self, event: Event) -> None:
        if event.kind == "function_call_output":
            self._outputs[event.call_id] = event

    def record(self, request: Request) -> Data:
        data: Data = {"kind": KIND, **{name: getattr(request, name) for name in _WHO}}
        for name in (*_OPTIONAL, *_FLAGS):
            if (value := getattr(request, name)) != getattr(_NOTHING, name):
                data[name] = value
        key = request.conversation._asdict().items()
        data |= {name: part for name, part in key if part != getattr(ConversationKey(), name)}
        data |= self._change(request.step, request, "sent")
        if request.recorded is not None:
            data["recorded"] = self._change(request.step, request.recorded, "recorded")
        return data

    def _change(self, step: int, request: Request, role: str) -> Data:
        messages, stretch = request.messages, request.messages.stretch
        asker = (request.agent, request.parent, request.conversation)
        keys = [(role, key) for key in (stretch, asker, stretch.before, request.agent) if key]
        found = next((self._latest[key] for key in keys if key in self._latest), None)
        self._latest |= dict.fromkeys(keys, (step, request))
        data, base = ({}, _NOTHING) if found is None else ({"base": found[0]}, found[1])
        change: Data = data
        if messages.instructions != base.messages.instructions:
            change["instructions"] = messages.instructions
        if request.model != base.model:
            change["model"] = request.model
        if request.settings != base.settings:
            change["settings"] = request.settings
        if request.tools != base.tools:
            change["tools"] = [dataclasses.asdict(tool) for tool in request.tools]
        return change | {"messages": list(self._messages(messages, base.messages))}

    def _messages(self, messages: Messages, base: Messages) -> Iterator[Any]:
        kept = messages.shared_with(base)
        places = {id(entry): kept + i for i, entry in enumerate(base.entries(kept))}
        span = [0, kept]
        for entry in messages.entries(kept):
            place = places.pop(id(entry), None)
            if place == span[1]:
                span[1] += 1
                continue
            if span[0] < span[1]:
                yield span
            span = [0, 0] if place is None else [place, place + 1]
            if place is None:
                yield self._entry(entry)
        if span[0] < span[1]:
            yield span

    def _entry(self, entry: Entry) -> Data:
        if not isinstance(entry, Output):
            return {"message": as_message(entry)}
        event = self._outputs.get(entry.call_id)
        if event is not None and event.output is entry.data and _output_of(event)[:4] == entry[:4]:
            return {"output_of": event.step}
        data = {"output": entry.data, "call_id": entry.call_id, "tool": entry.tool}
        return data | {"is_error": True} if entry.is_error else data


def _output_of(event: Event) -> Output:
    return Output(event.call_id, event.tool or "", event.output, event.is_error)


class RequestReader:
    """Reads the requests of one run, in the order of the file."""

    def __init__(self) -> None:
        self.requests: dict[int, Request] = {}
        self._recorded: dict[int, Request] = {}
        self._outputs: dict[int, Event] = {}

    def saw(self, event: Event) -> None:
        if event.kind == "function_call_output":
            self._outputs[event.step] = event

    def read(self, data: Data) -> Request:
        fields = _WHO | _OPTIONAL | _FLAGS
        _check(data, fields | _KEY | _CHANGES | {"kind": str, "recorded": dict})
        if missing := _WHO.keys() - data.keys():
            raise FormatError(f"a request needs the field {min(missing)!r}")
        if data["step"] in self.requests:
            raise FormatError("a request needs a step of its own")
        who = {name: data[name] for name in fields if name in data}
        who["conversation"] = ConversationKey(data.get("path", ""), data.get("lane"))
        request = self.requests[data["step"]] = self._changed(data, self.requests, who)
        if "recorded" in data:
            _check(data["recorded"], _CHANGES)
            recorded = self._changed(data["recorded"], self._recorded, who)
            request.recorded = self._recorded[request.step] = recorded
        return request

    def _changed(self, data: Data, earlier: dict[int, Request], who: Data) -> Request:
        if "base" in data and data["base"] not in earlier:
            raise FormatError(f"its base, step {data['base']}, is no earlier request")
        base = earlier[data["base"]] if "base" in data else _NOTHING
        stretch = self._stretch(data.get("messages", []), base.messages)
        fields: Data = {"parent": None} | who
        return Request(
            **fields,
            messages=Messages(data.get("instructions", base.messages.instructions), stretch),
            tools=tuple(map(_tool, data["tools"])) if "tools" in data else base.tools,
            model=data.get("model", base.model),
            settings=data.get("settings", base.settings),
        )

    def _stretch(self, parts: list[Any], base: Messages) -> Stretch:
        entries: list[Entry] = []
        kept = taken = 0
        for index, part in enumerate(parts):
            match part:
                case [int(start), int(stop)] if 0 <= start < stop <= base.size:
                    # Each at most once, or a short file could spell a history of any length.
                    if (taken := taken + stop - start) > base.size:
                        raise FormatError("a request takes more messages than its base has")
                    if index == start == 0:
                        kept = stop
                    else:
                        entries += map(base.entry, range(start, stop))
                case {"message": dict(message)}:
                    entries.append(message)
                case {"output_of": int(step)} if step in self._outputs:
                    entries.append(_output_of(self._outputs[step]))
                case {"output": output, "call_id": str() | None as call_id, "tool": str(tool)}:
                    entries.append(Output(call_id, tool, output, part.get("is_error") is True))
                case _:
                    raise FormatError(f"item {index + 1} of field 'messages' cannot be read")
        stretch = base.continued(kept) if kept else Stretch()
        stretch.entries += entries
        return stretch


def _check(data: Data, types: dict[str, Any]) -> None:
    for name, value in data.items():
        if name == "model" and isinstance(value, str | None):
            continue
        if name not in types and name != "model":
            raise FormatError(f"unknown field {name!r:.60}")
        if type(value) is not types.get(name) or (type(value) is int and not 0 <= value <= 2**53):
            raise FormatError(f"field {name!r} has the wrong type, or is out of range")


def _tool(data: Any) -> ToolSpec:
    match data:
        case {"name": str(name), "description": description, "parameters": parameters}:
            return ToolSpec(name, description, parameters)
    raise FormatError("each of field 'tools' needs a name, a description and parameters")
