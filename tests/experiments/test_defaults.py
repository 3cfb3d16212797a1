"""An experiment is safe and right with nothing said but the agent and the task."""

import json

import pytest

from agentsim import (
    Agent,
    ExpectationError,
    RepeatPolicy,
    Sandbox,
    ScriptedModel,
    SimulatedUser,
    Simulator,
    Trials,
    UsageError,
    adapt,
    call,
    find_cause,
    flaky,
    load_all,
    sweep,
    tool,
)
from agentsim import trials as run_trials
from agentsim.cli import main
from tests.kit import Latch, counted, scripted, values


def trials(*args, **options):
    return run_trials(*args, **{"progress": False, "seed": 1, "n": 4} | options)


class Overloaded(Exception):
    status_code = 529


def payer():
    pay, paid = counted("pay")
    return scripted(call("pay"), "Paid.", tools=[pay]), paid


# Real tools


def test_a_bare_agent_pays_nothing_until_real_tools_are_allowed():
    agent, paid = payer()
    with Simulator(agent) as sim:
        sim.say("Go.")
        for experiment in (
            lambda: trials(agent, "Go."),
            lambda: trials(sim),
            lambda: trials(Sandbox(lambda: (agent, None)), "Go.", variants={"v": {"agent": agent}}),
            lambda: sweep(agent, "Go.", progress=False),
            lambda: sweep(agent, "Go.", {"pay": [1, ...]}, progress=False),
        ):
            with pytest.raises(UsageError, match=r"'pay'.*no mock.*Sandbox.*allow_real=True"):
                experiment()
        sim.allow_real = False
        assert set(trials(sim).outcome) == {"unanswered"}
    assert paid == []
    assert trials(agent, "Go.", allow_real=True).success.sum() == len(paid) == 4


def test_real_tools_run_where_each_run_has_a_world_of_its_own():
    agent, paid = payer()
    assert trials(Sandbox(lambda: (agent, None)), "Go.").success.sum() == len(paid) == 4
    assert sweep(lambda: agent, "Go.", progress=False).outcome[0] == "finished"


def test_a_tool_that_must_run_again_in_a_fork_is_not_silently_passed_over():
    add, added = counted("add")
    with Simulator(scripted(call("add"), "Done.", tools=[tool(add, rerun=True)])) as sim:
        sim.run("Go.", max_steps=2)
        with pytest.raises(UsageError, match=r"'add'.*has to run again.*allow_real=True"):
            trials(sim)
    assert len(added) == 1


@pytest.mark.parametrize("made", [lambda agent: agent, lambda agent: (agent, "a world")])
@pytest.mark.parametrize("options", [{}, {"allow_real": True}])
def test_a_function_that_only_makes_the_agent_is_refused(made, options):
    with pytest.raises(UsageError, match="only returns an agent"):
        trials(lambda: made(payer()[0]), **options)


# Mocks, the guard and the user


@pytest.mark.parametrize("rate", [0.3, 0.7])
def test_flaky_draws_from_each_trials_seed(rate):
    agent = scripted([call("a"), call("b")], "Done.", tools=[counted("a")[0], counted("b")[0]])

    def failures(**options):
        mocks = dict.fromkeys("ab", flaky("ok", rate, **options))
        runs = trials(agent, "Go.", n=100, mocks=mocks).recording
        return [tuple(value != "ok" for value in values(run)) for run in runs]

    drawn = failures()
    assert sum(a for a, _ in drawn) / 100 == pytest.approx(rate, abs=0.12)
    assert (len(set(drawn)), failures()) == (4, drawn)
    assert len(set(failures(seed=3))) == 1


def test_a_message_that_the_tool_requires_is_what_the_call_is_about():
    sent = []

    def post(channel: str, message: str) -> None:
        sent.append(message)

    def note(channel: str, message: str = "") -> None:
        sent.append(message)

    def posted(function, **options):
        sent.clear()
        calls = [call(function.__name__, channel="ops", message=text) for text in "abc"]
        with Simulator(scripted(*calls, "Done.", tools=[function]), **options) as sim:
            sim.run("Go.")
        return "".join(sent)

    assert (posted(post), posted(note)) == ("abc", "ab")
    assert posted(post, repeats=RepeatPolicy(threshold=3)) == "abc"
    assert posted(post, repeats=RepeatPolicy(ignore=("message",))) == "ab"


