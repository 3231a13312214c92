"""The measure of volatility that both the agent and the portfolio use."""

import math
from collections.abc import Sequence
from statistics import fmean

VOLATILITY_DAYS = 60
FEWEST_RETURNS = 5
LEAST_VOLATILITY = 0.001


def volatility_of(returns: Sequence[float]) -> float | None:
    """Return the root mean square of the daily returns, or None if there are too few of them."""
    if len(returns) < FEWEST_RETURNS:
        return None
    return round(max(LEAST_VOLATILITY, math.sqrt(fmean(change**2 for change in returns))), 6)
