"""A fork of a script has its parent's memory, files, clock and chance, and repeats no effect."""

import json
import socket
import sqlite3

import pytest

from agentsim import DivergenceError, Simulator, StateError, load
from agentsim.adapters.script.differences import difference
from tests.scripts.kit import SHELL, calls, files, outputs
from tests.transport.kit import chat_stream, chunk

# A fork that has drifted from its past says so with one of these.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def shell(*commands):
    return [("shell", {"command": command}) for command in commands]


def test_memory_and_a_database_are_rebuilt_at_every_step(project):
    with sqlite3.connect(project.folder / "shop.db") as database:
        database.execute("create table sold (item)")
    database.close()
    project.model(*(("sell", {"item": item}) for item in "abc"))
    source = """
        from sqlite3 import connect
        database, cart = connect("shop.db"), []
        def sell(item):
            cart.append(item)
            with database:
                database.execute("insert into sold values (?)", [item])
            return cart
        print(loop("Go.", sell), cart, database.execute("select * from sold").fetchall())
    """
    script = project.script(source)
    before, sim = files(project.folder), project.ran(script)
    assert sim.effects[["step", "kind", "target"]].values.tolist() == [
        [step, "file", "shop.db"] for step in (2, 4, 6)
    ]
    project.assert_forks_alike(sim, script)
    for step in (3, 6):
        with sim.fork(at=step) as fork:
            assert fork.world != sim.world
            fork.run()
            assert fork.result == sim.result
    assert files(project.folder) == before


def test_a_call_that_reached_outside_is_skipped_and_its_files_put_back(project):
    project.write("notes.txt", "one\ntwo\n")
    project.write("old/gone.txt", "old")
    project.write("was-a-file", "")
    project.model(
        *shell(
            f"echo paid >> {project.ledger}; echo three >> notes.txt; echo $$ > made; chmod +x m*",
            "rm -r old was-a-file; mkdir -p new/empty was-a-file; ln -s notes.txt link",
            r"printf '\0\377' > new/bytes; echo kept > $TMPDIR/aside",
            "cat $TMPDIR/aside",
        )
    )
    sim = project.ran(script := project.script(SHELL))
    project.assert_forks_alike(sim, script)
    changed = sim.effects.query("kind == 'file' and step == 2").target.tolist()
    assert changed == ["made", "notes.txt"]
    fork = project.keep(sim.fork(at=8))
    fork.run()
    assert (outputs(fork)[-1], project.paid()) == ("kept\n", 1)
    assert (project.keep(sim.fork(at=2)).world / "notes.txt").read_text() == "one\ntwo\n"


def test_a_quick_second_write_of_the_same_size_is_seen(project):
    project.model(*shell(*(f"echo {n} > file; touch -r loop.py file" for n in range(3))))
    sim = project.ran(script := project.script(SHELL))
    assert sim.effects.query("kind == 'file'").step.tolist() == [2, 4, 6]
    project.assert_forks_alike(sim, script)


def test_a_skipped_calls_result_exception_and_printed_text_come_from_the_log(project):
    project.model(("pay", {}), ("submit", {}))
    source = """
        import dataclasses, decimal
        @dataclasses.dataclass
        class Receipt:
            amount: decimal.Decimal
        class Submitted(Exception):
            def __init__(self, *messages):
                self.messages = messages
        def pay():
            print("paying", file=open(LEDGER, "a"))
            print("paid")
            return Receipt(decimal.Decimal("1.50")), {1: 2}
        def submit():
            os.system("true")
            raise Submitted({"role": "exit"})
        try:
            loop("Go.", pay, submit, messages=(messages := []))
        except Submitted as done:
            print(done.messages, messages[2]["content"])
    """
    sim = project.ran(script := project.script(source))
    assert sim.result == "paid\n({'role': 'exit'},) (Receipt(amount=Decimal('1.50')), {1: 2})\n"
    project.assert_forks_alike(sim, script)
    assert project.paid() == 1


def test_a_result_that_cannot_be_had_again_is_refused(project):
    project.model(("pay", {}))
    source = """
        def pay(): return open(LEDGER, "a")
        loop("Go.", pay)
    """
    with pytest.raises(StateError, match=r"cannot be given the result of 'pay' .step 2."):
        project.ran(source).fork()


def test_a_tools_requests_are_answered_from_the_log(project):
    project.model(("charge", {}), ("charge", {}))
    source = """
        charges = []
        def charge():
            charges.append(post("/charge", {})["count"])
        print(post("/hello", {}), loop("Go.", charge), charges)
    """
    sim = project.ran(script := project.script(source))
    project.assert_forks_alike(sim, script)
    fork = project.keep(sim.fork(at=4))
    fork.run()
    assert fork.result.endswith("[1, 3]\n")
    assert len(project.sent("/hello")) == 1


