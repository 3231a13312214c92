"""Ranks an agent's timing among random policies.

A rule that reacts to prices ends with an exposure that depends on the window's own returns. So policies that merely
shuffle or shift its positions know something of the future, and rank a contrarian far too high. Here each day's
position is measured against the average of those so far, which nothing later can touch.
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
    """The share of them that returned less than the agent. A tie counts half."""
    median_return: float


def timing_gains(
    days: Sequence[date], bars: Mapping[str, Sequence[Bar]], targets: Mapping[str, Mapping[date, float]], rules: Rules
) -> Series:
    """By day, the log return from holding more or less than usual, from that day's fill to the next."""
    gains = dict.fromkeys(days, 0.0)
    for ticker, wanted in targets.items():
        own, position, total, count = bars[ticker], 0.0, 0.0, 0
        prices = [*(rules.fill_price(bar.open, bar.close) for bar in own), own[-1].close]
        for bar, (before, after) in zip(own, pairwise(prices), strict=True):
            position = wanted.get(bar.day, position)
            if count or bar.day in wanted:  # Before its first fill, the agent has had no say.
                total, count = total + position, count + 1
                gains[bar.day] += (position - total / count) * math.log(after / before) / len(targets)
    return np.array(list(gains.values()))


def random_policies(gains: Series, growth: float) -> RandomPolicies | None:
    """Each tosses a coin a day, for all tickers together, and departs from the usual position as the agent did or
    the opposite way. It pays the agent's costs. `growth` is what the agent made of one unit of cash."""
    if len(gains) < FEWEST_DAYS or not (np.abs(gains) > STILL).any():
        return None
    leads = 2 * np.random.default_rng(0).integers(0, 2, (POLICIES, len(gains))) @ gains
    beaten = np.mean(np.where(np.abs(leads) > STILL, leads > 0, 0.5))
    return RandomPolicies(POLICIES, float(beaten), growth * math.exp(min(700, -float(np.median(leads)))) - 1)
