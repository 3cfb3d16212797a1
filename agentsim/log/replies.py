"""What a model answers with."""

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from agentsim.errors import UsageError


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A requested call. `arguments` is a dict, or the raw text that a model sent."""

    name: str
    arguments: Any = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that a model call used. Unknown is None.

    `output_tokens` counts reasoning too, and the cache's tokens are among `input_tokens`.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    _: KW_ONLY
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None

    def __post_init__(self) -> None:
        for name in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"):
            count = getattr(self, name)
            if count is None or (type(count) is int and 0 <= count < 2**53):
                continue
            if not isinstance(count, numbers.Real) or not 0 <= float(count) < 2**53 or count % 1:
                raise UsageError(f"{name} must be a whole number or None, not {count!r:.60}.")
            object.__setattr__(self, name, int(float(count)))


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's whole answer. `data` is JSON data for an adapter or model to get back on replay.

    `model` is the name that the provider answered under.
    """

    text: str | None = None
    calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    data: dict[str, Any] | None = None
    _: KW_ONLY
    model: str | None = field(default=None, compare=False)
    finish_reason: str | None = field(default=None, compare=False)
    reasoning: str | None = field(default=None, compare=False)


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A request to call the tool `name`."""
    return ToolCall(name, arguments)


def as_reply(value: object) -> Reply:
    """Any of the forms that a model may return, as a checked Reply."""
    if isinstance(value, Reply):
        reply = value
        for name in ("text", "model", "finish_reason", "reasoning"):
            if not ((text := getattr(reply, name)) is None or isinstance(text, str)):
                raise UsageError(f"A Reply's {name} must be text, not {type(text).__name__}.")
        if not isinstance(reply.calls, (list, tuple)):
            raise UsageError("A Reply's calls must be a list of ToolCall.")
        if not (reply.data is None or isinstance(reply.data, dict)):
            raise UsageError("A Reply's data must be a dict.")
        if not (reply.usage is None or isinstance(reply.usage, Usage)):
            raise UsageError("A Reply's usage must be a Usage(input_tokens, output_tokens).")
    elif isinstance(value, ToolCall):
        reply = Reply(None, (value,))
    elif isinstance(value, str):
        return Reply(value)
    elif isinstance(value, (list, tuple)):
        reply = Reply(None, value)
    else:
        raise UsageError(
            "A model's reply is text, a ToolCall, a list of ToolCall or a Reply, "
            f"not {type(value).__name__}."
        )
    for requested in reply.calls:
        if not isinstance(requested, ToolCall) or not isinstance(requested.name, str):
            raise UsageError(f'Expected a call such as call("tool", x=1), not {requested!r:.80}.')
    return reply
