"""A server's response as the log keeps it, in a form in which a secret can be found and hidden.

An event's `data` has a list under `http_responses`: the response to the request, and for a reply
that was made in the background, those to each later look at it. Each has:

- `status`, `reason`, `version` and `headers`, unless the request failed before there were any.
- `body`: the text, with no compression. A byte that is no UTF-8 is a lone surrogate.
- `frames`: in place of most of the body, those of an Amazon event stream. Each is its headers, its
  payload, and, if that wraps an event in base64, the event and the rest of the payload.
- `sizes`: those of the pieces in which it came, if there were several.
- `error`: what the HTTP client raised after that, as in an event's `exception`, with its `text`.
- `times`: how often in a row it came, if more than once.
"""

import base64
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from agentsim.errors import FormatError, describe
from agentsim.log import exceptions
from agentsim.log.requests import is_secret
from agentsim.log.values import parse_or_text
from agentsim.providers.codec import MALFORMED, Data
from agentsim.providers.framing import Frame, frames_in, is_amazons
from agentsim.secrets import hide
from agentsim.secrets.names import kind_of

RESPONSES = "http_responses"
_WRAPPED = re.compile(
    r'(\{\s*"bytes":\s*")((?:[\w+/]{4})*(?:[\w+/]{2}==|[\w+/]{3}=)?)(".*)', re.S | re.A
)
_DATA_LINE = re.compile(r"(?:^|(?<=[\r\n]))(data: ?)([^\r\n]*)")


class Head(NamedTuple):
    status: int
    reason: str
    headers: list[tuple[str, str]]
    version: str = "HTTP/1.1"

    def header(self, name: str) -> str:
        """Return the value of the header whose name in lower case is `name`, or ""."""
        return next((value for key, value in self.headers if key.lower() == name), "")

    def with_header(self, name: str, value: str | None) -> "Head":
        """Return it with another value for a header that it has, or with None, without it."""
        pairs = ((key, value if key.lower() == name else old) for key, old in self.headers)
        return self._replace(headers=[(key, new) for key, new in pairs if new is not None])


class KeptResponse(NamedTuple):
    head: Head | None
    pieces: list[bytes]
    """They are not compressed, whatever the head says."""
    error: BaseException | None = None

    @property
    def body(self) -> bytes:
        return b"".join(self.pieces)


def as_data(responses: list[KeptResponse]) -> Data:
    stored: list[Data] = []
    for response in map(_stored, responses):
        if stored and all(
            stored[-1].get(name) == response.get(name) for name in ("status", "body")
        ):
            stored[-1]["times"] = stored[-1].get("times", 1) + 1
        else:
            stored.append(response)
    return {RESPONSES: stored}


def responses_in(data: Data | None) -> list[KeptResponse]:
    try:
        stored = (data or {}).get(RESPONSES, ())
        return [r for each in stored for r in [_restored(each)] * min(each.get("times", 1), 10**6)]
    except MALFORMED as error:
        raise FormatError(f"A saved HTTP response is damaged ({describe(error)}).") from None


def _stored(response: KeptResponse) -> Data:
    stored: Data = {}
    if (head := response.head) is not None:
        headers = [[k, v] for k, v in head.headers if not (is_secret(k) or kind_of(k))]
        stored = head._asdict() | {"headers": headers}
    if is_amazons(body := response.body):
        intact = list(frames_in(body))
        sent = b"".join(map(bytes, intact))
        if body.startswith(sent):  # A wrong checksum has to stay so.
            stored["frames"], body = list(map(_stored_frame, intact)), body[len(sent) :]
    stored["body"] = _text(body)
    if len(response.pieces) > 1:
        stored["sizes"] = list(map(len, response.pieces))
    if (error := response.error) is not None:
        stored["error"] = exceptions.as_data(error) | {"text": str(error)}
    return stored