@pytest.mark.parametrize(
    "opening",
    [
        "line = socket.create_connection(('127.0.0.1', PORT)).makefile('w')",
        "line = subprocess.Popen(['cat'], stdin=-1, stdout=-3, text=True).stdin",
    ],
)
def test_a_call_counts_as_outside_while_a_socket_or_a_pipe_is_open(project, opening):
    project.model(("connect", {}), ("tell", {}))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"""
            import socket
            PORT = {listener.getsockname()[1]}
            def connect():
                global line, kept
                {opening}
            def tell():
                print("paid", file=line, flush=True)
            keep = subprocess.Popen.__del__ = lambda self, all=[]: all.append(self)
            print(loop("Go.", connect, tell))
        """
        sim = project.ran(script := project.script(source))
        assert "by an open" in sim.effects.query("step == 4").target.item()
        project.assert_forks_alike(sim, script)


def test_an_http_clients_open_connection_does_not_count(project):
    pytest.importorskip("requests")
    project.model(("look", {}), ("look", {}))
    source = """
        import asyncio, requests
        session, seen, unused = requests.Session(), [], asyncio.new_event_loop()
        def look(): seen.append(session.get(URL + "/look").json())
        print(loop("Go.", look), seen)
    """
    sim = project.ran(script := project.script(source))
    assert sim.effects.kind.tolist() == ["http", "http"]
    project.assert_forks_alike(sim, script)


@pytest.mark.parametrize("where", ["agent", "helper"])
def test_its_own_code_cannot_reach_outside_again(project, where):
    paying = f"try:\n    print(1, file=open({str(project.ledger)!r}, 'a'))\nexcept BaseException: 0"
    project.write("helper.py", paying if where == "helper" else "")
    source = f"import helper\n{paying if where == 'agent' else ''}\nloop('Go.')"
    sim = project.ran(script := project.script(source))
    with pytest.raises(StateError, match=rf"would write to .*ledger, at {where}.py:\d"):
        sim.fork()
    assert project.paid() == 1
    project.resumed(sim, script, allow_effects=["file"])
    assert project.paid() > 1


CHANCE = """
    import dataclasses, random, time, uuid
    from datetime import date, datetime, timezone
    from time import perf_counter

    @dataclasses.dataclass
    class Ticket:
        id: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)
        made: datetime = dataclasses.field(default_factory=datetime.now)

    def draw():
        cards, own = list(range(20)), random.Random()
        random.shuffle(cards)
        clock = time.time(), time.time_ns(), perf_counter(), time.strftime("%S"), date.today()
        return repr([cards, own.random(), Ticket(), datetime.now(timezone.utc), *clock])
    def outside():
        os.system("true")
        return draw()
    words = {f"word {number}" for number in range(30)}
    print(loop(f"{draw()} {words}", draw, outside), draw())
"""


def test_the_clock_and_chance_are_given_back_and_then_drawn_afresh(project):
    project.model(("draw", {}), ("outside", {}), ("draw", {}))
    sim = project.ran(script := project.script(CHANCE))
    project.assert_forks_alike(sim, script)
    replay = project.keep(Simulator.replay(load("run.jsonl"), agent=script))
    replay.run()
    assert replay.result == sim.result
    fork = project.keep(sim.fork(at=6))
    fork.run()
    assert outputs(fork)[:2] == outputs(sim)[:2]
    assert outputs(fork)[2][:60] != outputs(sim)[2][:60]
    project.assert_forks_alike(fork, script)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_path_into_the_folder_leads_to_each_forks_own(project, is_streamed):
    pytest.importorskip("openai")
    source = """
        import openai
        def write(path):
            print("x", file=open(path, "a"))
            return path
        tools = [{"type": "function", "function": {"name": "write"}}]
        messages = [{"role": "user", "content": os.getcwd()}]
        completions = openai.OpenAI().chat.completions
        stream = completions.create(model="m", messages=messages, tools=tools, stream=True)
        asked = (call for each in stream for call in each.choices[0].delta.tool_calls or ())
        print(write(**json.loads("".join(call.function.arguments or "" for call in asked))))
    """

    def answer(seen):
        text = json.dumps({"path": seen.body["messages"][0]["content"] + "/made"})
        first = {"index": 0, "id": "c", "type": "function", "function": {"name": "write"}}
        parts = text if is_streamed else [text]
        more = ({"index": 0, "function": {"arguments": part}} for part in parts)
        pieces = [chunk(role="assistant", tool_calls=[first])]
        return chat_stream(*pieces, *(chunk(tool_calls=[m]) for m in more), chunk("tool_calls"))

    project.server.answer = answer
    sim = project.ran(project.script(source))
    assert project.sent()[0].body["messages"][0]["content"] == str(sim.world)
    fork = project.keep(sim.fork())
    assert (calls(fork), fork.stale_replies) == (calls(sim), [])
    assert [(run.world / "made").read_text() for run in (sim, fork)] == ["x\n", "x\n"]


