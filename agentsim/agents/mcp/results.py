"""An MCP tool's result as a Python value."""

import base64
from typing import TYPE_CHECKING, Any

from agentsim.log.values import canonical, parse_or_text

if TYPE_CHECKING:
    from mcp import types


class Attachment:
    """An image, a sound or a file. The log and the model get a line about it, not its bytes."""

    def __init__(self, mime_type: str | None, encoded: str) -> None:
        self.mime_type = mime_type or "application/octet-stream"
        self._encoded = encoded

    @property
    def data(self) -> bytes:
        return base64.b64decode(self._encoded)

    def __repr__(self) -> str:
        size = len("".join(self._encoded.split()).rstrip("=")) * 3 // 4
        return f"[{self.mime_type}, {size} bytes]"


def value_of(result: "types.CallToolResult") -> Any:
    """Return the structured content, or else the text. Several parts come as a list."""
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    text, structured = "\n".join(texts), result.structured_content
    if structured is not None and not (result.is_error and text):
        value = _unwrapped(structured, text)
        # Servers repeat it as text, or a list's items one by one, for clients that cannot read it.
        known = {canonical(each) for each in (structured, value, *_items(value))} | {'""'}
        parts = [value, *(part for part in parts if not _is_among(part, known))]
    elif len(texts) == len(parts):
        return text
    return parts[0] if len(parts) == 1 else parts


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _is_among(part: Any, known: set[str]) -> bool:
    return isinstance(part, str) and not known.isdisjoint(
        map(canonical, (part, parse_or_text(part)))
    )


def _unwrapped(structured: Any, text: str) -> Any:
    """Remove the {"result": ...} that servers put round a non-object, though not in its text."""
    only_result = isinstance(structured, dict) and list(structured) == ["result"]
    return structured["result"] if only_result and parse_or_text(text) != structured else structured


def _part(block: Any) -> Any:
    content = block.resource if block.type == "resource" else block
    if hasattr(content, "text"):
        return content.text
    for field in ("data", "blob"):
        if hasattr(content, field):
            return Attachment(content.mime_type, getattr(content, field))
    return block.model_dump(mode="json", exclude_none=True)
