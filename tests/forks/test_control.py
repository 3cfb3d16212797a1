"""No fork, rate or cause is given for what is not the program."""

import contextlib
import datetime
import itertools
import random
import threading
import time
import uuid

import pytest

from agentsim import (
    DivergenceError,
    Sandbox,
    Simulator,
    UsageError,
    adapt,
    export_test,
    find_cause,
    load,
    sweep,
    trials,
)
from agentsim.experiments.independence import Independence
from agentsim.log.masking import masked
from tests.forks.kit import HELLO, append, first, lines, loop, model_of, ran, refused, script
from tests.transport.kit import saved

QUIET = {"progress": False, "allow_real": True}
ADDING = script(("add", {"item": "tea"}), ("add", {"item": "ham"}), "Done.")


class Cart:
    def __init__(self):
        self.items = []

    def add(self, item):
        self.items.append(item)
        return "ok"


def shopping(end, ask=ADDING):
    def main(text):
        loop(ask, text, {"add": (cart := Cart()).add})
        return end(cart)

    return main


def checks(cart):
    assert cart.items


def in_a_thread(cart):
    (thread := threading.Thread(target=print, args=(len(cart.items),))).start()
    thread.join()


ENDS = {
    "returns": (lambda cart: cart.items, r'expected: \["tea", "ham"\]\n\+ got: \[\]'),
    "returns an object": (lambda cart: cart, "returned another result"),
    "prints": (lambda cart: print(uuid.uuid4(), random.random(), len(cart.items)), "printed other"),
    "prints in a thread": (in_a_thread, "printed other"),
    "prints more": (lambda cart: cart.items and print("Thanks."), "Thanks"),
    "raises": (checks, "raised AssertionError"),
    "asks again": (lambda cart: (cart.items and loop(HELLO, "Pay."), None)[1], "did not do again"),
}


@pytest.mark.parametrize("name", ENDS)
def test_lost_state_is_refused_and_rerun_cures_it(name):
    end, named = ENDS[name]
    with ran(main := shopping(end)) as sim:
        for go_back in (sim.fork, sim.rewind, lambda at: Simulator.resume(load(saved(sim)), main)):
            with pytest.raises(DivergenceError, match=rf"(?s){named}.*rerun=.*Sandbox"):
                go_back(at=3)
    for rerun in ([Cart.add], ["add"], True):
        with ran(adapt(main, rerun=rerun)) as sim, sim.fork() as fork:
            assert (fork.status, len(fork.events)) == ("idle", len(sim.events))


def test_with_rerun_the_right_step_is_found():
    draw, is_first = random.Random(1), [True]

    def policy(results, _):
        second = "ham" if is_first[0] or draw.random() < 0.5 else "jam"
        return [("add", {"item": "tea"}), ("add", {"item": second}), "Done."][len(results)]

    def reporting(cart):
        append("report")
        return cart.items

    def right(run):
        return run.result == ["tea", "jam"]

    lost = ran(shopping(reporting, model_of(policy)))
    lost.fork(at=1).close()  # This control ends at the report.
    with lost, ran(adapt(shopping(reporting, model_of(policy)), rerun=True)) as cured:
        is_first[0] = False
        with pytest.raises(DivergenceError, match="rerun="):
            find_cause(lost, right, **QUIET)
        assert find_cause(cured, right, seed=1, concurrency=1, **QUIET).step == 3


def test_a_tool_that_runs_again_prints_once_and_is_not_skipped_for_a_mock():
    def add(item):
        print(item)

    with ran(adapt(lambda text: loop(ADDING, text, {"add": add}), rerun=[add])) as sim:
        sim.mocks[add] = "mocked"
        assert sim.fork().printed == sim.printed == "tea\nham\n"
        sim.allow_real = False
        with refused("allow_real is off"):
            sim.fork()
    for wrong in ("add", ["no_such_tool"], 1):
        with pytest.raises(UsageError, match="rerun"):
            adapt(shopping(str), rerun=wrong)