def poll():
    return "running"


def polling(times):
    return adapt(lambda text: [poll() for _ in range(times)], tools=[poll])


def test_a_program_has_no_guard_but_for_a_hopeless_loop():
    def ending(times, **options):
        table = trials(polling(times), "Go.", n=1, allow_real=True, **options)
        return table.outcome[0], values(table.recording[0]).count("running")

    assert ending(24) == ("passed", 24)
    assert ending(100) == ("aborted", 24)
    assert ending(24, repeats=RepeatPolicy()) == ("aborted", 2)


def test_the_agent_hears_what_the_user_says_beside_the_stop_word():
    cancel, cancelled = counted("cancel")
    agent = scripted("Shall I?", call("cancel"), "Done.", tools=[cancel])
    user = SimulatedUser(ScriptedModel(["Cancel it.", "Yes. ###STOP###"]), "Get it cancelled.")
    with Simulator(agent, user=user) as sim:
        sim.run()
        said = [event.text for event in sim.events if event.kind == "message"]
        assert (sim.status, said[2:], len(cancelled)) == ("idle", ["Yes.", "Done."], 1)
        with sim.fork() as fork:
            assert (fork.status, fork.pending, fork.diff(sim).empty) == ("idle", [], True)


def test_what_a_trial_prints_is_kept_with_it(capsys):
    def noisy():
        print("in the tool")

    def program(text):
        print(text)
        noisy()

    tasks = {name: f"from {name}" for name in "ab"}
    table = trials(adapt(program, tools=[noisy]), tasks, allow_real=True)
    own = trials(scripted(call("noisy"), "Done.", tools=[noisy]), "Go.", allow_real=True)
    assert [run.printed for run in table.recording] == [
        f"from {task}\nin the tool\n" for task in table.task
    ]
    assert {run.printed for run in own.recording} == {"in the tool\n"}
    assert capsys.readouterr().out == ""


def test_success_may_be_by_task_and_is_told_which_run_it_has():
    seen, agent = [], Agent(lambda chat: chat.messages[-1]["content"])

    def says(text):
        return lambda run: seen.append(dict(run.metadata)) or run.result == text

    success, tasks = {"a": says("one"), 2: says("other")}, {"a": "one", 2: "two"}
    table = trials(agent, tasks, n=1, success=success, variants={"v": {}}, concurrency=1)
    assert list(table.success) == [True, False]
    assert [(m["variant"], m["task_id"], m["trial"]) for m in seen] == [("v", "a", 0), ("v", 2, 0)]
    cause = find_cause(table.failures[0], success, agent=agent, seed=1, progress=False)
    assert "fails from the start" in cause.text
    with pytest.raises(UsageError, match="no function for the task 2"):
        trials(agent, tasks, success={"a": says("one")})


# What is not the agent's doing


def raising(error):
    def model(chat):
        raise error

    return model


@pytest.mark.parametrize("model", [lambda chat: "", raising(Overloaded), raising(KeyError)])
def test_a_simulated_user_that_fails_is_not_counted(model):
    table = trials(Agent(lambda chat: "Hello."), SimulatedUser(model, "Say hi."))
    assert (set(table.outcome), table.success.isna().all()) == ({"user_failed"}, True)


def test_a_timeout_is_the_users_failure_if_it_is_the_user_who_stalls():
    async def stalls(chat):
        await Latch().tool()

    options = {"n": 1, "timeout": 0.01}
    assert trials(Agent(stalls), "Go.", **options).outcome[0] == "unfinished"
    user = SimulatedUser(stalls, "Say hi.")
    assert trials(Agent(lambda chat: "Hi."), user, **options).outcome[0] == "user_failed"


def test_a_sandbox_that_cannot_be_made_is_no_failure_of_the_agent():
    made = []

    def make():
        made.append(1)
        if len(made) == 3:
            raise OSError("No database is free.")
        return Agent(lambda chat: "Hi."), None

    table = trials(Sandbox(make), "Go.", concurrency=1)
    assert list(table.outcome) == ["passed", "lost", "passed", "passed"]


def test_the_outcome_does_not_come_from_the_words_of_an_error():
    words = "stays pending: over budget, 429, rate limit, max_turns, outage"
    assert set(trials(Agent(raising(ValueError(words))), "Go.").outcome) == {"crashed"}


