import pytest

from agentsim import (
    Agent,
    Cause,
    Recording,
    Reply,
    Sandbox,
    Simulator,
    Trials,
    call,
    find_cause,
    load,
)
from agentsim.errors import FormatError, UsageError
from benchmarks.causes import KINDS, one_case

QUIET = {"progress": False, "seed": 1, "allow_real": True}


async def work(n: int, way: str) -> str:
    return way


def worker(risky=(2,), rounds=5, right=0.6, tool=work):
    async def model(chat):
        if chat.position == rounds:
            return "Done."
        is_bad = chat.position in risky and chat.random.random() >= right
        is_bad &= "careful" not in chat.messages[0]["content"]
        return call("work", n=chat.position, way="<b>bad</b>" if is_bad else "good")

    return Agent(model, tools=[tool])


def is_clean(run):
    return not any(event.output == "<b>bad</b>" for event in run.events)


def failed(agent, success=is_clean, messages=("Go.",)):
    for seed in range(100):
        sim = Simulator(agent, seed=seed, repeats=None)
        for message in messages:
            sim.run(message)
        if not success(sim):
            return sim
        sim.close()
    raise AssertionError("It never failed.")


@pytest.fixture(scope="module")
def cause():
    with failed(worker()) as sim:
        before = sim.events
        fixes = {"nothing": {"instructions": "Go on."}, "care": {"instructions": "Be careful."}}
        found = find_cause(sim, is_clean, fixes=fixes, **QUIET)
        assert sim.events == before
        return found


def test_it_names_the_reply_and_shows_a_run_that_went_right_from_there(cause):
    assert cause.step == 5
    assert cause.confidence >= 0.9
    assert "The cause is step 5, where the model" in cause.text
    assert is_clean(cause.contrast)
    table = cause.table.set_index("step")
    assert table.successes[5] > 0 == table.successes[6:].sum()
    assert table.runs.sum() + 40 == cause.runs


def test_fixes_are_ranked(cause):
    assert list(cause.fixes.index) == ["care", "nothing"]
    assert cause.fixes.rate["care"] == 1 > cause.fixes.rate["nothing"]


def test_it_displays_with_the_runs_text_as_text(cause):
    page = cause._repr_html_()
    assert "data:image/png" in page
    assert "&lt;b&gt;bad" in page
    assert "<b>bad" not in page


def test_it_saves_and_loads(cause, tmp_path):
    cause.save(tmp_path / "cause.jsonl")
    again = Cause.load(tmp_path / "cause.jsonl")
    for name in ("step", "confidence", "text", "runs", "model_calls"):
        assert getattr(again, name) == getattr(cause, name)
    assert again.table.equals(cause.table)
    assert again.fixes.equals(cause.fixes)
    assert again.contrast.events == cause.contrast.events


def test_a_file_of_something_else_is_no_cause(cause, tmp_path):
    cause.contrast.save(tmp_path / "run.jsonl")
    with pytest.raises(FormatError, match="holds no cause"):
        Cause.load(tmp_path / "run.jsonl")


def test_a_seed_gives_the_same_search():
    with failed(worker()) as sim:
        first, second = (find_cause(sim, is_clean, **QUIET) for _ in range(2))
    assert first.table.equals(second.table)


@pytest.mark.parametrize("kind", ["a tool's result", "parallel sub-agents"])
def test_planted_causes_are_found(kind):
    [planted], [ours, *_] = one_case(KINDS[kind], 20, kind)
    assert ours.step == planted


def test_the_cause_may_be_in_an_earlier_turn():
    async def model(chat):
        if chat.messages[-1]["role"] == "tool":
            return "Done."
        is_bad = chat.messages[-1]["content"] == "First." and chat.random.random() < 0.5
        return call("work", n=chat.position, way="<b>bad</b>" if is_bad else "good")

    def success(run):
        return is_clean(run) and any(event.text == "Second." for event in run.events)

    with failed(Agent(model, tools=[work]), success, ["First.", "Second."]) as sim:
        assert find_cause(sim, success, **QUIET).step == 1


def test_a_recording_with_its_sandbox(tmp_path):
    def make():
        world = []

        async def work(n: int, way: str) -> str:
            world.append(way)
            return "noted"

        return worker(tool=work), world

    def success(run):
        return run.world == ["good"] * 5

    sandbox = Sandbox(make)
    with failed(sandbox, success) as sim:
        sim.save(tmp_path / "run.jsonl")
    found = find_cause(load(tmp_path / "run.jsonl"), success, agent=sandbox, progress=False, seed=1)
    assert found.step == 5


