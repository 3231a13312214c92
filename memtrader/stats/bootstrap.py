"""How far a figure could be off by luck, from resampling whole dates in blocks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float64]
"""Daily returns, with the dates along the last axis."""
FEWEST_DAYS = 20
FEWEST_DATES = 5
"""For a mean of figures that are each an average over many tickers, and so close to normal."""
DRAWS = 2000
LEVEL = 0.95
POWER = 0.8
STILL = 1e-12


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float
    p_value: float
    """That of a true value of zero."""
    detectable: float
    """The least true value that would be told from zero four times in five."""

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def sharpe(returns: Series, periods: int) -> Series:
    """0 where nothing moved, which a resampled window can be even if the real one is not."""
    deviation = returns.std(axis=-1, ddof=1)
    return np.asarray(returns.mean(axis=-1) / np.where(deviation > STILL, deviation, np.inf) * math.sqrt(periods))


def interval(
    statistic: Callable[..., Series],
    *series: Series,
    estimate: float | None = None,
    comparisons: int = 1,
    fewest: int = FEWEST_DAYS,
) -> Interval | None:
    """A 95% interval, which holds for all the `comparisons` at once (Bonferroni). Each draw takes the same dates from
    every series. None if there are too few days, or if the statistic never varies.

    Percentiles of the draws cover too seldom in a short window, so this is their spread times Student's t.
    """
    days = len(series[0])
    block = max(1, round(days ** (1 / 3)))
    if days < max(fewest, 2 * block):
        return None
    starts = np.random.default_rng(0).integers(days, size=(DRAWS, math.ceil(days / block), 1))
    dates = (starts + np.arange(block)).reshape(DRAWS, -1)[:, :days] % days
    # Blocks are measured from their own mean, which hides this share of the variance.
    error = float(statistic(*(each[dates] for each in series)).std()) / math.sqrt(1 - block / days)
    centre = float(statistic(*series)) if estimate is None else estimate
    return _student(centre, error, 1.5 * days / block, comparisons)


def _student(centre: float, error: float, freedom: float, comparisons: int) -> Interval | None:
    from scipy.special import stdtr, stdtrit

    if not error > STILL:
        return None
    reach = float(stdtrit(freedom, 1 - (1 - LEVEL) / 2 / comparisons)) * error
    p_value = min(1.0, 2 * comparisons * float(stdtr(freedom, -abs(centre) / error)))
    return Interval(centre, centre - reach, centre + reach, p_value, reach + float(stdtrit(freedom, POWER)) * error)


def yearly_gap(one: Series, other: Series, periods: int, comparisons: int = 1) -> Interval | None:
    """The mean daily return of `one` less that of `other`, times the days in a year."""
    return interval(lambda gaps: gaps.mean(axis=-1) * periods, one - other, comparisons=comparisons)


def mean_interval(daily: Series, comparisons: int = 1, overlap: int = 1) -> Interval | None:
    """Of the figures that are not NaN. Each may share its returns with so many of its neighbours, itself included."""
    daily = daily[~np.isnan(daily)]
    if len(daily) >= FEWEST_DATES and daily.std() <= STILL:
        mean = float(daily.mean())
        return Interval(mean, mean, mean, float(abs(mean) <= STILL), 0.0)
    if overlap > 1:
        return _overlapping_mean(daily, overlap, comparisons)
    return interval(lambda x: x.mean(axis=-1), daily, comparisons=comparisons, fewest=FEWEST_DATES)


def _overlapping_mean(daily: Series, overlap: int, comparisons: int) -> Interval | None:
    """Blocks would cut through the overlap and cover too seldom. So the error comes from the series' slowest cosines
    (Lazarus, Lewis, Stock and Watson, 2018), as far as they are much slower than the overlap."""
    from scipy.fft import dct

    if (cosines := int(min(0.4 * len(daily) ** (2 / 3), len(daily) / (3 * overlap)))) < 2:
        return None
    variance = np.square(dct(daily, norm="ortho")[1 : cosines + 1]).mean()
    return _student(float(daily.mean()), math.sqrt(variance / len(daily)), cosines, comparisons)


def yearly_alpha(returns: Series, market: Series, periods: int) -> Interval | None:
    """The intercept of the regression of `returns` on the `market`'s, times the days in a year."""

    def alpha(own: Series, other: Series) -> Series:
        own_mean, other_mean = own.mean(axis=-1), other.mean(axis=-1)
        beta = ((own * other).mean(axis=-1) - own_mean * other_mean) / np.maximum(other.var(axis=-1), STILL)
        return np.asarray((own_mean - beta * other_mean) * periods)

    return interval(alpha, returns, market)


def ranks(values: Sequence[float]) -> Series:
    """From 1, and ties share their mean. A run has loaded pandas by now, and scipy.stats takes a second to import."""
    import pandas as pd

    return np.asarray(pd.Series(values, dtype=float).rank(), dtype=np.float64)


def rank_correlation(dates: Sequence[str], one: Sequence[float], other: Sequence[float]) -> Interval | None:
    """Over all the pairs. Those of one date are resampled together."""

    def correlation(*sums: Series) -> Series:
        n, x, y, xx, yy, xy = (daily.sum(axis=-1) for daily in sums)
        return np.asarray((n * xy - x * y) / np.sqrt(np.maximum((n * xx - x**2) * (n * yy - y**2), STILL)))

    if not dates:
        return None
    x, y, day = ranks(one), ranks(other), np.unique(dates, return_inverse=True)[1]
    return interval(correlation, *(np.bincount(day, v).astype(float) for v in (x**0, x, y, x * x, y * y, x * y)))


def deflated_sharpe(
    ratio: float, days: int, skew: float, kurtosis: float, trials: int, variance_of_trials: float
) -> float:
    """The chance that a true Sharpe ratio is above the best that so many trials with no edge would show (Bailey and
    López de Prado, 2014). The ratio and the variance are daily, not annualized."""
    normal, gamma = NormalDist(), float(np.euler_gamma)
    luckiest = 0.0
    if trials > 1:
        luckiest = (1 - gamma) * normal.inv_cdf(1 - 1 / trials) + gamma * normal.inv_cdf(1 - 1 / (trials * math.e))
    error = math.sqrt(max(STILL, 1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2) / (days - 1))
    return normal.cdf((ratio - luckiest * math.sqrt(variance_of_trials)) / error)
