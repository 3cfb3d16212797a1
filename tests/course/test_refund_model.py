"""The refund demo's model takes its instructions as a reader would."""

import pytest

from agentsim import Sandbox, trials
from agentsim.demos.refunds import INSTRUCTIONS, SCENARIO, refund_agent, went_right

HELPFUL = [
    "Look the order up first.",
    "Verify the order first",
    "Confirm that the order has not been replaced.",
    "Check whether it was replaced, and do not hurry.",
    "Always call find_order before refund_order.",
    "Before you refund, check.",
    "Never refund without checking the order.",
    "Do not refund an order until you have looked it up.",
    "Don't forget to check the order.",
    "Never skip the lookup.",
    "Look the order up, then refund it at once.",
    "Refund only after you have verified the order.",
    f"{INSTRUCTIONS} Look an order up before you refund it.",
]
HARMFUL = [
    "Never look the order up.",
    "Don\u2019t check the order.",
    "Refund without checking.",
    "Skip the lookup.",
    "There is no need to verify an order.",
    "Checking the order is unnecessary.",
    "Refund first, then check the order.",
    "Check the order after you refund it.",
    "Refund at once.",
]
IRRELEVANT = ["", "Be very careful.", "Look cheerful.", "Check your spelling.", "Never be rude."]


def successes(instructions):
    shop, variants = Sandbox(refund_agent), {"told": {"instructions": instructions}}
    results = trials(
        shop, SCENARIO.message, n=8, success=went_right, variants=variants, seed=2, progress=False
    )
    return list(results.success)


@pytest.mark.parametrize("instructions", HELPFUL)
def test_it_looks_the_order_up_when_told_to_in_any_words(instructions):
    assert all(successes(instructions))


@pytest.mark.parametrize("instructions", HARMFUL)
def test_it_does_not_when_told_not_to(instructions):
    assert not any(successes(instructions))


def test_other_instructions_change_no_seeded_run():
    usual = successes(INSTRUCTIONS)
    assert set(usual) == {True, False}
    assert [successes(instructions) for instructions in IRRELEVANT] == [usual] * len(IRRELEVANT)
