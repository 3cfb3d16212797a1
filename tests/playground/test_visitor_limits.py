"""What the playground's server refuses, asked through the routes that its own page uses."""

import contextlib
import http.client
import json
import re
import sys
import uuid
from urllib.parse import quote, urlsplit

import psutil
import pytest
import websocket

from agentsim.playground.course import TOUR, course_folder
from tests.browser.harness import launch
from tests.kit import WAIT
from tests.sockets import reserved_port


def fetch(url, path, method="GET"):
    """With http.client, which sends a path as it is written."""
    address = urlsplit(url).netloc
    with contextlib.closing(http.client.HTTPConnection(address, timeout=WAIT)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        status, body = response.status, response.read().decode(errors="replace")
    if status == 302:
        return fetch(url, response.headers["Location"])
    return status, body


@pytest.fixture(scope="module")
def page(playground):
    status, body = fetch(playground[0], "/")
    assert status == 200
    return body


class Kernel:
    """A page's kernel, over the page's WebSocket."""

    def __init__(self, socket):
        self.socket = socket

    def send(self, kind, content, channel="shell"):
        header = {"msg_id": uuid.uuid4().hex, "msg_type": kind, "session": "a", "version": "5.3"}
        message = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
        self.socket.send(json.dumps(message | {"channel": channel}))
        return header["msg_id"]

    def ask(self, kind, content, channel="shell"):
        """All that arrives until the kernel has dealt with this message."""
        sent, received = self.send(kind, content, channel), []
        while True:
            received.append(message := json.loads(self.socket.recv()))
            is_idle = message["content"].get("execution_state") == "idle"
            if is_idle and message["parent_header"].get("msg_id") == sent:
                return received


@pytest.fixture
def kernel(playground, page):
    kernel_id = re.search(r'"kernelId": "([\w-]+)"', page)[1]
    address = f"ws://{urlsplit(playground[0]).netloc}/api/kernels/{kernel_id}/channels"
    with contextlib.closing(websocket.create_connection(address, timeout=WAIT)) as socket:
        yield Kernel(socket)


def test_it_listens_on_loopback_only(playground):
    port = urlsplit(playground[0]).port
    servers = psutil.Process().children()
    listening = [c for server in servers for c in server.net_connections() if c.status == "LISTEN"]
    assert {c.laddr.ip for c in listening if c.laddr.port == port} == {"127.0.0.1"}


def test_the_page_holds_no_source_and_no_path(playground, page):
    assert "agentsim playground" in page
    for private in ("import page", sys.prefix, str(playground[1])):
        assert private not in page


@pytest.mark.parametrize(
    "route",
    [
        "/",
        "/course/",
        "/files/",
        "/api/contents/",
        "/voila/files/",
        "/voila/render/",
        "/voila/api/contents/",
        "/voila/static/",
        "/voila/templates/lab/static/",
        "/voila/labextensions/",
        "/voila/api/themes/",
    ],
)
def test_no_route_serves_a_file_of_the_servers(playground, route):
    url, folder = playground
    paths = ["playground.ipynb"]
    for name in ("secret.txt", "secret.png", "secret.ipynb"):
        climbing = "../" * 20 + str(folder / name).lstrip("/")
        paths += [name, str(folder / name), climbing, quote(climbing, safe="")]
    for path in paths:
        status, body = fetch(url, route + path)
        assert status >= 400, path
        assert "top secret" not in body
        assert "Traceback" not in body


def test_each_lesson_can_be_read_and_its_links_lead_to_lessons(playground):
    lessons = {path.name for path in course_folder().glob("*.ipynb")}
    for name in lessons:
        status, body = fetch(playground[0], f"/course/{name}")
        assert status == 200
        assert "output_area" in body
        assert set(re.findall(r'href="(?!#|https://)([^"#]+)', body)) == lessons


@pytest.mark.parametrize("path", ["/api/kernels", "/api/sessions", "/api/terminals"])
def test_kernels_and_terminals_can_be_neither_listed_nor_made(playground, path):
    assert fetch(playground[0], path)[0] >= 400
    assert fetch(playground[0], path, "POST")[0] >= 400


def test_the_kernel_takes_no_request_to_run_or_inspect_code(playground, kernel):
    marker = playground[1] / "ran"
    code = {"code": f"open({str(marker)!r}, 'w')", "silent": False, "cursor_pos": 4}
    refused = {
        kernel.send("execute_request", code),
        kernel.send("execute_request", code, "control"),
        kernel.send("inspect_request", {"code": "page", "cursor_pos": 4, "detail_level": 1}),
        kernel.send("complete_request", code),
        kernel.send("history_request", {"hist_access_type": "tail", "n": 9, "raw": True}),
        kernel.send("debug_request", {"type": "request", "command": "debugInfo"}, "control"),
    }
    received = kernel.ask("kernel_info_request", {}, "control")
    received += kernel.ask("kernel_info_request", {})

    assert refused.isdisjoint(message["parent_header"].get("msg_id") for message in received)
    assert not marker.exists()


def test_a_message_that_breaks_a_widget_brings_back_no_source_line(kernel, page):
    gallery = re.search(r'"model_id": "(\w+)"', page)[1]
    update = {"method": "update", "state": {"children": 7}, "buffer_paths": []}
    received = kernel.ask("comm_msg", {"comm_id": gallery, "data": update})
    received += kernel.ask(
        "comm_open", {"comm_id": "b", "target_name": "jupyter.widget", "data": {}}
    )

    text = json.dumps([message["content"] for message in received])
    assert "A control failed: TraitError" in text
    assert ".py" not in text


def test_a_token_in_voilas_own_configuration_still_guards_the_page(tmp_path):
    pytest.importorskip("voila")
    (tmp_path / "voila.json").write_text(json.dumps({"Voila": {"token": "class"}}))
    command = [sys.executable, "-m", "agentsim", "playground", "--no-browser"]
    settings = {"JUPYTER_CONFIG_PATH": str(tmp_path)}
    with launch([*command, f"--port={reserved_port()}"], tmp_path, settings) as (url, _):
        assert "kernelId" not in fetch(url, "/")[1]
        assert "kernelId" in fetch(url, "/?token=class")[1]
        assert "Lessons" not in fetch(url, f"/course/{TOUR}")[1]
        assert "Lessons" in fetch(url, f"/course/{TOUR}?token=class")[1]
