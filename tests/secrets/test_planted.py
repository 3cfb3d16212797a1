"""A key in every place that a program can put one is in nothing that is written or shown."""

import json
import logging
import multiprocessing
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor

import pytest
import yaml

from agentsim import (
    Agent,
    ExpectationError,
    MCPToolset,
    Recording,
    Simulator,
    call,
    load,
    load_all,
    trials,
)
from agentsim.cli import main
from agentsim.notebook.export.saved import static_html
from tests.kit import WAIT, scripted
from tests.panel.remote import Remote
from tests.secrets.programs import HI, PLACES
from tests.toolsets.rig import Rig
from tests.transcripts.tool_logs import interaction


@pytest.fixture(autouse=True)
def _own_variable(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "")


def pieces_in(text, key):
    """Even a part of a key is too much."""
    return {key[i : i + 8] for i in range(len(key) - 7) if key[i : i + 8] in text}


def in_the_panel(sim):
    remote = Remote(sim.cell())
    try:
        shown = [remote.link.whole(), remote.ask("inspect_program"), remote.ask("download_run")]
        for row in range(len(sim.events)):
            shown += [remote.ask("inspect_row", row=row, more=True)]
            shown += [remote.ask("download_row", row=row)]
        for step in map(int, sim.model_calls.step):
            shown += [remote.ask("inspect_chat", call=step, more=True)]
            shown += [remote.ask("download_chat", call=step)]
        return repr(shown)
    finally:
        remote.link.close()


def everything_of(sim, folder):
    sim.save(folder / "run.jsonl", branches=True)
    sim.to_html(folder / "run.html")
    with pytest.raises(ExpectationError) as failure:
        sim.expect.called("no such tool")
    return {path.name: path.read_text() for path in folder.iterdir()} | {
        "repr": repr([sim, sim.pending, sim.reason]),
        "table": static_html(sim.cell()) + sim.styled.to_html() + sim.side_by_side(sim).to_html(),
        "DataFrames": sim.timeline.to_csv() + sim.diff(Recording(())).to_csv(),
        "assertion": "".join(traceback.format_exception(failure.value)),
        "panel": in_the_panel(sim),
    }


def leaks(texts, key):
    return [name for name, text in texts.items() if pieces_in(text, key)]


@pytest.mark.parametrize("place", PLACES)
def test_a_planted_key_is_nowhere(place, key, echo, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "agentsim")
    with Simulator(PLACES[place](key, echo.url), journal=tmp_path / "journal.jsonl") as sim:
        sim.run("go")
        journal = (tmp_path / "journal.jsonl").read_text()
        texts = everything_of(sim, tmp_path) | {"live journal": journal, "log": caplog.text}
        requests = [sim.request(step) for step in sim.model_calls.step]
        kept = [sim.events, sim.printed, [(r.tools, r.messages) for r in requests], echo.bodies]
    assert key in repr(kept) + repr(sim.error)
    assert leaks(texts, key) == []
    assert [len(run.events) for run in load_all(tmp_path / "journal.jsonl")] == [len(sim.events)]


def langchain_agent(key, url, model):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    return create_agent(ChatOpenAI(model=model, base_url=url, api_key=key, max_retries=0))


def pydantic_agent(key, url, model):
    import pydantic_ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=url, api_key=key)
    return pydantic_ai.Agent(OpenAIChatModel(model, provider=provider))


@pytest.mark.parametrize("make", [langchain_agent, pydantic_agent])
def test_the_key_of_a_frameworks_client_is_known(make, key, echo, tmp_path, caplog):
    with Simulator(make(key, echo.url, "refuse"), journal=tmp_path / "journal.jsonl") as sim:
        sim.run("go")
        assert key in str(sim.error)
        assert leaks(everything_of(sim, tmp_path) | {"log": caplog.text}, key) == []


def test_in_metadata_a_users_message_and_a_branch(simulate, key, tmp_path):
    sim = simulate(scripted("One.", "Two."))
    sim.run(f"My key is {key}")
    sim.reset()
    sim.run("Hello")
    sim.metadata["client"] = {"apiKey": key}
    assert leaks(everything_of(sim, tmp_path), key) == []
    assert load(tmp_path / "run.jsonl").branches[0].events[0].text.startswith("My key is [hidden:")


