"""MCPToolset against real server processes."""

import asyncio
import base64
import json
import logging
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from agentsim import Agent, HumanModel, MCPToolset, Simulator, ToolsetError, UsageError, call
from agentsim.agents import toolsets
from tests.kit import WAIT, outputs
from tests.toolsets.parts import loop_tasks, start_job, unfinished, worker
from tests.toolsets.rig import Rig, refusing_url, survivors

pytest.importorskip("mcp")

TOKEN = "tok-3f9a1c77e2"


def by_hand(*tools, **options):
    sim = Simulator(Agent(HumanModel(), tools=tools), repeats=None, **options)
    sim.say("go")
    return sim


def use(sim, tool, /, **arguments):
    sim.answer(call(tool, **arguments))
    sim.step()
    return outputs(sim)[-1]


def offered(sim):
    return {spec.name: spec for spec in sim.pending[0].chat.tools}


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture(scope="module", params=["stdio", "http"])
def lasting(request):
    """One server for the tests that leave it as it was."""
    rig = Rig()
    toolset = rig.stdio() if request.param == "stdio" else MCPToolset(rig.start_http())
    with toolset:
        rig.toolset = toolset
        yield rig
    rig.stop()


@pytest.mark.parametrize("runner", ["thread", "nested"])
def test_every_page_is_listed_once_with_the_servers_own_schemas(lasting, runner):
    with by_hand(lasting.toolset, runner=runner) as sim:
        assert use(sim, "result", content=[text("hi")]).output == "hi"
        tools = offered(sim)
    assert list(tools) == ["work", "result", "refuse", "die", "hang", "grow", "secrets"]
    assert tools["work"].description == "Does work."
    assert tools["work"].parameters["properties"] == {"job": {"type": "string", "minLength": 1}}
    lasting.until(lambda: "6" in lasting.said("page"))
    # The last page: over HTTP, the server itself reads earlier ones to check a call's headers.
    assert lasting.said("page").count("6") == 1


IMAGE = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(b"12345").decode()}
FILE = {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}
LINK = {"type": "resource_link", "uri": "file:///a", "name": "a"}


@pytest.mark.parametrize(
    ("content", "structured", "expected"),
    [
        ([], None, ""),
        ([text("a"), FILE], None, "a\ninside"),
        ([text('{"n": 1}')], {"n": 1}, {"n": 1}),
        ([text("5")], {"result": 5}, 5),
        ([text('{"result": 5}')], {"result": 5}, {"result": 5}),
        ([IMAGE], None, "[image/png, 5 bytes]"),
        ([text("see"), IMAGE], None, ["see", "[image/png, 5 bytes]"]),
        ([text("n"), IMAGE], {"n": 1}, [{"n": 1}, "n", "[image/png, 5 bytes]"]),
        ([text('{"n":1}'), text("It is stale.")], {"n": 1}, [{"n": 1}, "It is stale."]),
        ([text("a"), text("2")], {"result": ["a", 2]}, ["a", 2]),
        ([LINK], None, LINK),
    ],
)
def test_a_result_is_a_python_value(lasting, content, structured, expected):
    with by_hand(lasting.toolset) as sim:
        output = use(sim, "result", content=content, structuredContent=structured)
    assert (output.output, output.is_error) == (expected, False)


def test_an_images_bytes_reach_a_function_model_also_in_a_fork(lasting):
    with by_hand(lasting.toolset) as sim:
        use(sim, "result", content=[IMAGE])
        with sim.fork() as fork:
            image = fork.pending[0].chat.last_output
    assert (image.mime_type, image.data) == ("image/png", b"12345")


def test_errors_are_outputs_and_the_connection_outlives_them(lasting):
    with by_hand(lasting.toolset) as sim:
        use(sim, "result", content=[text("sold out")], isError=True)
        use(sim, "refuse")
        use(sim, "work", job="\ud83d")
        sim.mocks["die"] = "spared"
        use(sim, "die")
        use(sim, "result", content=[text("fine")])
    assert [(e.output, e.is_error) for e in outputs(sim)] == [
        ("Error: sold out", True),
        ("Error: no such city", True),
        ("Error: the arguments hold text that is not valid Unicode", True),
        ("spared", False),
        ("fine", False),
    ]
    assert len(lasting.said("pid")) == 1