def test_it_costs_one_catch_up_for_each_run_and_two_if_they_differ():
    for result, controls in ((int, 1), (random.random, 2)):
        starts = []

        def main(text, starts=starts, result=result):
            starts.append(text)
            return loop(HELLO, text), result()

        with ran(main) as sim:
            for _ in range(3):
                sim.fork(at=1).fork().close()
            trials(sim, "More.", n=2, progress=False)
            recording = load(saved(sim))
            sim.rewind(at=1)
        assert starts.count("Go.") == 1 + controls + 6 + 3 + 1
        starts.clear()
        for _ in range(3):
            Simulator.resume(recording, main).close()
        assert len(starts) == controls + 3


FORMATS = [
    *("%Y-%m-%d", "%c", "%x %X", "%A, %B %d, %Y", "%d %b %Y", "%d.%m.%Y", "%I:%M %p", "%Y%m%d"),
    *("%Y-%m-%dT%H:%M:%S.%f+00:00", "%Y%m%d_%H%M%S", "%a, %d %b %Y %H:%M:%S GMT", "%s", "%B %Y"),
    "%Y-%m-%d_%H-%M-%S",
]
THEN, NOW = datetime.datetime(2026, 9, 3, 9, 5, 7, 12), datetime.datetime(2027, 11, 24, 23, 59, 1)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        *((THEN.strftime(form), NOW.strftime(form)) for form in FORMATS),
        (repr(THEN), repr(NOW)),
        *(("12.5s", "0.0s"), ("1200 ms", "3 ms"), ("in 2 seconds", "in 1e-05 seconds")),
        *(("elapsed: 2.31", "elapsed: 0.00"), ("'latency_ms': 812", "'latency_ms': 1")),
        *(("40.1 tok/s", "9000.0 tok/s"), (str(uuid.UUID(int=1)), uuid.UUID(int=2).hex)),
    ],
)
def test_what_is_masked(then, now):
    assert masked(f"[{then}] 2 items") == masked(f"[{now}] 2 items") != masked(f"[{now}] 3 items")


@pytest.mark.parametrize("text", ["total 12.50", "3 shirts", "Maya", "order 1234567", "1.2.3"])
def test_what_is_not_masked(text):
    assert masked(text) == text


def test_an_honest_program_forks_on_a_later_day():
    today = [THEN]

    def main(text):
        start = time.perf_counter()
        said = loop(HELLO, f"{text} It is {today[0]:%A, %B %d}.")
        print(f"{today[0]}: {said} ({time.perf_counter() - start:.2f}s, {random.random()})")
        return {"said": said, "id": uuid.uuid4(), "on": today[0].date()}

    with ran(main) as sim:
        today[0] = NOW
        with Simulator.resume(load(saved(sim)), main) as resumed:
            assert (resumed.result["said"], resumed.stale_replies) == ("Hello.", [1])


def test_edited_code_has_no_control():
    def main(text):
        return loop(HELLO, text)

    with ran(main) as sim:
        recording = load(saved(sim))

        def main(text):
            return loop(HELLO, text).upper()

        assert sim.fork(agent=main).result == Simulator.resume(recording, main).result == "HELLO."


def test_trials_that_share_a_history_are_refused():
    def make():
        history = []
        return lambda text: loop(HELLO, text, messages=history)

    for n in (2, 20):
        with pytest.raises(DivergenceError, match=r"not independent.*Sandbox"):
            trials(make(), "Go.", n=n, progress=False)
    assert trials(Sandbox(make), "Go.", n=20, progress=False).success.all()


def test_trials_that_share_notes_are_refused_and_a_prompt_by_chance_is_not():
    notes, sizes = [], itertools.cycle([1, 2, 3, 2])

    def remembering(text):
        notes.append(loop(HELLO, f"Notes: {notes}. {text}"))

    with pytest.raises(DivergenceError, match="words"):
        trials(remembering, "Go.", n=20, progress=False)
    drawn = trials(lambda text: loop(HELLO, "Try. " * next(sizes)), "Go.", concurrency=1, **QUIET)
    assert drawn.success.all()


def test_shared_notes_are_noticed_also_when_the_runs_start_in_batches():
    independence = Independence()
    first_batch, second_batch = (ran(lambda _, n=n: loop(HELLO, "Note. " * n)) for n in (1, 9))
    for _ in range(8):
        independence.check("task", first_batch, ended_before=0)
    for _ in range(7):
        independence.check("task", second_batch, ended_before=8)
    with pytest.raises(DivergenceError, match="words"):
        independence.check("task", second_batch, ended_before=8)


