"""What reaches outside is logged, and is refused in a playback's past."""

import asyncio
import contextlib
import importlib
import itertools
import logging
import multiprocessing
import os
import platform
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from sqlite3 import connect as bound_early

import pytest
from tqdm import tqdm

from agentsim import (
    Agent,
    DivergenceError,
    Sandbox,
    ScriptedModel,
    Simulator,
    Toolset,
    UsageError,
    adapt,
    call,
    load,
    tool,
)
from tests.forks.kit import HELLO, append, effects, first, lines, loop, ran, refused, script
from tests.kit import WAIT
from tests.transport.kit import saved


def sql(*statements, connect=None):
    with contextlib.closing((connect or sqlite3.connect)("shop.db")) as db, db:
        return [db.execute(statement).fetchall() for statement in statements]


def replace_atomically():
    handle, name = tempfile.mkstemp(dir=".")
    os.close(handle)
    os.replace(name, "kept")


def in_a_thread():
    with ThreadPoolExecutor() as pool:
        pool.submit(Path("kept").write_text, "x").result()


def a_process():
    (process := multiprocessing.get_context("spawn").Process(target=int)).start()
    process.join()


EFFECTS = {
    "append": ("file", append),
    "os.open": ("file", lambda: os.close(os.open("kept", os.O_WRONLY))),
    "replace": ("file", replace_atomically),
    "copy": ("file", lambda: shutil.copy("kept", "copy")),
    "a new folder": ("file", lambda: os.mkdir(uuid.uuid4().hex)),
    "a pool's work": ("file", in_a_thread),
    "insert": ("file", lambda: sql("insert into paid values (1)")),
    "update": ("file", lambda: sql("update paid set n = n + 1")),
    "connect, bound early": ("file", lambda: sql("delete from paid", connect=bound_early)),
    "run": ("process", lambda: subprocess.run("echo paid >> ledger", shell=True).returncode),
    "system": ("process", lambda: os.system("echo paid >> ledger")),
    "multiprocessing": ("process", a_process),
}


def on_disk():
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in Path().glob("[!t]*")}


@pytest.fixture
def shop():
    Path("kept").touch()
    sql("create table paid (n)", "insert into paid values (0)")


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_is_logged_and_no_playback_has_it_again(name, shop):
    kind, effect = EFFECTS[name]
    with ran(main := first(effect)) as sim:
        before, log, (row,) = on_disk(), sim.events, sim.effects.itertuples()
        assert (row.step, row.kind, "forks/" in row.where) == (1, kind, True)
        recording = load(saved(sim))
        assert recording.effects.equals(sim.effects)
        for go_back in (
            sim.fork,
            lambda: sim.rewind(at=1),
            lambda: Simulator.resume(recording, main),
            lambda: Simulator.replay(recording, agent=main),
        ):
            with refused(rf"{row.where}.*tools=.*Sandbox.*allow_effects=\[.{kind}.\]"):
                go_back()
        assert (on_disk(), sim.events, sim.status) == (before, log, "idle")


def test_a_removal_is_one_effect():
    def make():
        os.makedirs("old/inner", exist_ok=True)
        Path("old/inner/file").touch()

    make()
    with ran(first(lambda: shutil.rmtree("old", ignore_errors=True))) as sim:
        assert sim.effects.target.tolist() == [os.path.abspath("old")]
        make()
        with refused("write to"):
            sim.fork()
    assert Path("old/inner/file").exists()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_connection(is_async):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()

        async def connect():
            (await asyncio.open_connection(*address))[1].close()

        def effect():
            asyncio.run(connect()) if is_async else socket.create_connection(address).close()

        with ran(first(effect)) as sim, refused(f"connect to 127.0.0.1:{address[1]}, at .*sealed"):
            sim.fork()
        server.accept()[0].close()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def scratch():
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile():
        os.makedirs(f"{folder}/a/b")
        append(f"{folder}/a/b/c")
        with contextlib.closing(sqlite3.connect(f"{folder}/db")) as db:
            db.execute("create table t (n)")
    append(own := os.path.join(tempfile.gettempdir(), uuid.uuid4().hex))
    os.remove(own)