def test_its_tools_can_be_awaited_on_any_loop(lasting):
    async def main():
        async with lasting.toolset as toolset:
            tools = {tool.name: tool for tool in await toolset.get_tools()}
            return await tools["result"](content=[text("hi")])

    assert [asyncio.run(main()) for _ in range(2)] == ["hi", "hi"]


@pytest.mark.parametrize("flags", [(), ("--legacy",)])
def test_a_changed_list_is_fetched_again_and_prefix_and_timeout_apply(servers, flags):
    with by_hand(servers.stdio(*flags, prefix="db_", timeout=2)) as sim:
        assert "db_grown" not in offered(sim)
        use(sim, "db_grow")
        assert "no result within 2 seconds" in use(sim, "db_work", job="a").output
        assert "db_grown" in offered(sim)


def test_a_list_with_no_time_to_live_is_fetched_each_time(servers):
    with by_hand(servers.stdio("--stale")) as sim:
        assert "grown" not in offered(sim)
        assert use(sim, "grow").output == "grew, and told nobody"
        assert "grown" in offered(sim)


def test_a_server_that_dies_mid_call_gives_errors_and_is_started_again(servers):
    tasks = loop_tasks()
    toolset = servers.stdio(env={"SERVICE_TOKEN": TOKEN})
    with Simulator(worker(toolset)) as other, by_hand(toolset, runner="nested") as sim:
        start_job(other, "a")
        servers.wait_for("a")
        died = use(sim, "die")
        other.run()
        for output in (died, outputs(other)[0]):
            assert output.is_error
            assert "went away before it answered" in output.output
            assert output.output.endswith("out of memory [hidden]\n[exit status 3]")
        assert survivors(servers.processes) == []
        assert use(sim, "result", content=[text("back")]).output == "back"

        keeper = servers.processes[-1].parent()
        servers.processes[-1].kill()  # this time, with no call in flight
        assert survivors([keeper]) == []
        assert unfinished([toolset._link._connections[-1].task]) == set()
        assert use(sim, "result", content=[text("again")]).output == "again"
    assert len(servers.said("pid")) == 3
    assert survivors(servers.processes) == []
    assert unfinished(loop_tasks() - tasks) == set()


@pytest.mark.parametrize("flags", [(), ("--legacy",)])
def test_an_http_server_that_dies_gives_errors_until_it_is_back(servers, flags):
    with by_hand(MCPToolset(servers.start_http(*flags))) as sim:
        assert "went away before it answered" in use(sim, "die").output
        assert "did not start: HTTP request failed" in use(sim, "refuse").output
        for _ in range(2):  # The second time, no call has failed in between.
            servers.restart_http(*flags)
            assert use(sim, "result", content=[text("back")]).output == "back"


def test_a_server_that_ignores_every_request_to_stop_is_killed_with_its_child(servers):
    with by_hand(servers.stdio()) as sim:
        sim.answer(call("hang"))
        sim.step(timeout=0)
        servers.wait_for("hang")
    assert len(servers.processes) == 2
    assert survivors(servers.processes) == []


def test_closing_ends_a_server_that_never_answers(servers, monkeypatch):
    monkeypatch.setattr(toolsets, "_OPEN_GRACE", 0)
    mute = f"""
import os, socket, sys
socket.create_connection({servers.server_address}).sendall(b"pid %d\\n" % os.getpid())
sys.stdin.read()
"""
    with ThreadPoolExecutor() as pool:
        with Simulator(worker(MCPToolset([sys.executable, "-c", mute]))) as sim:
            saying = pool.submit(sim.say, "go")
            servers.until(lambda: servers.processes)
        saying.result(WAIT)
    assert survivors(servers.processes) == []


@pytest.mark.parametrize(
    ("command", "says"),
    [
        (["no-such-program"], "Cannot run no-such-program: No such file"),
        ([sys.executable, "-c", "import no_such_module"], "No module named 'no_such_module'"),
    ],
)
def test_a_server_that_cannot_start_says_why(command, says):
    children = psutil.Process().children()
    with pytest.raises(ToolsetError, match=f"(?s)did not start.*{says}"), MCPToolset(command):
        pass
    assert set(psutil.Process().children()) <= set(children)