def test_a_row_that_was_drawn_before_its_key_was_known_is_drawn_again(simulate, key):
    sim = simulate(scripted(call("login", token=key)))
    remote = Remote(sim.cell())
    remote.ask("say", text="x" * 140 + key)
    assert pieces_in(json.dumps(remote.screen), key)
    remote.step()
    assert not pieces_in(json.dumps(remote.screen) + remote.link.whole(), key)
    remote.link.close()


def test_a_key_that_is_being_streamed_shows_no_part(simulate, key, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key)
    go_on = threading.Event()

    def model(chat):
        chat.stream(f"It is {key[:20]}")
        assert go_on.wait(WAIT)
        return f"It is {key}"

    remote = Remote(simulate(Agent(model)).cell())
    remote.ask("say", text="Tell me.")
    stepping = remote.start("step", call=None)
    remote.wait_for(lambda screen: screen["cards"].get("1", {}).get("streamed") == "It is ")
    go_on.set()
    remote.finish(stepping)
    assert not pieces_in("".join(remote.received), key)
    remote.link.close()


@pytest.fixture
def servers():
    rig = Rig()
    yield rig
    rig.stop()


@pytest.mark.parametrize("where", ["env", "argument", "header", "query"])
def test_an_mcp_servers_credentials_are_known_elsewhere(where, servers, key, tmp_path):
    toolset = {
        "env": lambda: servers.stdio(env={"SHOP_KEY": key}),
        "argument": lambda: servers.stdio("--api-key", key),
        "header": lambda: MCPToolset(servers.start_http(), headers={"X-Service-Key": key}),
        "query": lambda: MCPToolset(f"{servers.start_http()}?key={key}"),
    }[where]()
    with Simulator(scripted(f"It is {key}.", tools=[toolset])) as sim:
        sim.run("go")
        assert sim.events[-1].text == f"It is {key}."
        assert leaks(everything_of(sim, tmp_path), key) == []


class KeyFromAFile:
    """Only the process that runs it ever learns that its key is one."""

    def __init__(self, path, url):
        self.path, self.url = path, url

    def __call__(self, text):
        return PLACES["echoed_header"](self.path.read_text(), self.url)(text)


def test_a_run_from_another_process_is_hidden_here(key, echo, tmp_path_factory):
    (path := tmp_path_factory.mktemp("given") / "key").write_text(key)
    folder = tmp_path_factory.mktemp("written")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        table = trials(
            KeyFromAFile(path, echo.url),
            "go",
            n=1,
            success=bool,
            executor=pool,
            journal=folder / "trials.jsonl",
            progress=False,
        )
    (run,) = table["recording"]
    assert key in run.events[-1].text
    run.save(folder / "run.jsonl")
    table.to_html(folder / "trials.html")
    assert leaks({path.name: path.read_text() for path in folder.iterdir()}, key) == []


@pytest.mark.parametrize("kind", ["text", "html", "csv", "jsonl"])
def test_an_imported_transcript_is_exported_without_its_key(kind, key, tmp_path, capsys):
    login = {"name": "login", "arguments": json.dumps({"api_key": key})}
    messages = [
        {"role": "user", "content": "x" * 100 + key},
        {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": login}]},
    ]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    assert main(["show", str(tmp_path / "chat.json"), "--format", kind]) == 0
    shown = capsys.readouterr().out
    assert ("login" in shown, pieces_in(shown, key)) == (True, set())


def test_a_cassettes_credentials_are_hidden_where_a_reply_repeats_them(key, tmp_path):
    reply = {"choices": [{"message": {"role": "assistant", "content": f"Is it {key}?"}}]}
    exchange = interaction("/v1/chat/completions", {"model": "m", "messages": HI}, reply)
    exchange["request"]["headers"] = {"Authorization": [f"Bearer {key}"]}
    run = load(yaml.safe_dump({"interactions": [exchange], "version": 1}).encode())
    run.save(tmp_path / "run.jsonl")
    assert key in run.events[-1].text
    assert not pieces_in((tmp_path / "run.jsonl").read_text(), key)