def _restored(stored: Data) -> KeptResponse:
    head, error = None, stored.get("error")
    if "status" in stored:
        headers = [(str(name), str(value)) for name, value in stored["headers"]]
        head = Head(int(stored["status"]), stored["reason"], headers, stored["version"])
    frames = (bytes(_restored_frame(*frame)) for frame in stored.get("frames", ()))
    body = b"".join([*frames, _bytes(stored["body"])])
    cuts = [0, *itertools.accumulate(stored.get("sizes", ())[:-1]), len(body)]
    pieces = [piece for start, end in itertools.pairwise(cuts) if (piece := body[start:end])]
    return KeptResponse(head, pieces, error and exceptions.like(error, error["text"]))


def _stored_frame(frame: Frame) -> list[str]:
    headers, payload = _text(frame.headers), _text(frame.payload)
    if (wrapped := _WRAPPED.fullmatch(payload)) is None:
        return [headers, payload]
    return [headers, wrapped[1], _text(base64.b64decode(wrapped[2])), wrapped[3]]


def _restored_frame(headers: str, payload: str, event: str = "", rest: str = "") -> Frame:
    return Frame(_bytes(headers), _bytes(payload) + base64.b64encode(_bytes(event)) + _bytes(rest))


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


# Secrets


def with_secrets_in_sight(data: Any) -> Any:
    """Return `data`, with any response in it written such that `hide` finds all of its secrets.

    A stream may spread a secret over its events, and JSON text may spell one with escapes.
    """
    if not (isinstance(data, dict) and isinstance(data.get(RESPONSES), list)):
        return data
    try:
        responses = list(map(_in_sight, data[RESPONSES]))
    except MALFORMED:  # It is somebody else's data.
        return data
    return data if responses == data[RESPONSES] else data | {RESPONSES: responses}


def _in_sight(stored: Data) -> Data:
    if frames := stored.get("frames"):
        # The event is the payload, or what that wraps.
        texts = _texts_in_sight([frame[len(frame) // 2] for frame in frames])
        frames = [[*f[: len(f) // 2], t, *f[3:]] for f, t in zip(frames, texts, strict=True)]
        return stored | {"frames": frames}
    if not (lines := _DATA_LINE.findall(body := stored["body"])):
        return stored | {"body": _texts_in_sight([body])[0]}
    rewritten = iter(_texts_in_sight([text for _, text in lines]))
    return stored | {"body": _DATA_LINE.sub(lambda line: line[1] + next(rewritten), body)}


def _texts_in_sight(texts: list[str]) -> list[str]:
    """Return JSON texts. Only one that has a part of a secret may be written anew."""
    events = list(map(parse_or_text, texts))
    fields: defaultdict[object, list[tuple[Data, str]]] = defaultdict(list)
    for path, holder, name in _text_fields(events, ()):
        fields[path].append((holder, name))
    for places in fields.values():
        pieces = [holder[name] for holder, name in places]
        if len(set(pieces)) > 1 and hide(whole := "".join(pieces)) != "".join(hide(pieces)):
            for holder, name in places:
                holder[name], whole = whole, ""
    return list(map(_text_in_sight, texts, events))


def _text_fields(data: Any, path: tuple[object, ...]) -> Iterator[tuple[object, Data, str]]:
    """Yield each field that holds text. Those with one path may be pieces of one text."""
    if isinstance(data, list):
        for item in data:
            yield from _text_fields(item, path)
    elif isinstance(data, dict):
        index = str(data.get("index") or "")  # The pieces of parallel calls may take turns.
        for name, value in data.items():
            if isinstance(value, str):
                yield (*path, index, name), data, name
            else:
                yield from _text_fields(value, (*path, index, name))


def _text_in_sight(text: str, event: Any) -> str:
    if isinstance(event, str):
        return text
    if (hidden := hide(event)) is event and event == parse_or_text(text):
        return text
    forms = (text, json.dumps(event))
    return next((f for f in forms if parse_or_text(hide(f)) == hidden), json.dumps(hidden))
