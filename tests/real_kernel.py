"""A real kernel, driven as JupyterLab drives it."""

from contextlib import contextmanager
from dataclasses import dataclass, field

from jupyter_client.manager import start_new_kernel

from tests.kit import WAIT


@dataclass
class Kernel:
    manager: object
    client: object
    printed: dict = field(default_factory=dict)
    finished: set = field(default_factory=set)

    def send(self, code, cell_id=None):
        content = {"code": code, "silent": False, "stop_on_error": False, "allow_stdin": False}
        metadata = {"cellId": cell_id} if cell_id else {}
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        self.printed[request["header"]["msg_id"]] = ""
        return request["header"]["msg_id"]

    def read_until(self, condition):
        while not condition():
            message = self.client.get_iopub_msg(timeout=WAIT)
            request, content = message["parent_header"].get("msg_id"), message["content"]
            if request not in self.printed:
                continue
            if message["msg_type"] == "stream":
                self.printed[request] += content["text"]
            elif message["msg_type"] == "error":
                self.printed[request] += f"{content['ename']}: {content['evalue']}"
            elif content.get("execution_state") == "idle":
                self.finished.add(request)

    def output(self, request):
        self.read_until(lambda: request in self.finished)
        return self.printed[request].strip()

    def run(self, code, cell_id=None):
        return self.output(self.send(code, cell_id))

    def run_all(self, *cells):
        """Queue every cell before the first has ended, as Run All does."""
        return [self.output(request) for request in [self.send(code) for code in cells]]


@contextmanager
def started_in(folder):
    manager, client = start_new_kernel(startup_timeout=WAIT, cwd=str(folder))
    try:
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
