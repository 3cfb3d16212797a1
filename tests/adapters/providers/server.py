"""A stand-in for four providers. The same request always gets the same reply."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.adapters.providers.wires import Anthropic, ChatCompletions, Gemini, Responses

KEY = "sk-for-the-stand-in"
HEADER = "a-header-of-the-stand-in"


def event(piece):
    name = f"event: {piece['type']}\n" if "type" in piece else ""
    return f"{name}data: {json.dumps(piece)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        wire = next(wire for path, wire in server.wires.items() if path in self.path)
        server.bodies.append(body)
        server.path = self.path
        try:
            position = wire.position(body)
            whole = wire.whole(server.says(position, self.path, body), position, body)
        except Exception as error:
            server.refused.append((repr(error), body))
            self.send(400, {"error": {"code": 400, "message": repr(error)}})
            return
        if server.outages:
            server.outages -= 1
            self.send(503, {"error": {"code": 503, "message": "The model is overloaded."}})
        elif body.get("stream") or "stream" in self.path:
            self.send(200, "".join(map(event, wire.pieces(whole))), "text/event-stream")
        else:
            self.send(200, whole)

    def send(self, status, body, kind="application/json"):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        headers = {"Content-Type": kind, "Content-Length": len(data), "Set-Cookie": f"a={HEADER}"}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """`script[n]` answers a conversation that has n replies. The next `outages` requests fail."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.bodies, self.refused, self.outages = script, [], [], 0
        self.wires = {
            "/chat/completions": ChatCompletions(),
            "/responses": Responses(),
            "/messages": Anthropic(),
            "/models/": Gemini(),
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def says(self, position, path, body):
        return self.script[position]

    def take(self):
        """The requests since the last time, all of which were valid."""
        assert self.refused == [], self.refused
        bodies, self.bodies = self.bodies, []
        return bodies

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
