"""A Chat Completions server that plays a script, and is as strict as the strictest real one."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.kit import WAIT

FIELDS = {
    "system": {"role", "content"},
    "user": {"role", "content"},
    "assistant": {"role", "content", "tool_calls"},
    "tool": {"role", "content", "tool_call_id"},
}
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check(body):
    assert None not in body.values()
    assert body.get("tools") or not {"tools", "tool_choice", "parallel_tool_calls"} & set(body)
    assert body.get("stream") or "stream_options" not in body
    for tool in body.get("tools", ()):
        assert NAME.fullmatch(tool["function"]["name"])
        assert {"type", "properties"} <= set(tool["function"]["parameters"])
    unanswered = []
    for message in body["messages"]:
        assert set(message) <= FIELDS[message["role"]]
        assert isinstance(message["content"], str) or message["tool_calls"]
        if message["role"] == "tool":
            unanswered.remove(message["tool_call_id"])
        for call in message.get("tool_calls", ()):
            assert call["id"]
            assert NAME.fullmatch(call["function"]["name"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            unanswered.append(call["id"])
    assert unanswered == []


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def part(name=None, arguments=None, **fields):
    """A chunk with a piece of a tool call."""
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def stream(*chunks, cut=False):
    """An Event among the chunks holds the rest back. `cut` drops the connection in mid-body."""

    def respond(handler):
        handler.begin(200, "text/event-stream", {"Transfer-Encoding": "chunked"})
        for chunk in chunks:
            if isinstance(chunk, threading.Event):
                chunk.wait(WAIT)
            else:
                data = f"data: {json.dumps(chunk)}\n\n".encode()
                handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if cut:
            handler.close_connection = True
        else:
            handler.wfile.write(b"e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n")

    return respond


def says(text):
    return stream(delta(content=text), delta("stop"))


def plain(status, body, kind="application/json"):
    def respond(handler):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        handler.begin(status, kind, {"Content-Length": len(data), "Retry-After-Ms": 1})
        handler.wfile.write(data)

    return respond


def refusal(status, message):
    return plain(status, {"error": {"message": message}})


def silence(handler):
    """Answers nothing, until the client hangs up."""
    handler.rfile.read(1)
    handler.close_connection = True


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # A connection then lasts until its client closes it.

    def handle(self):
        self.server.count(1)
        with contextlib.suppress(ConnectionError):
            super().handle()
        self.server.count(-1)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.append(self.headers["Authorization"])
        self.server.count(0)
        try:
            assert self.path == "/v1/chat/completions"
            check(body)
            respond = self.server.script.pop(0)
        except Exception as error:
            respond = refusal(400, f"refused by the test's server: {error!r}")
        respond(self)

    def begin(self, status, kind, headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Loopback(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.bodies, self.keys = [], [], []
        self.connections = 0
        self._changed = threading.Condition()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def count(self, change):
        with self._changed:
            self.connections += change
            self._changed.notify_all()

    def until(self, condition):
        with self._changed:
            assert self._changed.wait_for(condition, WAIT)
