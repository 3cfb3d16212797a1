"""The test's end of server.py's reports."""

import contextlib
import socket
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import psutil

from agentsim import MCPToolset
from tests.kit import WAIT

SERVER = str(Path(__file__).with_name("server.py"))


class Rig(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.command = [sys.executable, SERVER, str(self.server_address[1])]
        self.toolset = None
        self.lines, self.processes = [], []
        self._changed = threading.Condition()
        self._http = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, _):
        self._latest = request
        with request.makefile() as reports, contextlib.suppress(ConnectionError):
            for line in reports:
                with self._changed:
                    self.lines.append(line.strip())
                    if line.startswith(("pid", "child")):
                        self._remember(int(line.split()[1]))
                    self._changed.notify_all()

    def _remember(self, pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.processes.append(psutil.Process(pid))

    def start_http(self, *flags, port=0):
        before = len(self.said("port"))
        self._http.append(subprocess.Popen([*self.command, "--http", str(port), *flags]))
        self.until(lambda: len(self.said("port")) > before)
        return f"http://127.0.0.1:{self.said('port')[-1]}/mcp"

    def restart_http(self, *flags):
        self._http[-1].kill()
        self._http[-1].wait()
        self.start_http(*flags, port=self.said("port")[-1])

    def stdio(self, *flags, **options):
        return MCPToolset([*self.command, *flags], **options)

    def said(self, word):
        return [line.partition(" ")[2] for line in self.lines if line.split()[0] == word]

    def until(self, condition):
        with self._changed:
            assert self._changed.wait_for(condition, WAIT), self.lines

    def wait_for(self, *jobs):
        self.until(lambda: set(jobs) <= set(self.said("started")))

    def finish(self, job):
        self._latest.sendall(f"{job}\n".encode())

    def opens_and_closes(self):
        if self.toolset._link is None:  # The server's word of it may still be on its way.
            self.until(lambda: self.said("closed"))
        return len(self.said("opened")), len(self.said("closed"))

    def stop(self):
        for process in self.processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for server in self._http:
            server.kill()
            server.wait()
        self.shutdown()
        self.server_close()


def survivors(processes):
    """Those that do not end. An orphan may stay a zombie, where no init process reaps it."""

    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(WAIT * 10):
        if not (processes := list(filter(alive, processes))):
            break
        psutil.wait_procs(processes, timeout=0.1)
    return processes


@contextlib.contextmanager
def refusing_url():
    """A port of our own, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
