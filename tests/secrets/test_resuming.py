"""A saved run goes on without its secrets, unless the agent or a server would get a placeholder."""

import os
import subprocess
import sys

import pytest

from agentsim import (
    Agent,
    Simulator,
    StateError,
    UsageError,
    adapt,
    call,
    export_test,
    load,
)
from tests.conftest import ROOT
from tests.kit import WAIT, counted, scripted, values
from tests.panel.remote import Remote
from tests.secrets.programs import PLACES, ask, client

ELSEWHERE = """
import sys
from agentsim import Simulator, StateError, load
from tests.secrets.programs import PLACES
for place, key, url, path in zip(*[iter(sys.argv[1:])] * 4):
    try:
        with Simulator.resume(load(path), PLACES[place](key, url)) as sim:
            print(place, sim.status, sim.stale_replies, sim.result, file=sys.__stderr__)
    except StateError as error:
        print(place, "refused" if "held a secret" in str(error) else error, file=sys.__stderr__)
"""


@pytest.fixture(autouse=True)
def _own_variable(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "")


def saved(agent, path, text="go"):
    with Simulator(agent) as sim:
        sim.run(text)
        sim.save(path)
    return sim


def resumed_elsewhere(echo, key, tmp_path, places, other_key=None):
    """What each run gave the first time, and then in a process that has never seen its key."""
    arguments, first = [], []
    for number, place in enumerate(places):
        path = tmp_path / f"{place}.jsonl"
        sim = saved(PLACES[place](f"{key}-{number}", echo.url), path)
        first.append(f"{place} idle [] {sim.result}")
        arguments += [place, f"{other_key or key}-{number}", echo.url, path]
    echo.bodies.clear()
    environment = os.environ | {"SHOP_API_KEY": ""}
    command = [sys.executable, "-W", "ignore", "-c", ELSEWHERE, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=WAIT, cwd=ROOT, env=environment
    )
    assert echo.bodies == []
    return first, done.stderr.splitlines()


OWN = ["default_argument", "default_in_a_schema", "body", "prompt_before_the_request"]
ECHOED = ["echoed_in_a_handled_refusal", "echoed_header", "echoed_query", "hosted_tool"]


def test_a_run_resumes_in_another_process_that_has_the_key(echo, key, tmp_path):
    first, again = resumed_elsewhere(echo, key, tmp_path, [*OWN, "instructions", *ECHOED])
    assert again == first


def test_with_another_key_only_a_run_that_needs_the_old_one_is_refused(echo, key, tmp_path):
    places = [*OWN, "instructions", *ECHOED, "result_and_state", "models_arguments"]
    first, again = resumed_elsewhere(echo, key, tmp_path, places, other_key=key[::-1])
    assert again == [*first[:5], *(f"{place} refused" for place in places[5:])]


@pytest.mark.parametrize("place", PLACES)
def test_forks_and_a_resumed_run_get_the_originals(place, echo, key, tmp_path):
    agent, path = PLACES[place](key, echo.url), tmp_path / "run.jsonl"
    with Simulator(agent) as sim:
        sim.run("go")
        sim.save(path)
        with sim.fork() as fork, Simulator.resume(load(path), agent) as resumed:
            for again in (fork, resumed):
                assert (again.result, again.state) == (sim.result, sim.state)
                assert (values(again), again.stale_replies) == (values(sim), [])
                assert again.diff(sim).empty
            resumed.run(None if resumed.pending else "more")
    assert "[hidden" not in repr(echo.bodies)


def shop(result):
    account, runs = counted("account", result)
    return scripted(call("account"), "Done.", tools=[account]), runs


def test_a_short_password_is_hidden_and_the_run_resumes_up_to_it(tmp_path):
    agent, runs = shop({"password": "hunter2"})
    saved(agent, path := tmp_path / "run.jsonl")
    assert "hunter2" not in path.read_text()
    with pytest.raises(StateError, match="result of 'account' at step 2 held a secret"):
        Simulator.resume(load(path), agent)
    with Simulator.resume(load(path), agent, at=2) as sim:
        sim.run()
        assert (values(sim), len(runs)) == ([{"password": "hunter2"}], 2)


