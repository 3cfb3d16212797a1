"""The parts of a run as a reader finds them, and the log that they make."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from agentsim.log.chat import ToolSpec
from agentsim.log.events import USER, Event
from agentsim.log.messages import Messages

# Some models write their reasoning ahead of their answer.
_THINKING = re.compile(r"\s*<(think|thinking)>(.*?)</\1>\s*", re.DOTALL)


class Thought(str):
    """Reasoning among a message's texts. It is not speech."""


@dataclass(frozen=True, slots=True)
class DraftPrompt:
    """What a file records of a request. The rest is rebuilt from the events."""

    tools: tuple[ToolSpec, ...] | None = None
    model: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    messages: Messages | None = None
    exact: bool = False


@dataclass(slots=True, eq=False)
class DraftCall:
    name: str
    arguments: Any
    id: str = ""
    time: float | None = None
    # The rest is set once the call is part of a run.
    agent: str = ""
    parent: "DraftCall | None" = None
    depth: int = 0
    answered: bool = False
    step: int = 0


@dataclass(slots=True, eq=False)
class DraftResult:
    """A tool's output. `is_error` is None where the format has no such flag."""

    output: Any
    id: str = ""
    name: str = ""
    is_error: bool | None = None
    time: float | None = None
    duration: float | None = None
    call: DraftCall | None = None
    text: str | None = None
    """The output as the file has it, if that is JSON text."""


@dataclass(slots=True, eq=False)
class DraftMessage:
    """A message. It can grow after it is added, as some formats spread a reply over records."""

    role: Literal["user", "system", "assistant", "error", "handoff"]
    texts: list[str] = field(default_factory=list)
    calls: list[DraftCall] = field(default_factory=list)
    results: list[DraftResult] = field(default_factory=list)
    agent: str = ""
    parent: DraftCall | None = None
    time: float | None = None
    duration: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    model: str | None = None
    finish_reason: str | None = None
    prompt: DraftPrompt | None = None
    bill: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        return "\n".join(text for text in self.texts if text and type(text) is not Thought)

    def speech_and_reasoning(self) -> tuple[str, str | None]:
        speech = self.text
        thoughts = [text.strip() for text in self.texts if type(text) is Thought]
        if written := _THINKING.match(speech):
            speech, thoughts = speech[written.end() :], [*thoughts, written[2].strip()]
        return speech, "\n\n".join(dict.fromkeys(filter(None, thoughts))) or None

    def take(self, piece: "DraftMessage") -> None:
        """Add a further piece of the same reply."""
        self.texts += piece.texts
        self.calls += piece.calls
        if piece.input_tokens is not None:  # A bill goes with its counts.
            self.bill = piece.bill
        for name in _ABOUT_A_REPLY:
            if (value := getattr(piece, name)) is not None:
                setattr(self, name, value)


_ABOUT_A_REPLY = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("model", "finish_reason"),
)


class Numbering:
    """Gives drafts their steps and turns, by the rules in `agentsim.log.events`."""

    def __init__(self) -> None:
        self._step = self._turn = 0
        self.prompts: dict[int, DraftPrompt] = {}

    def events(self, drafts: Iterable[DraftMessage | DraftResult]) -> Iterator[Event]:
        for draft in drafts:
            if isinstance(draft, DraftResult):
                yield self._output(draft)
            elif draft.role == "assistant":
                yield from self._reply(draft)
            else:
                if draft.texts or not draft.calls:
                    yield self._remark(draft)
                for call in draft.calls:
                    yield self._request(call)

    def _event(self, draft: DraftMessage | DraftCall, **fields: Any) -> Event:
        if (parent := draft.parent) is not None:
            fields.update(parent=parent.step, depth=parent.depth + 1)
        return Event(turn=self._turn, agent=draft.agent, **fields)

    def _remark(self, message: DraftMessage) -> Event:
        fields: dict[str, Any] = {"kind": "message", "text": message.text}
        if message.agent == USER and message.parent is None:
            self._turn += 1
            fields["imported"] = True
        if message.role == "error":
            fields.update(kind="error", is_error=True)
        elif message.role == "handoff":
            fields = {"kind": "agent_handoff", "to_agent": message.text}
        return self._event(message, step=self._step + 1, time=message.time, **fields)

    def _reply(self, reply: DraftMessage) -> Iterator[Event]:
        self._step += 1
        step = self._step
        if reply.prompt is not None:
            self.prompts[step] = reply.prompt
        text, reasoning = reply.speech_and_reasoning()
        about = {name: getattr(reply, name) for name in ("duration", *_ABOUT_A_REPLY)}
        about |= {"reasoning": reasoning, "data": reply.bill and {"bills": [reply.bill]}}
        if text or not reply.calls:
            yield self._event(
                reply,
                kind="message",
                step=step,
                model_step=step,
                text=text,
                time=reply.time,
                **about,
            )
            about = {}
        for call in reply.calls:
            yield self._request(call, model_step=step, **about)
            about = {}

    def _request(self, call: DraftCall, **fields: Any) -> Event:
        self._step += 1
        call.step = self._step
        call.id = call.id or f"generated_{call.step}"
        return self._about(
            call, kind="function_call", arguments=call.arguments, time=call.time, **fields
        )

    def _output(self, result: DraftResult) -> Event:
        assert result.call is not None
        return self._about(
            result.call,
            kind="function_call_output",
            output=result.output,
            output_text=result.text,
            imported=True,
            is_error=bool(result.is_error),
            source="real",
            time=result.time,
            duration=result.duration,
        )

    def _about(self, call: DraftCall, **fields: Any) -> Event:
        return self._event(call, step=call.step, tool=call.name, call_id=call.id, **fields)