def test_a_url_that_refuses_says_so():
    with refusing_url() as url, pytest.raises(ToolsetError, match="ConnectError"), MCPToolset(url):
        pass


def test_a_list_without_an_end_is_an_error(servers):
    with Simulator(worker(servers.stdio("--circle"))) as sim:
        with pytest.raises(ToolsetError, match="never end"):
            sim.say("go")
        assert sim.status == "failed"


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_secrets_reach_the_server_and_nothing_else(
    servers, transport, monkeypatch, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("MY_VALUE", TOKEN)
    monkeypatch.setenv("MY_FOLDER", "/some/folder")
    if transport == "stdio":
        toolset = servers.stdio(env={"SERVICE_TOKEN": "${MY_VALUE}", "DATA_FOLDER": "${MY_FOLDER}"})
        shown = {"SERVICE_TOKEN": "[hidden]", "DATA_FOLDER": "/some/folder"}
    else:
        url, headers = servers.start_http(), {"Authorization": "Bearer ${MY_VALUE}"}
        toolset, shown = MCPToolset(url, headers=headers), {"header": "[hidden]"}
        locked = MCPToolset(url.replace("/mcp", "/locked"), headers=headers)
        with pytest.raises(ToolsetError, match="HTTP 401"), locked:
            pass
    with by_hand(toolset := pickle.loads(pickle.dumps(toolset))) as sim:  # noqa: S301
        assert use(sim, "secrets").output == shown
        assert use(sim, "secrets", fail=True).is_error
        pickled = pickle.dumps(toolset)
    sim.save(tmp_path / "run.jsonl")
    servers.until(lambda: servers.said("saw"))
    assert TOKEN in json.dumps(base64.b64decode(servers.said("saw")[0]).decode())
    saved = (tmp_path / "run.jsonl").read_text()
    assert TOKEN not in f"{saved}{toolset!r}{vars(toolset)}{pickled}{caplog.text}"


def test_a_value_that_is_written_out_is_not_pickled_and_the_copy_says_so():
    pickled = pickle.dumps(MCPToolset(["server"], env={"SERVICE_TOKEN": TOKEN}))
    assert TOKEN.encode() not in pickled
    with pytest.raises(ToolsetError, match=r"left out.*\$\{NAME\}"), pickle.loads(pickled):  # noqa: S301
        pass


@pytest.mark.parametrize(
    ("value", "says"), [("${NOT_SET_HERE}", "variable NOT_SET_HERE"), (f"{TOKEN}\nx", "character")]
)
def test_a_header_that_cannot_be_sent_is_an_error_that_does_not_quote_it(value, says):
    with refusing_url() as url:
        toolset = MCPToolset(url, headers={"X-Key": value})
        with pytest.raises(ToolsetError, match=says) as caught, toolset:
            pass
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize(
    ("server", "options", "says"),
    [
        ("python server.py", {}, "as a list"),
        ([], {}, "as a list"),
        (["python", 3], {}, "as a list"),
        ("http://", {}, "no valid host"),
        (f"http://me:{TOKEN}@127.0.0.1/mcp", {}, "in headers="),
        ("http://127.0.0.1/mcp", {"env": {}}, "for a command"),
        (["python"], {"headers": {}}, "for a URL"),
        (["python"], {"env": {"PORT": 1}}, "all text"),
        (["python"], {"cwd": "no/such/folder"}, "folder that exists"),
        (["python"], {"timeout": 0}, "above 0"),
        (["python"], {"prefix": None}, "must be text"),
    ],
)
def test_bad_settings_are_refused_at_once(server, options, says):
    with pytest.raises(UsageError, match=says) as caught:
        MCPToolset(server, **options)
    assert TOKEN not in str(caught.value)


def test_the_sdks_are_imported_only_on_use_and_a_missing_one_says_what_to_install():
    program = """
import sys
from agentsim import AgentSimError, MCPToolset, OpenAIModel, Simulator
assert not {"mcp", "openai"} & set(sys.modules)
sys.modules["mcp"] = sys.modules["openai"] = None
for make in (lambda: MCPToolset(["server"]), lambda: OpenAIModel("name")):
    try:
        make()
    except AgentSimError as error:
        print(str(error).rpartition(": ")[2])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == 'pip install ".[mcp]"\npip install ".[openai]"\n', done.stderr