def test_a_replay_is_refused_only_where_someone_would_get_the_placeholder(simulate, tmp_path):
    agent, _ = shop({"password": "hunter2"})
    saved(agent, path := tmp_path / "run.jsonl")
    retold = simulate.replay(load(path))
    retold.run()
    assert (retold.status, retold.fork().status) == ("idle", "idle")
    with pytest.raises(StateError, match="held a secret"):
        retold.fork(agent=agent)

    checked = simulate.replay(load(path), agent=agent, real_tools=True)
    checked.run()
    assert (checked.status, checked.divergences) == ("idle", [])

    with_agent = simulate.replay(load(path), agent=agent)
    with pytest.raises(StateError, match="held a secret"):
        with_agent.run()
    remote = Remote(with_agent.cell())
    assert "secret" in remote.screen["cards"]["2"]["outlook"]
    remote.link.close()

    asked = []
    with_model = simulate.replay(load(path), model=asked.append)
    with_model.run()
    with pytest.raises(StateError, match="The request at step 4 held a secret"):
        with_model.run("And now?")
    assert asked == []


def test_a_users_message_that_has_lost_a_secret_can_be_replaced(tmp_path):
    agent, path = scripted("Hello."), tmp_path / "run.jsonl"
    saved(agent, path, "Use postgres://me:hunter2@db/shop")
    for start in (Simulator.resume, lambda run, agent: Simulator.replay(run, agent=agent)):
        with pytest.raises(StateError, match="user's message at step 1"):
            start(load(path), agent)
    with Simulator.resume(load(path), agent, at=1, message="Use the database") as sim:
        assert sim.status == "paused"


def test_a_skipped_sub_agents_secret_stops_only_a_fork_that_goes_inside(echo, tmp_path):
    def research(text):
        ask(client(echo.url), "echo", extra_query={"password": "hunter2"})
        return ask(client(echo.url))

    agent, path = adapt(lambda text: research(text), tools=[research]), tmp_path / "run.jsonl"
    saved(agent, path)
    path.write_text(path.read_text().replace("hunter2", "[hidden:short]"))
    with Simulator.resume(load(path), agent) as sim:
        assert sim.result == "Hello."
        with pytest.raises(StateError, match="answer at step 2 held a secret"):
            sim.fork(at=3)


def test_text_that_only_looks_like_a_placeholder_does_not_stop_a_fork(simulate):
    sim = simulate(shop("The file says [hidden:short].")[0])
    sim.run("go [hidden:short]")
    assert values(sim.fork()) == values(sim)


def test_an_exported_test_has_no_key_and_passes(key, tmp_path, monkeypatch):
    (tmp_path / "keyed_shop.py").write_text(
        "import os\n"
        "def config(): return {'url': 'https://shop/?t=' + os.environ['SHOP_API_KEY']}\n"
        "def pay(): raise SystemExit\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SHOP_API_KEY", key)
    import keyed_shop

    tools = [keyed_shop.config, keyed_shop.pay]
    agent = scripted(call("config"), call("pay"), f"Paid by {key}.", tools=tools, instructions=key)
    with Simulator(agent) as sim:
        sim.mocks["pay"] = {"receipt": key}
        sim.run("go")
        test = export_test(sim, tmp_path / "test_shop.py")
    assert key not in test.read_text() + test.with_suffix(".jsonl").read_text()
    command = [sys.executable, "-m", "pytest", "-q", test]
    done = subprocess.run(command, capture_output=True, text=True, timeout=WAIT, cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def test_a_test_that_could_never_run_is_not_exported(simulate, tmp_path):
    sim = simulate(Agent(lambda chat: call("login", password="hunter2")))
    sim.run("go", max_steps=1)
    with pytest.raises(UsageError, match="Step 2 has a secret"):
        export_test(sim, tmp_path / "test_login.py")
    assert list(tmp_path.iterdir()) == []