def test_a_run_that_fails_whatever_is_drawn_is_left_to_fixes():
    with failed(worker(risky=(0,), right=0)) as sim:
        found = find_cause(sim, is_clean, fixes={"care": {"instructions": "Be careful."}}, **QUIET)
    assert (found.step, found.contrast) == (None, None)
    assert "fails from the start" in found.text
    assert found.fixes.rate["care"] == 1


def test_a_run_that_does_not_fail_again():
    with Simulator(worker(risky=())) as sim:
        sim.run("Go.")
        found = find_cause(sim, lambda run: run is not sim, **QUIET)
    assert found.step is None
    assert "does not fail again" in found.text


def test_a_chance_that_falls_twice_is_said_to():
    async def model(chat):
        if chat.position == 5:
            return "Done."
        outputs = [m["content"] for m in chat.messages if m["role"] == "tool"]
        risk = {1: 0.1, 3: 0.55 * ("<b>bad</b>" in outputs)}.get(chat.position, 0)
        return call(
            "work", n=chat.position, way=["good", "<b>bad</b>"][chat.random.random() < risk]
        )

    def success(run):
        return sum(event.output == "<b>bad</b>" for event in run.events) < 2

    with failed(Agent(model, tools=[work]), success) as sim:
        found = find_cause(sim, success, **QUIET)
    assert "falls in several places" in found.text
    assert found.step in (None, 3, 7)


def test_a_budget_that_runs_out_names_no_step():
    with failed(worker()) as sim:
        found = find_cause(sim, is_clean, budget=25, **QUIET)
    assert found.step is None
    assert found.model_calls <= 25
    assert "budget ran out" in found.text


def test_an_interrupt_returns_what_is_known():
    looks = []

    def success(run):
        looks.append(run)
        if len(looks) == 8:
            raise KeyboardInterrupt
        return is_clean(run)

    with failed(worker()) as sim:
        found = find_cause(sim, success, concurrency=1, **QUIET)
    assert found.step is None
    assert found.runs > 0
    assert "interrupted" in found.text


def test_what_cannot_be_searched_gets_a_clear_error():
    with Simulator(worker(risky=())) as sim:
        sim.run("Go.")
        with pytest.raises(UsageError, match="this run succeeded"):
            find_cause(sim, is_clean, **QUIET)
        with pytest.raises(ValueError, match=r"success.*ZeroDivisionError"):
            find_cause(sim, lambda run: 1 / 0, **QUIET)
        with pytest.raises(UsageError, match="Give agent="):
            find_cause(Recording(sim.events), is_clean, **QUIET)
        with pytest.raises(UsageError, match=r"'work'.* has no mock.*allow_real=True"):
            find_cause(sim, lambda run: False, progress=False)


def played(*replies, **metadata):
    with Simulator(Agent(lambda chat: replies[chat.position], tools=[work])) as sim:
        sim.run("Go.")
        return Recording(sim.events, metadata=metadata)


def test_by_actions_a_reworded_sentence_is_no_difference():
    first, second = call("work", n=1, way="a"), call("work", n=2, way="b")
    one = played(Reply("Let me see.", [first]), second, "Done.")
    other = played(Reply("One moment.", [first]), call("work", n=2, way="c"), "Finished.")
    assert one.diff(other).step[0] == 1
    assert one.diff(other, by="actions").step[0] == 4
    assert one.diff(played(first, second, "All done."), by="actions").empty


def test_with_logs_alone_a_failed_run_shows_where_it_leaves_every_successful_one():
    a, b, c = (call("work", n=n, way="") for n in range(3))
    runs = [
        played(a, b, "Done.", task=1, ok=True),
        played(b, "Done.", task=1, ok=True),
        played(a, c, "Done.", task=1, ok=False),
        played(a, "Done.", task=1, ok=False),
        played(a, "Done.", task=2, ok=False),
    ]
    found = Trials.from_runs(runs, task="task", success=lambda run: run.metadata["ok"]).departures()
    wrong, short, alone = found.to_dict("records")
    assert (wrong["step"], wrong["action"]) == (4, 'work({"n": 2, "way": ""})')
    assert wrong["instead"] == short["instead"] == 'work({"n": 1, "way": ""})'
    assert short["action"] == "(no further call)"
    assert found.action.isna().tolist() == [False, False, True]
    assert alone["task"] == 2