def tau2_results(*endings):
    talk = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Done."}]
    simulations = [
        {"id": str(n), "task_id": "a", "messages": talk, "termination_reason": ending}
        | {"reward_info": None if reward is None else {"reward": reward}}
        for n, (ending, reward) in enumerate(endings)
    ]
    return {"info": {}, "tasks": [], "simulations": simulations}


def test_tau2s_infrastructure_and_user_errors_are_not_counted(tmp_path, capsys):
    endings = ("user_stop", 1), ("infrastructure_error", None), ("user_error", 0), ("max_steps", 0)
    (path := tmp_path / "results.json").write_text(json.dumps(tau2_results(*endings)))
    runs = load_all(path)
    assert list(Trials.from_runs(runs).outcome) == ["passed", "outage", "user_failed", "failed"]
    assert Trials.from_runs(runs, success=lambda run: True).success.isna().sum() == 2
    assert main(["trials", str(path)]) == 0
    shown = capsys.readouterr().out
    assert "2 of 4 runs are missing (1 outage, 1 user_failed)" in shown
    assert "pass^1 0.250 to 0.750" in shown


# Verdicts


def reader(chat):
    """Told to read all, it is refused 7 times in 10, and is otherwise always right."""
    if "all" not in chat.messages[0]["content"]:
        return "right" if chat.random.random() < 0.6 else "wrong"
    if chat.random.random() < 0.7:
        raise Overloaded
    return "right"


def test_no_verdict_is_given_that_the_missing_runs_could_overturn(caplog):
    variants = {"today": {}, "new": {"instructions": "Read all."}}
    table = trials(
        Agent(reader, instructions="Be brief."),
        "Go.",
        n=80,
        variants=variants,
        success=lambda run: run.result == "right",
    )
    new, missing = table[table.variant == "new"], table.success.isna().sum()
    said = f"{missing} of 80 runs are missing ({missing} outage)"
    gain = table.compare("today", "new")
    assert (gain.low < 0 < gain.difference, said in gain.text) == (True, True)
    assert "better" not in gain.text
    with pytest.raises(ExpectationError, match=f"{missing} of 80 runs are missing"):
        new.expect_rate(0.95)
    new.expect_rate(0.15)
    chances = table.pass_k()
    assert chances.loc["new"].isna().all()
    assert chances.loc["today", 1] == pytest.approx(table.summary().rate["today"])
    assert f"{said}, so only this is known: pass^1 {1 - missing / 80:.3f} to 1.000" in caplog.text


def test_a_verdict_that_holds_either_way_is_given():
    def model(chat):
        if chat.random.random() < 0.1:
            raise Overloaded
        return chat.messages[0]["content"]

    variants = {name: {"instructions": name} for name in ("wrong", "right")}
    right = lambda run: run.result == "right"  # noqa: E731
    table = trials(Agent(model), "Go.", n=40, variants=variants, success=right)
    assert table.success.isna().any()
    assert table.compare("wrong", "right").text.endswith("It is better.")
    assert table.compare("right", "wrong").text.endswith("It is worse.")


def test_a_variant_that_the_budget_never_reached_is_not_left_out_of_a_verdict():
    table = trials(Agent(lambda chat: "Hi."), "Go.", variants={"a": {}, "b": {}}, budget=1)
    assert list(table.outcome) == ["passed", "over_budget"]
    with pytest.raises(ExpectationError, match="No trial of 'b'"):
        table.expect_rate(0.5)
    assert "not known" in table.compare("a", "b").text


def test_no_cause_is_named_that_the_missing_forks_could_overturn():
    """Forks from before step 3 that would fail meet an outage, so those that count all pass."""
    is_searching = False

    def model(chat):
        if chat.position == 0:
            return call("work", way="fine")
        if chat.position == 1 and is_searching and chat.random.random() < 0.9:
            raise Overloaded
        return call("work", way="fine" if is_searching else "bad") if chat.position == 1 else "End."

    def is_clean(run):
        return all(event.arguments != {"way": "bad"} for event in run.events)

    with Simulator(Agent(model, tools=[counted("work")[0]])) as sim:
        sim.run("Go.")
        is_searching = True
        cause = find_cause(sim, is_clean, seed=1, allow_real=True, progress=False)
    assert cause.step is None
    assert "runs are missing" in cause.text
    assert "from the start" not in cause.text
