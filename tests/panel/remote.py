"""The browser's end of the link, in Python: the real protocol with no page."""

import json
import threading

from agentsim.notebook.channel import Channel

PATIENCE = 30


class Refused(Exception):
    """The kernel answered a command with an error."""


def merge(old, patch):
    if not isinstance(patch, dict):
        return patch
    merged = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


class Remote:
    def __init__(self, cell, prompts=()):
        self.cell, self.link = cell, Channel(cell, prompts)
        self.received = []
        self._replies = {}
        self._sent = 0
        self._changed = threading.Condition()
        first = json.loads(self.link.whole())
        self.version, self.screen = first["version"], merge({}, first["screen"])
        self.link.open(self._receive)

    def _receive(self, text, buffers):
        message = json.loads(text)
        with self._changed:
            self.received.append(text)
            if "patch" in message and message["version"] == self.version + 1:
                self.version, self.screen = self.version + 1, merge(self.screen, message["patch"])
            if "id" in message:
                self._replies[message["id"]] = message, buffers
            self._changed.notify_all()

    def wait_for(self, condition):
        with self._changed:
            assert self._changed.wait_for(lambda: condition(self.screen), PATIENCE), self.screen

    def start(self, name, /, buffers=(), **arguments):
        self._sent += 1
        request = str(self._sent)
        self.link.receive(json.dumps({"id": request, "do": name, "with": arguments}), buffers)
        return request

    def reply(self, request):
        self.wait_for(lambda _: request in self._replies)
        return self._replies.pop(request)

    def finish(self, request):
        message, buffers = self.reply(request)
        if "error" in message:
            raise Refused(message["error"])
        return buffers[0] if buffers else message.get("result")

    def ask(self, name, /, **arguments):
        return self.finish(self.start(name, **arguments))

    def step(self, times=1):
        for _ in range(times):
            self.ask("step", call=None)

    def open(self, name, content):
        self.ask("upload", offset=0, buffers=[memoryview(content)])
        self.ask("open_upload", name=name)

    def rows(self, pane="timeline"):
        rows = self.screen[pane]["rows"]
        return [rows[key] for key in sorted(rows, key=int)]

    def search(self, text):
        self.ask("set_filter", show="all", tool="", search=text)
        return self.rows()

    def dragged_to(self, at):
        """The timeline's rows while the scrubber is held there."""
        items = self.ask("read_stretch", at=at)["timeline"]["items"]
        return [merge({}, row) for since, _, row in items if since <= at]

    def tool(self, key):
        return next(row for row in self.screen["tools"].values() if row["key"] == key)

    @property
    def status(self):
        return self.screen["status"]["name"]