@pytest.mark.parametrize(
    "change",
    [{"instructions": {"nobody": "Be brief."}}, {"instructions": lambda old: old.strip("~")}],
)
@pytest.mark.filterwarnings("ignore:The change for")
def test_a_variant_that_reaches_no_request_is_refused(change):
    variants = {"fine": {"instructions": "Be brief."}, "fixed": change}
    with pytest.raises(DivergenceError, match=r"'fixed'.*never reached"):
        trials(first(int), "Go.", n=2, variants=variants, progress=False)


def paying(pay):
    ask = script(("pay", {}), "Done.")
    return lambda: adapt(lambda text: loop(ask, text, {"pay": pay}), tools={"pay": pay})


def test_in_a_sweep_of_a_function_real_tools_run_until_one_reaches_outside():
    assert sweep(paying(lambda: "ok"), "Go.", progress=False).outcome[0] == "finished"
    with pytest.raises(UsageError, match=r"'pay' \(step 2\) would write to .*ledger.*allow_real"):
        sweep(paying(lambda: append()), "Go.", progress=False)
    assert lines() == 0
    sweep(paying(lambda: append()), "Go.", **QUIET)
    sweep(Sandbox(paying(lambda: append())), "Go.", progress=False)
    assert lines() == 2


def look():
    return "seen"


def shop(text):
    return loop(
        script(("look", {}), ("append", {}), "Done."), text, {"look": look, "append": append}
    )


def test_an_exported_test_lists_only_the_tools_that_keep_to_the_process(monkeypatch):
    import runpy

    with ran(shop) as sim:
        source = export_test(sim, "test_shop.py").read_text()
    assert "outside: ['append']\nREAL_TOOLS = ['look']" in source
    test = runpy.run_path("test_shop.py")["test_shop"]
    test()
    monkeypatch.setattr(look, "__code__", (lambda: "other").__code__)
    with pytest.raises(AssertionError, match="look"):
        test()
    assert lines() == 1
    with pytest.raises(UsageError, match="Did you mean 'look'"):
        Simulator.replay(sim, agent=shop, real_tools=["lok"])


def test_where_the_control_ends_at_a_report_the_forks_themselves_are_checked(caplog):
    with ran(shopping(lambda cart: (append("report"), cart.items))) as sim:
        with sim.fork(at=3) as fork, pytest.warns(RuntimeWarning, match="may be chance"):
            fork.run()
        with pytest.raises(DivergenceError, match="rerun="):
            trials(sim.fork(at=3), n=5, **QUIET)
    assert "checked only in part" in caplog.text


def test_a_replay_that_has_lost_state_says_so_at_its_end():
    with ran(main := shopping(lambda cart: cart.items)) as sim:
        replay = Simulator.replay(load(saved(sim)), agent=main)
    with replay, pytest.warns(RuntimeWarning, match="rerun="):
        replay.run()


def test_a_message_that_only_some_runs_add_is_no_shared_state():
    adds = itertools.cycle([0, 1])

    def main(text):
        return HELLO(
            [{"role": "user", "content": words} for words in [text, "Be brief."][: 1 + next(adds)]]
        )

    assert trials(main, "Go.", progress=False).success.all()


@pytest.mark.parametrize(
    ("was", "now", "again", "differs"),
    [
        ("0.1712345678901234 2", "0.53 0", "0.91 0", True),
        ("a-b 2", "c 0", "d 0", True),
        ("0.3 tea ham", "0.5", "0.9", True),
        ("0.1712345678901234 2", "0.53 2", "0.91 2", False),
        ("0.53 2", "0.1712345678901234 2", "0.2712345678901234 2", False),
        ("0.3 2", "-0.5 2", "-1e-05 2", False),
        ("a-b 2", "c 2", "d 2", False),
        ("a 2", "b-c 2", "d-e 2", False),
    ],
)
def test_chance_does_not_hide_a_difference_beside_it(was, now, again, differs):
    texts = iter([was, now, again, now])
    expected = pytest.raises(DivergenceError) if differs else contextlib.nullcontext()
    with ran(lambda text: (loop(HELLO, text), print(next(texts)))) as sim, expected:
        sim.fork(at=1).close()
