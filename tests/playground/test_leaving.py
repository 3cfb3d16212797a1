"""A page that closes or reloads takes its kernel along, also behind a prefix and a proxy."""

import contextlib
import re
import shutil
import socket
import socketserver
import sys
import threading
from urllib.parse import urlsplit

import psutil
import pytest

from agentsim.playground.servers import PAGE
from tests.browser.harness import PATIENCE, launch, visit
from tests.browser.user import User
from tests.sockets import reserved_port

PREFIX = "/user/visitor/"


@contextlib.contextmanager
def proxy_to(url):
    """As Binder's, it passes the path and the Host header on as they are."""

    def pipe(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server:
                threading.Thread(target=pipe, args=(self.request, server), daemon=True).start()
                pipe(server, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as proxy:
        proxy.daemon_threads, proxy.block_on_close = True, False
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()


def kernel_of(tab):
    User(tab.panel()).sees("paused")
    kernel_id = re.search(r'"kernelId": "([\w-]+)"', tab.page.content())[1]
    children = psutil.Process().children(recursive=True)
    running = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return kernel_id, next(child for child in running if kernel_id in " ".join(child.cmdline()))


@pytest.mark.parametrize("server", ["playground", "binder"])
def test_the_kernel_ends_with_its_page_and_at_no_other_request(server, chrome, tmp_path):
    pytest.importorskip("voila")
    command, path = ["agentsim", "playground", f"--base-url={PREFIX}"], ""
    if server == "binder":
        shutil.copy(PAGE, tmp_path)
        command = ["jupyter_server", f"--ServerApp.base_url={PREFIX}", "--ip=127.0.0.1"]
        command += ["--allow-root", "--IdentityProvider.token=visitor"]
        path = f"voila/render/{PAGE.name}?token=visitor"
    command = [sys.executable, "-m", *command, "--no-browser", f"--port={reserved_port()}"]
    with (
        launch(command, tmp_path) as (url, _),
        proxy_to(url) as outside,
        visit(chrome, f"{outside}{PREFIX}{path}") as tab,
    ):
        kernel_id, first = kernel_of(tab)
        links = tab.page.get_by_role("link", name="Read the course")
        if server == "playground":
            assert tab.page.request.get(outside + links.get_attribute("href")).ok
        else:  # This server does not have the course among its files.
            assert links.count() == 0
        bare = "url => fetch(url, {method: 'POST'}).then(response => response.status)"
        assert tab.page.evaluate(bare, f"{PREFIX}voila/api/shutdown/{kernel_id}") == 403
        tab.page.reload()
        _, second = kernel_of(tab)
        first.wait(PATIENCE)
        User(tab.panel()).step()
        with tab.page.expect_event("close"):
            tab.page.close(run_before_unload=True)
        second.wait(PATIENCE)
