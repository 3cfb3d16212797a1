import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def key():
    """A new one each time, as the process goes on knowing those of earlier tests."""
    return f"mk-{uuid.uuid4().hex}"


class Echo(BaseHTTPRequestHandler):
    """Repeats the request's headers and path: in a 401, a reply or a stream, as its model says."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        words = " ".join(value.split()[-1] for value in self.headers.values() if value)
        words += " " + self.path.replace("=", " ")
        choice = {"index": 0, "finish_reason": "stop"}
        if body.get("model", "refuse") == "refuse":
            self.send(401, {"error": {"message": f"Unknown: {words}"}})
        elif "responses" in self.path:
            self.send(200, {"id": "r", "output": [], "tools": body["tools"]})
        elif body.get("stream"):
            pieces = [{"delta": {"content": words[i : i + 5]}} for i in range(0, len(words), 5)]
            chunks = [{"index": 0} | piece for piece in (*pieces, choice | {"delta": {}})]
            text = "".join(f"data: {json.dumps({'choices': [c]})}\n\n" for c in chunks)
            self.send(200, text, "text/event-stream")
        else:
            said = words if body["model"] == "echo" else "Hello."
            message = {"role": "assistant", "content": said}
            if body["model"] == "calls":
                function = {"name": "fetch", "arguments": '{"order": "A17"}'}
                message["tool_calls"] = [{"id": "c", "type": "function", "function": function}]
            self.send(200, {"id": "r", "choices": [choice | {"message": message}]})

    def do_GET(self):
        self.send(403, f"No entry for {self.headers.get('X-Service-Key')}", "text/plain")

    def send(self, status, body, kind="application/json"):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def echo(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.url, server.bodies = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
