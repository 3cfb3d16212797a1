"""The intervals against the truth, by seeded simulation."""

import functools

import numpy as np
import pytest

from agentsim.experiments.statistics import difference, pass_k, rate

EXPERIMENTS = 1500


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
