"""Tests a strategy's market timing by ranking it among random policies.

A rule that reacts to prices ends up with an exposure that depends on the window's own returns. Random policies that
merely shuffle or shift its positions would thus see the future, and would rank a contrarian far too high. Instead, each
day's position is measured against the average position so far, which later prices cannot affect.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np

from memtrader.market.prices import Bar
from memtrader.rules import Rules
from memtrader.stats.bootstrap import FEWEST_DAYS, STILL, Series

POLICIES = 1000


@dataclass(frozen=True)
class RandomPolicies:
    policies: int
    beaten: float
    """The fraction of the random policies that returned less than the strategy. A tie counts as half."""
    median_return: float


def timing_gains(
    days: Sequence[date], bars: Mapping[str, Sequence[Bar]], targets: Mapping[str, Mapping[date, float]], rules: Rules
) -> Series:
    """Return each day's log gain, from one fill to the next, due to holding more or less than the average so far."""
    gains = dict.fromkeys(days, 0.0)
    for ticker, wanted in targets.items():
        own, position, total, count = bars[ticker], 0.0, 0.0, 0
        prices = [*(rules.fill_price(bar.open, bar.close) for bar in own), own[-1].close]
        for bar, (before, after) in zip(own, pairwise(prices), strict=True):
            position = wanted.get(bar.day, position)
            if count or bar.day in wanted:  # Days before the strategy's first fill do not count.
                total, count = total + position, count + 1
                gains[bar.day] += (position - total / count) * math.log(after / before) / len(targets)
    return np.array(list(gains.values()))


def random_policies(gains: Series, growth: float) -> RandomPolicies | None:
    """Rank a strategy's daily timing `gains` among random policies, or return None if there is too little to rank.

    Each day a policy tosses one coin for all tickers, and either copies or reverses the strategy's departure from its
    average position. It pays the strategy's costs. `growth` is the strategy's final equity over its starting cash.
    """
    if len(gains) < FEWEST_DAYS or not (np.abs(gains) > STILL).any():
        return None
    leads = 2 * np.random.default_rng(0).integers(0, 2, (POLICIES, len(gains))) @ gains
    beaten = np.mean(np.where(np.abs(leads) > STILL, leads > 0, 0.5))
    return RandomPolicies(POLICIES, float(beaten), growth * math.exp(min(700, -float(np.median(leads)))) - 1)
