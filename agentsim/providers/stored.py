"""A server's response as the log keeps it, in a form in which a secret can be found and hidden.

An event's `data` has a list under `http_responses`: the response to the request, and for a reply
that was made in the background, those to each later look at it. Each has:

- `status`, `reason`, `version` and `headers`, unless the request failed before there were any.
- `body`: the text, with no compression. A byte that is no UTF-8 is a lone surrogate.
- `frames`: in place of most of the body, those of an Amazon event stream. Each is its headers, its
  payload, and, if that wraps an event in base64, the event and the rest of the payload. In a file,
  a frame that is cut or damaged is blanked.
- `sizes`: those of the pieces in which it came, if there were several.
- `error`: what the HTTP client raised after that, as in an event's `exception`, with its `text`.
- `cut`: in place of that, for a client that finds a cut by itself: how many more bytes the server
  had announced, and how many at the body's end are of an unfinished chunk.
- `times`: how often in a row it came, if more than once.
"""

import base64
import itertools
import re
import zlib
from typing import NamedTuple

from agentsim.errors import FormatError, describe
from agentsim.hooks.messages import ConnectionCut, Head
from agentsim.log import exceptions
from agentsim.log.secret_fields import is_secret
from agentsim.providers.codec import MALFORMED, Data
from agentsim.providers.framing import Frame, frames_in, is_amazons
from agentsim.secrets.names import kind_of

RESPONSES = "http_responses"
_GZIP = 31
_WRAPPED = re.compile(
    r'(\{\s*"bytes":\s*")((?:[\w+/]{4})*(?:[\w+/]{2}==|[\w+/]{3}=)?)(".*)', re.S | re.A
)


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


def as_sent(response: KeptResponse) -> KeptResponse:
    """Return a logged response with a body that fits its head again."""
    head, pieces, error = response
    if head is None:
        return response
    if head.header("content-encoding").lower() == "gzip":  # A program may unpack that itself.
        packer = zlib.compressobj(wbits=_GZIP)
        pieces = [packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces]
        pieces += [] if error else [packer.flush()]
    else:
        head = head.with_header("content-encoding", None)
    if error is None or isinstance(error, ConnectionCut):
        missing = error.missing if error else 0
        head = head.with_header("content-length", str(sum(map(len, pieces)) + missing))
    return KeptResponse(head, pieces, error)


def _stored(response: KeptResponse) -> Data:
    stored: Data = {}
    if (head := response.head) is not None:
        headers = [[k, v] for k, v in head.headers if not (is_secret(k) or kind_of(k))]
        stored = head._asdict() | {"headers": headers}
    body, error = response.body, response.error
    if isinstance(error, ConnectionCut):  # A secret may go on into the unfinished chunk.
        stored["cut"] = [error.missing, len(error.unfinished_chunk)]
        body += error.unfinished_chunk
    elif error is not None:
        stored["error"] = exceptions.as_data(error) | {"text": str(error)}
    if is_amazons(body):
        stored["frames"], end = [], 0
        for frame in frames_in(body):
            if not body.startswith(bytes(frame), end):  # A wrong checksum has to stay so.
                break
            stored["frames"].append(_stored_frame(frame))
            end += frame.size
        body = body[end:]
    stored["body"] = _text(body)
    if len(response.pieces) > 1:
        stored["sizes"] = list(map(len, response.pieces))
    return stored


def _restored(stored: Data) -> KeptResponse:
    head, error = None, stored.get("error")
    error = error and exceptions.like(error, error["text"])
    if "status" in stored:
        headers = [(str(name), str(value)) for name, value in stored["headers"]]
        head = Head(int(stored["status"]), stored["reason"], headers, stored["version"])
    frames = (bytes(_restored_frame(*frame)) for frame in stored.get("frames", ()))
    body = b"".join([*frames, _bytes(stored["body"])])
    if "cut" in stored:
        missing, unfinished = map(int, stored["cut"])
        end = max(0, len(body) - unfinished)
        body, error = body[:end], ConnectionCut(missing, body[end:])
    cuts = [0, *itertools.accumulate(stored.get("sizes", ())[:-1]), len(body)]
    pieces = [piece for start, end in itertools.pairwise(cuts) if (piece := body[start:end])]
    return KeptResponse(head, pieces, error)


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
