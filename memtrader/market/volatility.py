"""One measure of how much a price moves, for the agent and the portfolio alike."""

import math
from collections.abc import Sequence
from statistics import fmean

VOLATILITY_DAYS = 60
FEWEST_RETURNS = 5
LEAST_VOLATILITY = 0.001


def volatility_of(returns: Sequence[float]) -> float | None:
    """The root mean square of daily returns. None with too few."""
    if len(returns) < FEWEST_RETURNS:
        return None
    return round(max(LEAST_VOLATILITY, math.sqrt(fmean(change**2 for change in returns))), 6)
