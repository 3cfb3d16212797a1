"""The intervals against the truth, by seeded simulation."""

import functools

import numpy as np
import pytest

from agentsim.experiments.statistics import bounded_difference, difference, pass_k, rate
from agentsim.experiments.tally import Tally

EXPERIMENTS = 1500


@pytest.fixture(autouse=True)
def each_rate_once(monkeypatch):
    """The same counts come up again and again, and SciPy takes a millisecond over each."""
    known = functools.cache(rate)
    monkeypatch.setattr("agentsim.experiments.statistics.rate", lambda counts: known(tuple(counts)))


def drawn(chance, rates, runs):
    return tuple((int(successes), runs) for successes in chance.binomial(runs, rates))


@pytest.mark.parametrize(("tasks", "runs"), [(1, 20), (1, 100), (10, 10), (50, 4)])
def test_an_interval_covers_the_true_rate_95_times_in_100(tasks, runs):
    chance, covered, estimate = np.random.default_rng(0), 0, functools.cache(rate)
    for _ in range(EXPERIMENTS):
        truth = chance.uniform(0.15, 0.85)
        rates = chance.beta(2 * truth, 2 * (1 - truth), tasks) if tasks > 1 else [truth]
        _, low, high = estimate(drawn(chance, rates, runs))
        covered += low <= truth <= high
    assert 0.93 <= covered / EXPERIMENTS <= 0.97


@pytest.mark.parametrize(("tasks", "runs"), [(1, 12), (1, 40), (10, 10), (50, 4)])
def test_equal_variants_are_seldom_told_apart(tasks, runs):
    chance, told, estimate = np.random.default_rng(0), 0, functools.cache(difference)
    for _ in range(EXPERIMENTS):
        rates = chance.uniform(0.1, 0.9, tasks)
        _, low, high = estimate(drawn(chance, rates, runs), drawn(chance, rates, runs))
        told += not low <= 0 <= high
    assert told / EXPERIMENTS <= 0.06


def test_known_values():
    assert rate([(26, 40)]) == pytest.approx((0.65, 0.4951, 0.7787), abs=1e-4)
    assert pass_k([(2, 4), (4, 4)]) == pytest.approx([0.75, 7 / 12, 0.5, 0.5])
    assert rate([(4, 4)] * 5).low < 0.5


def tallies(chance, rates, runs, outage_of_a_failure, outage_of_a_success):
    """Return what is seen of each task, and its counts had there been no outage."""
    seen, whole = [], drawn(chance, rates, runs)
    for successes, _ in whole:
        passed = int(chance.binomial(successes, 1 - outage_of_a_success))
        counted = passed + int(chance.binomial(runs - successes, 1 - outage_of_a_failure))
        seen.append(Tally(passed, counted, ("outage",) * (runs - counted)))
    return tuple(seen), whole


@pytest.mark.parametrize(("tasks", "runs"), [(1, 12), (1, 80), (10, 10)])
@pytest.mark.parametrize("outages", [(0.05, 0.05), (0.2, 0), (0.7, 0.1), (0, 0.3)])
def test_outages_that_depend_on_the_variant_and_the_ending_make_no_verdict(tasks, runs, outages):
    chance, told = np.random.default_rng(0), 0
    estimate, true_estimate = functools.cache(bounded_difference), functools.cache(difference)
    for _ in range(EXPERIMENTS // 5):
        rates = chance.uniform(0.1, 0.9, tasks)
        (a, whole_a), (b, whole_b) = (
            tallies(chance, rates, runs, *o) for o in ((0.02, 0), outages)
        )
        seen, whole = estimate(a, b), true_estimate(whole_a, whole_b)
        assert seen.low - 1e-9 <= whole.low <= whole.high <= seen.high + 1e-9
        told += not seen.low <= 0 <= seen.high
    assert told / (EXPERIMENTS // 5) <= 0.06
