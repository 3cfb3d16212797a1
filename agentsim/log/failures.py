"""The one definition of a tool's failure: it raised, or its result says that it failed."""

import re
from typing import Any

from agentsim.log.events import Event, origin

_HEAD, _TAIL = 200, 300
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
# -1 is how several tools say that a command is still running.
_BAD = r"(?!-1\b)-?[1-9]\d*\b"
_BAD_CODE = re.compile(rf"{_BAD}(\.0)?")
# As Codex, Claude Code and mini-swe-agent begin a command's output.
_EXIT_FIRST = re.compile(
    rf"(?:Exit code:? |<returncode>|(?:Chunk ID.*\n)?Wall time.*\nProcess exited with code ){_BAD}"
)
# As Gemini CLI and OpenHands end it.
_EXIT_LAST = re.compile(
    rf"(?:^|\n)Exit Code: {_BAD}(?:\n(?:Signal|Background PIDs|Process Group PGID):.*)*\s*$"
    rf"|\[(?:The c|C)ommand (?:completed|finished) with exit code {_BAD}\.?\](?:\n\[.*\])*\s*$"
)
_EXIT_FIELDS = ("exit_code", "exitCode", "returncode", "return_code")
_ERROR_FIELDS = frozenset(
    {"error", "isError", "is_error", "success", "ok", "status", "result", "output", *_EXIT_FIELDS}
)
_TIMINGS = re.compile(r"(Chunk ID|Wall time|Process Group PGID):.*|\b\d+\.\d+ ?(s|seconds)\b")


def is_failure(output: Any, is_error: bool, source: str | None) -> bool:
    """A call that the guard blocked did not reach its tool."""
    return source != "guard" and (is_error or reads_as_error(output))


def failed(event: Event) -> bool:
    is_output = event.kind == "function_call_output"
    return is_output and is_failure(event.output, event.is_error, origin(event))


def same_failure(one: Any, other: Any) -> bool:
    """Alike, but for how long a command took."""
    return bool(one == other or _untimed(one) == _untimed(other))


def _untimed(output: Any) -> Any:
    if type(output) is dict and "output" in output and _has_bad_exit(output):
        return _TIMINGS.sub("", str(output["output"]))
    return _TIMINGS.sub("", output) if type(output) is str and _tells_bad_exit(output) else output


def is_bad_exit(code: object) -> bool:
    """An export may have written it as 1.0 or "1"."""
    return type(code) in (int, float, str) and _BAD_CODE.fullmatch(str(code)) is not None


def _has_bad_exit(output: dict[str, Any]) -> bool:
    about = output.get("metadata")
    places = (output, about) if type(about) is dict else (output,)
    return any(is_bad_exit(place.get(name)) for place in places for name in _EXIT_FIELDS)


def _tells_bad_exit(text: str) -> bool:
    tail = text[-_TAIL:]
    return bool(_EXIT_FIRST.match(text, 0, _HEAD) or ("xit " in tail and _EXIT_LAST.search(tail)))


def reads_as_error(output: Any) -> bool:
    """Whether JSON data announces a failure: text by how it starts, an object by its fields.

    Text: `Error: …`, `ValueError: …`, `[ERROR]`, `An error occurred`, `Failed to …`, a traceback,
    or a command's exit code other than 0 and -1, as coding agents write it. Only English is
    recognised. An object: an `error` that is neither empty nor a number, a true `isError` or
    `is_error`, a false `success` or `ok`, the `status` "error", such an exit code, or only a
    `result` or `output` that is such text.
    """
    if type(output) is str:
        return _ERROR_TEXT.match(output, 0, _HEAD) is not None or _tells_bad_exit(output)
    if type(output) is not dict or output.keys().isdisjoint(_ERROR_FIELDS):
        return False
    error, result = output.get("error"), output.get("result", output.get("output"))
    return (
        # A number in `error` is as likely a measurement.
        (bool(error) and type(error) not in (int, float))
        or output.get("isError") is True
        or output.get("is_error") is True
        or output.get("success") is False
        or output.get("ok") is False
        or output.get("status") in ("error", "ERROR")
        or _has_bad_exit(output)
        or (type(result) is str and len(output) == 1 and reads_as_error(result))
    )
