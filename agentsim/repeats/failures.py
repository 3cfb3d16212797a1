"""Recognising a failure that a tool returned as an ordinary result."""

import re
from typing import Any

_HEAD = 200
_ERROR_TEXT = re.compile(
    r"""\s*(?:
        (?:[\w.]*(?:error|exception)|fatal|failed|failure)\s*(?::|-\s|!|$)  # ValueError: ...
      | [\[<(]\w*error[\]>)]                                                # [ERROR] ...
      | error\s(?:\d+|code|in|while|when|occurred|\w+ing)\b                 # Error calling ...
      | an?\s(?:\w+\s)?(?:error|exception)\s(?:has\s)?occurred
      | (?:failed|unable)\sto\s
      | traceback\s\(most\srecent
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_ERROR_FIELDS = frozenset({"error", "isError", "is_error", "success", "ok", "status", "result"})


def reads_as_error(output: Any) -> bool:
    """Whether JSON data announces a failure: text by how it starts, an object by its fields."""
    if type(output) is str:
        return _ERROR_TEXT.match(output, 0, _HEAD) is not None
    if type(output) is not dict or output.keys().isdisjoint(_ERROR_FIELDS):
        return False
    error, result = output.get("error"), output.get("result")
    return (
        # A number in `error` is as likely a measurement.
        (bool(error) and type(error) not in (int, float))
        or output.get("isError") is True
        or output.get("is_error") is True
        or output.get("success") is False
        or output.get("ok") is False
        or output.get("status") in ("error", "ERROR")
        or (type(result) is str and len(output) == 1 and reads_as_error(result))
    )
