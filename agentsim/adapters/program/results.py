"""What a program's turn has returned, as the text that the control compares."""

import json
from typing import Any

from agentsim.effects.stack import is_the_users_module
from agentsim.log.values import capture, one_level_of
from agentsim.secrets import hide

_LONGEST, _DEEPEST, _MOST_PARTS = 20_000, 12, 5_000
_LIBRARIES = (
    *("agents", "agentsim", "anthropic", "dspy", "google", "langchain", "langchain_core"),
    *("langgraph", "litellm", "livekit", "openai", "pydantic_ai", "smolagents", "strands"),
)
_ANSWERS = ("final_output", "output_text", "output", "text", "content", "message", "choices")


def as_compared(result: Any) -> str:
    """Of a long result, return its two ends."""
    text = json.dumps(hide(_Reduction().of(result, 0)), ensure_ascii=False, sort_keys=True)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]} … {text[-_LONGEST // 2 :]}"


class _Reduction:
    """Of a framework's object only the answer counts, and not its ids or its usage."""

    def __init__(self) -> None:
        self._parts = 0

    def of(self, value: Any, depth: int) -> Any:
        self._parts += 1
        if depth > _DEEPEST or self._parts > _MOST_PARTS:
            return "…"
        try:
            inner = _inside(value)
        except Exception:
            return f"<{type(value).__name__}>"
        if isinstance(inner, dict):
            return {str(capture(key)): self.of(item, depth + 1) for key, item in inner.items()}
        return [self.of(item, depth + 1) for item in inner] if isinstance(inner, list) else inner


def _inside(value: Any) -> Any:
    kind: Any = type(value)
    if isinstance(value, bytes | bytearray):  # They cannot be searched for a secret.
        return "<bytes>"
    if kind.__module__.partition(".")[0] in _LIBRARIES and not isinstance(value, str | dict):
        answers = (getattr(value, name) for name in _ANSWERS if hasattr(value, name))
        return {kind.__name__: next(answers, None)}
    is_the_users = is_the_users_module(kind.__module__)
    if is_the_users and kind.__repr__ is object.__repr__:
        return dict(getattr(value, "__dict__", {}))
    if is_the_users and hasattr(kind, "model_fields"):  # To dump it would lose the kinds inside.
        return dict(value)
    return one_level_of(value)
