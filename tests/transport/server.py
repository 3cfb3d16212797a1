"""A server that sends exactly the bytes that a test gives it, and checks AWS's signatures."""

import base64
import contextlib
import hashlib
import hmac
import json
import re
import select
import struct
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

from tests.kit import WAIT

KEY = "sk-for-the-stand-in"
AWS_KEY, AWS_SECRET = "AKIAMADEUPFORTESTS00", "made-up-secret-for-the-stand-in"
COOKIE = "a-cookie-of-the-stand-in"
SSE, AMAZON = "text/event-stream", "application/vnd.amazon.eventstream"
HANG_UP = object()
"""Among a response's pieces: send no more, until the client closes the connection."""


@dataclass
class Raw:
    """An Event among the pieces holds the rest back. `cut` is how many bytes on the wire go out."""

    pieces: list
    kind: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)
    chunked: bool = True
    cut: int | None = None


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: object


def whole(data, status=200, **more):
    return Raw([json.dumps(data).encode()], status=status, chunked=False, **more)


def sse(event):
    name = event.get("type") or event.get("event_type")
    return (f"event: {name}\n" * bool(name) + f"data: {json.dumps(event)}\n\n").encode()


def frame(kind, payload, message="event"):
    named = {f":{message}-type": kind, ":message-type": message}
    headers = b"".join(
        struct.pack(f">B{len(k)}sBH", len(k), k.encode(), 7, len(v)) + v.encode()
        for k, v in named.items()
    )
    body = json.dumps(payload).encode()
    data = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    data += struct.pack(">I", zlib.crc32(data)) + headers + body
    return data + struct.pack(">I", zlib.crc32(data))


def wrapped(event):
    return frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


def is_signed(handler, body):
    """Signature Version 4, from AWS's description of it."""
    found = re.search(
        r"Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        handler.headers["Authorization"],
    )
    scope, names, signature = found.groups()
    headers = "".join(f"{name}:{handler.headers[name]}\n" for name in names.split(";"))
    path, _, query = handler.path.partition("?")
    lines = [handler.command, quote(path), query, headers, names, hashlib.sha256(body).hexdigest()]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{AWS_SECRET}".encode()
    for part in (
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{handler.headers['X-Amz-Date']}\n{scope}\n{digest}",
    ):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        data = body if "protobuf" in headers.get("content-type", "") else json.loads(body or "null")
        self.server.seen.append(seen := Seen(self.command, self.path, headers, data))
        if headers.get("authorization", "").startswith("AWS4") and not is_signed(self, body):
            self.respond(whole({"message": "The signature does not match."}, 403))
        elif (answer := self.server.answer(seen)) is None:
            self.close_connection = True
        else:
            self.respond(answer if isinstance(answer, Raw) else whole(answer))

    do_GET = do_POST

    def respond(self, raw):
        size = sum(len(piece) for piece in raw.pieces if isinstance(piece, bytes))
        framing = {"Transfer-Encoding": "chunked"} if raw.chunked else {"Content-Length": size}
        self.send_response_only(raw.status)
        usual = {"Content-Type": raw.kind, "X-Request-Id": "r-1", "Set-Cookie": f"a={COOKIE}"}
        for name, value in (usual | framing | raw.headers).items():
            self.send_header(name, value)
        self.end_headers()
        left = raw.cut
        for piece in [*raw.pieces, b""]:
            if piece is HANG_UP:
                select.select([self.connection], [], [], WAIT)
                self.server.hung_up.set()
                self.close_connection = True
                return
            if isinstance(piece, threading.Event):
                assert piece.wait(WAIT)
                continue
            data = (b"%x\r\n%s\r\n" % (len(piece), piece) if raw.chunked else piece)[:left]
            self.wfile.write(data)
            left = left and left - len(data)
        self.close_connection |= raw.cut is not None

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`answer(seen)` returns a `Raw`, JSON data, or None to hang up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.answer, self.hung_up = [], None, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def take(self):
        seen, self.seen = self.seen, []
        return seen

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
