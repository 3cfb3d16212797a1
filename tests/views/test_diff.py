import itertools
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentsim import Recording, UsageError, call
from agentsim.views.alignment import matches
from agentsim.views.diff import align
from tests.kit import counted, scripted


def ran(simulate, *replies, **mocks):
    sim = simulate(scripted(*replies, tools=[counted(name)[0] for name in "abc"]))
    sim.mocks.update(mocks)
    sim.run("go")
    return sim


def test_calls_are_aligned_and_the_first_difference_is_marked(simulate):
    one = ran(simulate, call("a"), call("c"), "fine")
    other = ran(simulate, call("a"), call("b"), call("c"), "bad", a="changed")
    diff = one.diff(other)
    assert list(zip(diff.change, diff.kind, diff.value, diff.other_value, strict=True)) == [
        ("changed", "function_call_output", "real", "changed"),
        ("added", "function_call", None, {}),
        ("added", "function_call_output", None, "real"),
        ("changed", "message", "fine", "bad"),
    ]
    assert diff.is_first.tolist() == [True, False, False, False]
    assert (diff.step[3], diff.other_step[3]) == (5, 7)
    assert other.diff(one).change.tolist() == ["changed", "removed", "removed", "changed"]
    view = one.side_by_side(other).data
    assert view.change.tolist()[:4] == ["", "", "▶ first difference", "▸ only there"]
    assert one.diff(one).dtypes.equals(diff.dtypes)


def test_sources_and_the_order_of_finishing_are_no_difference(simulate):
    batch = [call("a"), call("b")]
    one, other = ran(simulate, batch, "ok"), ran(simulate, batch, "ok", a="real")
    other.rewind(at=2).step("b")
    other.run()
    assert one.diff(Recording(other.events)).empty


def test_types_and_errors_are_differences(simulate):
    def result(mock):
        return ran(simulate, call("a"), "ok", a=mock)

    for left, right in [(1, "1"), (1, True), ("OSError: x", OSError("x"))]:
        assert len(result(left).diff(result(right))) == 1
    with pytest.raises(UsageError, match="load"):
        result(1).diff("run.jsonl")


@pytest.mark.parametrize("arguments", [lambda n: n, lambda n: n % 2], ids=["distinct", "repeated"])
def test_ten_times_the_rounds_take_ten_times_the_work_when_every_output_differs(
    simulate, arguments
):
    def lines_for(rounds):
        calls = [call("lookup", n=arguments(n)) for n in range(rounds)]
        runs = [
            simulate(scripted(*calls, "done", tools=[counted(result=text)[0]]), repeats=None)
            for text in ("real", "other")
        ]
        for run in runs:
            run.run("go", max_steps=None)
        counter = itertools.count()

        def count(*_):
            next(counter)
            return count

        sys.settrace(count)
        try:
            pairs = align(runs[0].events, runs[1].events)
        finally:
            sys.settrace(None)
        assert [pair.change for pair in pairs[1:-1]] == ["same", "changed"] * rounds
        return next(counter)

    assert lines_for(1000) < 12 * lines_for(100)


@given(*[st.lists(st.integers(0, 150), max_size=200, min_size=60)] * 2)
def test_matches_are_equal_items_that_never_cross(left, right):
    found = matches(left, right)
    assert all(left[i] == right[j] for i, j in found)
    assert all(a < c and b < d for (a, b), (c, d) in itertools.pairwise(found))
    assert bool(found) == bool({*left} & {*right})
    assert len(matches(left, [*left[:30], -1, *left[30:]])) == len(left)
