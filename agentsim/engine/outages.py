"""Telling a provider's failure from one that the agent's own request or code has caused."""

import re
from collections.abc import Iterator, Mapping

from agentsim.errors import KeyMissing, ModelError

# No key, no credit, no permission, too slow, too many, and the server's own faults.
_OUTAGE_STATUSES = frozenset({401, 402, 403, 408, 429, *range(500, 600)})
_STATUS_FIELDS = ("status_code", "status", "code")
# The SDKs and HTTP clients share no base class, but they name these failures alike.
_OUTAGE_CLASSES = re.compile(
    "RateLimit|Throttl|Overloaded|ServiceUnavailable|InternalServer|Connect|Timeout|NetworkError"
    "|RemoteProtocolError|IncompleteRead|ChunkedEncoding|ClientPayloadError|URLError"
)
# What servers call an error inside a 200 when the request, or the model's own reply, is at fault.
_REQUEST_FAULTS = re.compile(
    "invalid|validation|context|too_large|content_|policy|safety|tool_use|not_found"
)


def causes_of(error: BaseException | None, seen: set[int] | None = None) -> Iterator[BaseException]:
    """Yield `error` and each exception that led to it."""
    seen = set() if seen is None else seen
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for other in (*members, error.__cause__, error.__context__):
            yield from causes_of(other, seen)


def is_outage(error: BaseException | None) -> bool:
    """Return whether a model call's failure, or anything that led to it, is the provider's."""
    return any(map(_tells_of_an_outage, causes_of(error)))


def is_network_outage(error: BaseException | None) -> bool:
    """Return the same for an error from outside a model call.

    There, Python's own `TimeoutError` and `ConnectionError` may have any cause.
    """
    causes = (cause for cause in causes_of(error) if type(cause).__module__ != "builtins")
    return any(map(_tells_of_an_outage, causes))


def is_outage_status(status: int) -> bool:
    return status in _OUTAGE_STATUSES


def reports_outage(body: object) -> bool:
    """Return whether an error that came inside a 200, as a body or an event, is the provider's.

    The server had accepted the request, so it is, unless the error blames that request.
    """
    if not isinstance(body, Mapping):
        return True
    for wrapper in ("response", "error"):
        if isinstance(body.get(wrapper), Mapping):
            return reports_outage(body[wrapper])
    if (status := _first_status(*map(body.get, _STATUS_FIELDS))) is not None:
        return is_outage_status(status)
    return not _REQUEST_FAULTS.search(f"{body.get('type')} {body.get('code')}".lower())


def _tells_of_an_outage(error: BaseException) -> bool:
    if isinstance(error, KeyMissing) or (isinstance(error, ModelError) and error.is_outage):
        return True
    holders = error, getattr(error, "response", None)
    status = _first_status(*(getattr(h, name, None) for h in holders for name in _STATUS_FIELDS))
    if isinstance(response := holders[1], Mapping):  # as boto3 has it
        status = _first_status(
            status, (response.get("ResponseMetadata") or {}).get("HTTPStatusCode")
        )
    if status is not None and status >= 400:
        return is_outage_status(status)
    if isinstance(body := getattr(error, "body", None), Mapping):
        return reports_outage(body)
    return any(_OUTAGE_CLASSES.search(kind.__name__) for kind in type(error).__mro__)


def _first_status(*values: object) -> int | None:
    return next((value for value in values if isinstance(value, int) and 100 <= value < 600), None)
