"""The test behind `mistakes`. These are quick versions of the simulations in benchmarks/mistakes.py."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from memtrader.stats.groups import joint_p_values
from tests.random_runs import NO_EDGE, Setting, false_alarms, finds


def test_a_p_value_is_the_share_of_all_tosses_and_only_an_independent_look_raises_it():
    losses = -np.log([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37]) * ([1, -1, 1, -1] * 2 + [1] * 4)
    exact = np.mean(np.abs(np.array(list(product([1, -1], repeat=12))) @ losses) >= abs(losses.sum()) - 1e-9)
    first, second = np.pad(losses, (0, 12)), np.pad(3 * losses, (12, 0))
    assert joint_p_values(np.array([first, first])) == pytest.approx([exact] * 2, abs=0.015)
    assert joint_p_values(np.array([first, second])) == pytest.approx([1 - (1 - exact) ** 2] * 2, abs=0.015)


def test_one_huge_loss_is_no_evidence():
    assert joint_p_values(np.array([[-50.0, *[0.1, -0.1] * 20]]))[0] > 0.4


@pytest.mark.slow
def test_one_run_in_twenty_with_no_edge_names_a_group():
    rng = np.random.default_rng(0)
    shares = [false_alarms(rng, replace(each, days=80, tickers=3), 40)[0] for each in NO_EDGE.values()]
    # The standard error of 440 runs is one point.
    assert np.mean(shares) == pytest.approx(0.05, abs=0.025)


def test_intervals_of_overlapping_outcomes_hold_the_truth():
    overlapping = Setting(days=120, tickers=3, policy="sticky", horizon=10)
    assert false_alarms(np.random.default_rng(0), overlapping, 60)[1] == pytest.approx(0.95, abs=0.03)


def test_a_loss_of_one_percent_on_a_tenth_of_the_days_is_found():
    assert finds(np.random.default_rng(0), Setting(weakness=0.01), 20) >= 0.7
