"""Returns with no edge in them."""

import numpy as np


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
