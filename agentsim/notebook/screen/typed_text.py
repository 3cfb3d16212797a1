"""Between values and the text of an editor. Text is parsed as JSON or kept: never evaluated."""

import json
from typing import Any

from agentsim.errors import ToolError, UsageError, describe
from agentsim.log.values import capture, parse_or_text

LONGEST_EDIT = 1_000_000

# Each reads back as "Name: message", so an error that is typed or recorded is raised word for word.
ERRORS: dict[str, type[Exception]] = {"Error": ToolError} | {
    kind.__name__: kind
    for kind in (
        ConnectionError,
        FileNotFoundError,
        LookupError,
        OSError,
        PermissionError,
        RuntimeError,
        TimeoutError,
        TypeError,
        ValueError,
    )
}


def read_result(text: str, is_error: bool) -> Any:
    """Return a tool's output, or the exception that it fails with."""
    if not is_error:
        return parse_or_text(text)
    name, _, message = text.partition(": ")
    return ERRORS[name](message) if name in ERRORS else ToolError(text)


def read_arguments(text: str) -> dict[str, Any]:
    try:
        arguments = capture(json.loads(text or "{}"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise UsageError('The arguments must be one JSON object, such as {"city": "Oslo"}.')
    return arguments


def as_json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)


def write_result(value: Any) -> str:
    """Return the text that `read_result` turns into `value`."""
    if isinstance(value, BaseException):
        text = describe(value).removeprefix("Error: ")
    elif isinstance(value, str) and parse_or_text(value) == value:
        text = value
    else:
        text = as_json(capture(value))
    if len(text) > LONGEST_EDIT:
        raise UsageError(f"This has {len(text):,} characters, too many to edit here. Use code.")
    return text