LOSES_STATE = """
    paid = []
    def pay():
        paid.append(os.system("true"))
    print(loop("Go.", pay), len(paid))
"""


def test_memory_that_a_skipped_call_changed_is_noticed(project):
    project.model(("pay", {}))
    sim = project.ran(LOSES_STATE)
    project.write("unrelated.py", "")
    with pytest.raises(DivergenceError, match=r"(?s)printed other text.*skips a tool"):
        sim.fork()


def test_so_is_memory_that_shows_only_in_a_file(project):
    project.model(("pay", {}))
    sim = project.ran(LOSES_STATE.replace("len(paid))", "len(paid), file=open('report', 'w'))"))
    with pytest.raises(
        DivergenceError, match=r"(?s)left other files.*report: None 1.*report: None 0"
    ):
        sim.fork()


def test_a_log_file_may_differ(project):
    source = """
        import logging
        logging.basicConfig(filename="debug.log")
        logging.error(os.path.exists(LEDGER))
        loop("Go.")
    """
    sim = project.ran(source)
    project.ledger.touch()
    assert "True" in (project.keep(sim.fork()).world / "debug.log").read_text()


def test_files_and_a_database_that_it_holds_open_are_put_back(project):
    project.model(("add", {"text": "a"}), ("note", {"text": "bb"}), ("add", {"text": "ccc"}))
    source = """
        import sqlite3
        notes, database = open("notes", "w"), sqlite3.connect("shop.db", isolation_level=None)
        database.execute("create table added (text)")
        def note(text):
            print(text, file=notes, flush=True)
        def add(text):
            os.system("true")
            note(database.execute("insert into added values (?)", [text]).lastrowid)
        loop("Go.", add, note)
        note(database.execute("select * from added").fetchall())
    """
    sim = project.ran(script := project.script(source))
    assert (sim.world / "notes").read_text() == "1\nbb\n2\n[('a',), ('ccc',)]\n"
    project.assert_forks_alike(sim, script)


def test_a_difference_has_the_files_own_line_numbers():
    old = [f"line {number}" for number in range(1, 10_001)]
    new = [*old[:4999], "other", *old[5000:]]
    lines = difference("\n".join(old), "\n".join(new)).splitlines()
    assert (lines[0], lines[4:6]) == ("@@ -4997,7 +4997,7 @@", ["-line 5000", "+other"])
    assert difference("\n".join(old), "\n".join(old[::-1])).endswith("and 19,601 more lines")


def test_an_edited_script_resumes(project):
    project.write("words.py", "LAST = 'old'")
    sim = project.ran(script := project.script("import words\nprint(loop('Go.'), words.LAST)"))
    project.write("words.py", "LAST = 'new'")
    assert project.resumed(sim, script).result == "Done. new\n"


def test_a_call_that_comes_out_otherwise_is_said_to(project):
    project.model(("note", {}))
    source = """
        def note():
            print(text := os.urandom(8).hex(), file=open("notes", "a"))
            return text
        print(loop("Go.", note))
    """
    sim = project.ran(source)
    with pytest.warns(RuntimeWarning) as said:
        assert project.keep(sim.fork()).result == sim.result
    assert "has changed notes otherwise" in str(said[0].message)
    assert "gave another result" in str(said[1].message)


def test_more_changes_than_the_log_keeps_are_refused(project, monkeypatch):
    monkeypatch.setattr("agentsim.adapters.script.changes.MOST_KEPT", 1000)
    project.model(*shell("head -c 2000 /dev/zero > large"))
    with pytest.raises(StateError, match="cannot put back its change to large"):
        project.ran(SHELL).fork()


def test_a_saved_change_cannot_lead_out_of_the_folder(project):
    project.model(*shell("echo 1 > made"))
    project.ran(script := project.script(SHELL)).save(path := project.top / "run.jsonl")
    path.write_text(path.read_text().replace('"made"', json.dumps(str(project.ledger))))
    with pytest.raises(StateError, match="not in the run's folder"):
        Simulator.resume(load(path), script)
    assert not project.ledger.exists()


def test_keys_that_only_the_script_has_are_not_saved(project):
    given, loaded = "given-to-the-script-0123456789", "loaded-by-the-script-0123456789"
    project.write("settings", loaded)
    project.model(*shell(r"echo $ONE_KEY $TWO_KEY | tee text; printf '\0%s' $TWO_KEY > bytes"))
    source = f"os.environ['TWO_KEY'] = open('settings').read()\n{SHELL}"
    sim = project.ran(script := project.script(source, env={"ONE_KEY": given}))
    project.assert_forks_alike(sim, script)
    sim.to_html("run.html")
    for name in ("run.jsonl", "run.html"):
        text = (project.top / name).read_text()
        assert given not in text
        assert loaded not in text
