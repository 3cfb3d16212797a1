"""A real kernel, driven as JupyterLab drives it."""

import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from jupyter_client.manager import KernelManager

from tests.kit import WAIT
from tests.sockets import KERNEL_TRANSPORT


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
    with ExitStack() as stack:
        # The path of a socket file has at most 107 bytes, which a test's own folder can exceed.
        sockets = stack.enter_context(tempfile.TemporaryDirectory())
        manager = KernelManager(
            transport=KERNEL_TRANSPORT, connection_file=f"{sockets}/kernel.json"
        )
        manager.start_kernel(cwd=str(folder))
        stack.callback(_shut_down, manager)
        client = manager.client()
        client.start_channels()
        stack.callback(client.stop_channels)
        client.wait_for_ready(timeout=WAIT)
        yield Kernel(manager, client)


def _shut_down(manager):
    if manager.has_kernel:
        manager.shutdown_kernel(now=True)
