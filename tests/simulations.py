"""Returns with no edge in them."""

from datetime import date, timedelta

import numpy as np

from memtrader.backtest.timing import random_policies, timing_gains
from memtrader.market.prices import Bar
from memtrader.rules import Rules


def no_edge(rng, days, tickers=3):
    """An agent's and buy-and-hold's daily returns, on tickers with fat tails, a common factor and spells of volatility.

    The agent switches in and out at random, every five days or so. Every true mean is zero.
    """
    volatility = np.empty(days)
    level = rng.normal(0, 0.35)
    for day in range(days):
        volatility[day] = 0.01 * np.exp(level := 0.9 * level + rng.normal(0, 0.15))
    returns = volatility * (rng.standard_t(5, days) + rng.standard_t(5, (tickers, days)))
    positions = (np.cumsum(rng.random((tickers, days)) < 0.2, axis=1) + rng.integers(2, size=(tickers, 1))) % 2
    return (positions * returns).mean(axis=0), returns.mean(axis=0)


def _trend(closes, days):
    return np.sign(closes[-1] - closes[-1 - days])


RULES = {
    "momentum, 1 day": lambda closes: _trend(closes, 1),
    "contrarian, 1 day": lambda closes: -_trend(closes, 1),
    "momentum, 5 days": lambda closes: _trend(closes, 5),
    "contrarian, 5 days": lambda closes: -_trend(closes, 5),
    "momentum, 20 days, long only": lambda closes: max(0, _trend(closes, 20)),
    "contrarian, 20 days, long only": lambda closes: max(0, -_trend(closes, 20)),
}
"""Each gives a position from the closes before the day."""


def timing_rank(rng, rule, days, drift=0.0):
    """The share of random policies that a rule beats on a random walk with fat tails. None if it never trades."""
    prices = np.exp(np.cumsum(drift / 2 + 0.01 * rng.standard_t(5, 2 * (21 + days)))).reshape(-1, 2)
    bars = [Bar(date(2025, 1, 1) + timedelta(days=n), *prices[n]) for n in range(21, 21 + days)]
    targets = {bar.day: int(rule(prices[: 21 + n, 1])) for n, bar in enumerate(bars)}
    found = random_policies(timing_gains(list(targets), {"A": bars}, {"A": targets}, Rules(allow_short=True)), 1.0)
    return found and found.beaten
