from functools import partial

import pytest

from agentsim import Simulator, flaky, one_of, sequence
from agentsim.demos import support_agent


def answer(order_id, status):
    return {"status": status}


MADE_AGAIN = {
    "a function": lambda: lambda order_id: "lost",
    "a partial": lambda: partial(answer, status="lost"),
    "a sequence": lambda: sequence(TimeoutError("slow"), lambda order_id: "lost"),
    "named mocks": lambda: one_of(late="late", lost=flaky(lambda order_id: "lost")),
    "an object": lambda: {"parcel": object()},
}
EDITED = {
    "a function": (lambda order_id: "lost", lambda order_id: "late"),
    "a partial": (partial(answer, status="lost"), partial(answer, status="late")),
    "a sequence": (sequence(1, 2), sequence(1, 3)),
    "an error": (TimeoutError("slow"), OSError("slow")),
}


def chosen_after(first, second):
    with Simulator(support_agent()) as sim:
        sim.cell("a", mocks={"track_parcel": first}).mocks.add("track_parcel", "mine", "found")
        return sim.cell("a", mocks={"track_parcel": second}).mocks.chosen("track_parcel")


@pytest.mark.parametrize("make", MADE_AGAIN.values(), ids=MADE_AGAIN)
def test_a_cell_that_runs_again_unedited_keeps_the_choice(make):
    assert chosen_after(make(), make()) == "mine"


@pytest.mark.parametrize("mocks", EDITED.values(), ids=EDITED)
def test_a_mock_that_was_edited_is_switched_on(mocks):
    assert chosen_after(*mocks) == "mock"


def test_a_function_is_shown_by_its_name():
    assert repr(sequence(answer, TimeoutError, "ok")) == "sequence(answer, TimeoutError, 'ok')"
