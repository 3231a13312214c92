"""Returns with no edge in them."""

from datetime import date, timedelta

import numpy as np
from scipy.stats import pearsonr, rankdata

from memtrader.backtest.statistics import random_policies, timing_gains
from memtrader.market.prices import Bar
from memtrader.rules import Rules
from memtrader.stats.bootstrap import mean_interval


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


def ranked_panel(rng, days, tickers=20, edge=0.0, persistence=0.9):
    """Signals that change slowly, and returns with a market factor, unequal betas, sectors and spells of volatility.

    The signals lean on the betas, so that a date's figures move together with the market.
    """
    betas, sectors = rng.uniform(0.5, 1.5, tickers), rng.integers(4, size=tickers)
    signals, level = np.empty((days, tickers)), rng.standard_normal(tickers)
    for day in range(days):
        level = persistence * level + np.sqrt(1 - persistence**2) * rng.standard_normal(tickers)
        signals[day] = level + 2 * betas
    spells = np.exp(np.convolve(rng.normal(0, 0.1, days + 9), np.ones(10), "valid"))[:, None]
    common = 2 * rng.standard_t(5, (days, 1)) * betas + rng.standard_normal((days, 4))[:, sectors]
    return signals, 0.01 * spells * (common + rng.standard_t(5, (days, tickers)) + edge * (signals - 2 * betas))


def panel_coverage(rng, panels, days, edge):
    """The share of panels whose intervals hold the truth: for the rank IC, and for that over five days.

    The truth is the mean over all the panels.
    """
    found = []
    for _ in range(panels):
        signals, returns = ranked_panel(rng, days + 4, edge=edge)
        over_five = sum(returns[n : n + days] for n in range(5))
        daily = [_spearman(signals[:days], each) for each in (returns[:days], over_five)]
        found.append([mean_interval(daily[0]), mean_interval(daily[1], overlap=5)])
    truths = [np.mean([each.estimate for each in column]) for column in zip(*found, strict=True)]
    return np.mean([[i.low <= truth <= i.high for i, truth in zip(row, truths, strict=True)] for row in found], axis=0)


def _spearman(one, other):
    return pearsonr(rankdata(one, axis=1), rankdata(other, axis=1), axis=1).statistic