def log():
    class Own(logging.Handler):
        def emit(self, record):
            append("own.log")

    logger = logging.Logger("shop")
    logger.handlers = [logging.FileHandler("shop.log"), Own(), logging.StreamHandler(sys.stdout)]
    logger.warning("There are %d lines.", lines("own.log"))
    logger.handlers[0].close()


def lazy_import():
    import starts_up  # noqa: F401


PAUSES = itertools.chain([0], itertools.repeat(60))
HARMLESS = {
    "scratch files": scratch,
    "logging": log,
    "a lazy import": lazy_import,
    "reads": lambda: (Path("kept").read_text(), os.makedirs(".", exist_ok=True)),
    "select": lambda: sql("create table if not exists paid (n)", "select * from paid"),
    "a temporary table": lambda: sql("create temp table t (n)", "insert into t values (1)"),
    "the null device": lambda: Path(os.devnull).write_text("x"),
    "a progress bar": lambda: sum(tqdm(range(3), file=sys.stdout, mininterval=next(PAUSES))),
    "the platform": lambda: platform.architecture(),
    "an event loop": lambda: asyncio.run(asyncio.to_thread(int)),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_does_not_reach_outside(name, shop, monkeypatch, tmp_path):
    Path("starts_up.py").write_text("print('Loading.'); open('cache', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "starts_up", raising=False)
    with ran(main := first(HARMLESS[name]), journal="run.jsonl") as sim, sim.fork() as fork:
        assert (fork.result, effects(sim)) == (sim.result, [])
    sys.modules.pop("starts_up", None)
    with Simulator.resume(load("run.jsonl"), main) as resumed:
        assert resumed.result == sim.result


def test_the_program_cannot_swallow_the_refusal():
    def stubborn():
        for _ in range(3):
            with contextlib.suppress(BaseException):
                append()

    with ran(main := first(stubborn)) as sim, refused("ledger"):
        sim.fork()
    with refused("ledger"):
        Simulator.replay(sim, agent=main)
    assert lines() == 3


def test_a_tools_effects_are_logged_at_its_step_and_a_fork_has_them_from_the_log():
    ask = script(("append", {}), "Done.")
    with ran(lambda text: loop(ask, text, {"append": append})) as sim, sim.fork() as fork:
        assert (effects(sim), fork.effects.equals(sim.effects), lines()) == ([(2, "file")], True, 1)
        with sim.fork(at=2) as again:
            assert effects(again) == []
            again.run()
            assert (effects(again), lines()) == ([(2, "file")], 2)


def test_what_comes_after_the_forks_step_is_new():
    def main(text):
        try:
            return loop(HELLO, text)
        finally:
            append("report")

    with ran(main) as sim:
        sim.fork(at=1).close()  # To unwind it is nothing new.
        assert lines("report") == 1
        with sim.fork(at=1) as fork:
            fork.run()
        assert (fork.result, lines("report")) == ("Hello.", 2)
        with refused("report"):
            sim.fork()
        with Simulator.replay(sim, agent=main) as replay:
            for _ in range(2):
                with refused("report"):
                    replay.run()
            assert (replay.status, lines("report")) == ("failed", 2)


def test_another_message_starts_a_turn_that_is_new():
    with ran(first(append)) as sim, sim.fork(at=1, message="Other."):
        assert lines() == 2


def test_a_thread_that_falls_behind_is_refused_too():
    go_on, threads = threading.Event(), []

    def later():
        assert go_on.wait(WAIT)
        append()

    def main(text):
        threads.append(thread := threading.Thread(target=later))
        thread.start()
        if go_on.is_set():
            thread.join()
        return loop(HELLO, text)

    go_on.set()
    with ran(main) as sim:
        go_on.clear()
        with sim.fork() as fork:
            go_on.set()
            for thread in threads:
                thread.join(WAIT)
            with refused("ledger"):
                fork.say("More.")
    assert lines() == 1


def test_allow_effects():
    with ran(main := first(append), allow_effects=["process"]) as sim:
        with refused("ledger"):
            sim.fork()
        sim.allow_effects = ["file"]
        with sim.fork() as fork:
            assert (fork.allow_effects, lines()) == (["file"], 3)  # The control had it too.
        with Simulator.replay(sim, agent=main, allow_effects=True) as replay:
            replay.run()
        assert (replay.result, lines()) == (sim.result, 4)
    for wrong in (["files"], 1, None, [[]]):
        with pytest.raises(UsageError, match="allow_effects is True, or a list"):
            Simulator(main, allow_effects=wrong)


def test_a_sandbox_of_the_agent_alone_refuses_nothing():
    with ran(Sandbox(lambda: first(append))) as sim, sim.fork() as fork:
        assert (fork.result, fork.world, lines()) == (sim.result, None, 2)


def test_a_tool_that_has_to_run_again_cannot_reach_outside():
    def delegate():
        append()
        return loop(HELLO, "Help.")

    with ran(adapt(lambda text: delegate(), tools=[delegate])) as sim:
        sim.fork().close()
        with refused("'delegate' has to run again"):
            sim.fork(at=2)
    again = tool(lambda: append(), name="again", rerun=True)
    with (
        ran(Agent(ScriptedModel([call("again"), "Done."]), tools=[again])) as sim,
        refused("again"),
    ):
        sim.fork()
    assert lines() == 2


def test_a_thread_of_any_agents_tool_is_watched():
    def save() -> None:
        in_a_thread()

    with ran(Agent(ScriptedModel([call("save"), "Done."]), tools=[save])) as sim:
        assert effects(sim) == [(2, "file")]


def test_to_open_a_toolset_is_no_effect():
    class Files(Toolset):
        def open(self):
            append()

        def close(self):
            append()

        async def get_tools(self):
            return [append] if await asyncio.to_thread(append) else []

    with ran(Agent(ScriptedModel(["Hi."]), tools=[Files()])) as sim:
        pass
    with sim.fork() as fork:
        assert (fork.result, effects(fork)) == ("Hi.", [])
    assert lines() == 6


def test_a_replay_that_makes_another_call_stops_before_it():
    keys = []

    def charge(key):
        keys.append(key)

    main = adapt(lambda text: charge(uuid.uuid4().hex), tools=[charge])
    with ran(main) as sim, Simulator.replay(load(saved(sim)), agent=main) as replay:
        with pytest.raises(DivergenceError, match="charge"):
            replay.run()
        assert (len(keys), len(replay.divergences)) == (1, 1)
        replay.run()
        assert len(keys) == 2


def test_a_secret_in_a_command_is_hidden(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", key := "sk-made-up-0123456789")
    with ran(first(lambda: subprocess.run(["true", "x" * 285, key]).returncode)) as sim:
        assert key[:8] not in sim.effects.target[0] + saved(sim).decode()


def test_a_replay_of_a_paused_run_does_not_repeat_the_start_of_a_tool():
    def delegate():
        append()
        return loop(HELLO, "Help.")

    with Simulator(main := adapt(lambda text: delegate(), tools=[delegate])) as sim:
        sim.say("Go.")
        sim.step()
        with Simulator.replay(sim, agent=main) as replay, refused("'delegate' has to run again"):
            replay.run()
    assert lines() == 1


def test_a_module_that_is_reloaded_is_the_programs_own_work(monkeypatch, tmp_path):
    Path("reloaded.py").write_text("open('ledger', 'a').close()")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("reloaded")
    with ran(first(lambda: importlib.reload(module) and None)) as sim, refused("ledger"):
        sim.fork()


def test_the_first_search_for_the_temporary_folder(monkeypatch):
    with Simulator(first(lambda: (append(), tempfile.gettempdir()))) as sim:
        monkeypatch.setattr(tempfile, "tempdir", None)
        sim.run("Go.")
        assert effects(sim) == [(1, "file")]
