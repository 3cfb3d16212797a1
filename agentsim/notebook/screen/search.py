"""What a search matches. `static/search.js` does the same in the browser."""

import re
from typing import Any

from agentsim.log.values import as_text, shorten
from agentsim.secrets import hide

_STEP = re.compile(r"(?P<word>step\s*|#)?(?P<step>[0-9]{1,9})", re.IGNORECASE)
_PIECE = re.compile(r'(?P<colon>:\s*)|(?P<space>\s+)|(?P<slashes>\\+)|(?P<quote>")|.')
_LEAD_IN = 8  # characters: in a narrow row, more would push the match out of sight


def _loosely(piece: re.Match[str]) -> str:
    """Details prints `page: 400` and real line breaks, where JSON has quotes and escapes."""
    match piece.lastgroup:
        case "colon":
            return r'"?:(?:\s|\\[nrt])*"?'
        case "space":
            return r"(?:\s|\\[nrt])+"
        case "slashes":
            return rf"\\{{{len(piece[0])},{2 * len(piece[0])}}}"
        case "quote":
            return r'\\?"'
    return re.escape(piece[0])


class Search:
    """Text to find. A number also finds that step, and `step 3` or `#3` finds only the step."""

    def __init__(self, typed: str) -> None:
        number = _STEP.fullmatch(typed := typed.strip())
        self.step = int(number["step"]) if number else None
        self.is_for_text = not (number and number["word"])
        self._pattern = re.compile(_PIECE.sub(_loosely, typed), re.IGNORECASE)

    def finds(self, value: Any) -> bool:
        return self.is_for_text and self._pattern.search(as_text(value)) is not None

    def stretch_of(self, value: Any, limit: int) -> str | None:
        """Return the text of `value` from just before its first match, if it has one."""
        text = as_text(hide(value))
        if not self.is_for_text or (found := self._pattern.search(text)) is None:
            return None
        if found.start() <= 2 * _LEAD_IN:
            return shorten(text, limit)
        return "…" + shorten(text[found.start() - _LEAD_IN :], limit)
