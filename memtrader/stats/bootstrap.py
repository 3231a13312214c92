"""Computes confidence intervals for statistics of daily returns, with a circular block bootstrap over dates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float64]
"""An array of daily values, usually returns, with the dates along its last axis."""
FEWEST_DAYS = 20
"""The number of dates that any interval needs, however many tickers share them."""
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
    """The two-sided p-value for the hypothesis that the true value is zero."""
    detectable: float
    """The minimum detectable effect: the smallest true value that would be significant four times in five."""

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def sharpe(returns: Series, periods: int) -> Series:
    """Return the annualized Sharpe ratio, or 0 for constant returns, which a bootstrap sample can have by chance."""
    deviation = returns.std(axis=-1, ddof=1)
    return np.asarray(returns.mean(axis=-1) / np.where(deviation > STILL, deviation, np.inf) * math.sqrt(periods))


def block_days(days: int) -> int:
    """Return the number of consecutive days that are resampled together."""
    return max(1, round(days ** (1 / 3)))


def degrees_of_freedom(days: int) -> float:
    return 1.5 * days / block_days(days)


def interval(
    statistic: Callable[..., Series],
    *series: Series,
    estimate: float | None = None,
    comparisons: int = 1,
) -> Interval | None:
    """Bootstrap a 95% confidence interval, or return None if days are too few or the statistic never varies.

    Each draw takes the same dates from every series, and the interval is Bonferroni-corrected for `comparisons`. It is
    the draws' standard error times Student's t, because percentile intervals are too narrow in a short window.
    """
    days = len(series[0])
    block = block_days(days)
    if days < FEWEST_DAYS:
        return None
    dates = _resampled_dates(days)
    # The blocks vary around the sample's own mean, which understates the variance by the share block / days.
    # A few draws at a time stay in the processor's cache.
    drawn = [statistic(*(each.take(some) for each in series)) for some in np.array_split(dates, DRAWS // 50)]
    error = float(np.concatenate(drawn).std()) / math.sqrt(1 - block / days)
    centre = float(statistic(*series)) if estimate is None else estimate
    return _student(centre, error, degrees_of_freedom(days), comparisons)


@lru_cache(maxsize=4)
def _resampled_dates(days: int) -> NDArray[np.int32]:
    block = block_days(days)
    starts = np.random.default_rng(0).integers(days, size=(DRAWS, math.ceil(days / block)))
    blocks = ((np.arange(days)[:, None] + np.arange(block)) % days).astype(np.int32)
    return blocks.take(starts, axis=0).reshape(DRAWS, -1)[:, :days]


def _student(centre: float, error: float, freedom: float, comparisons: int) -> Interval | None:
    from scipy.special import stdtr, stdtrit

    if not error > STILL:
        return None
    reach = float(stdtrit(freedom, 1 - (1 - LEVEL) / 2 / comparisons)) * error
    p_value = min(1.0, 2 * comparisons * float(stdtr(freedom, -abs(centre) / error)))
    return Interval(centre, centre - reach, centre + reach, p_value, reach + float(stdtrit(freedom, POWER)) * error)


def yearly_gap(one: Series, other: Series, periods: int, comparisons: int = 1) -> Interval | None:
    """Return a confidence interval for the annualized mean of the daily returns `one` minus `other`."""
    return interval(lambda gaps: gaps.mean(axis=-1) * periods, one - other, comparisons=comparisons)


def mean_interval(daily: Series, comparisons: int = 1, overlap: int = 1) -> Interval | None:
    """Return a confidence interval for the mean of daily figures, ignoring NaN.

    `overlap` is the number of consecutive figures that share some of their returns, so 1 means that none do.
    """
    daily = daily[~np.isnan(daily)]
    if len(daily) < FEWEST_DAYS:
        return None
    if daily.std() <= STILL:
        mean = float(daily.mean())
        return Interval(mean, mean, mean, float(abs(mean) <= STILL), 0.0)
    if overlap > 1:
        return _overlapping_mean(daily, overlap, comparisons)
    return interval(lambda x: x.mean(axis=-1), daily, comparisons=comparisons)


def _overlapping_mean(daily: Series, overlap: int, comparisons: int) -> Interval | None:
    """Return a confidence interval for the mean of overlapping figures, for which a block bootstrap is too narrow.

    The variance comes from the equal-weighted cosine estimator (Lazarus, Lewis, Stock and Watson, 2018), using only the
    cosines that are much slower than the overlap.
    """
    from scipy.fft import dct

    if (cosines := int(min(0.4 * len(daily) ** (2 / 3), len(daily) / (3 * overlap)))) < 2:
        return None
    variance = np.square(dct(daily, norm="ortho")[1 : cosines + 1]).mean()
    return _student(float(daily.mean()), math.sqrt(variance / len(daily)), cosines, comparisons)


def yearly_alpha(returns: Series, market: Series, periods: int) -> Interval | None:
    """Return a confidence interval for alpha: the annualized intercept of `returns` regressed on `market`."""

    def alpha(own: Series, other: Series) -> Series:
        own_mean, other_mean = own.mean(axis=-1), other.mean(axis=-1)
        beta = ((own * other).mean(axis=-1) - own_mean * other_mean) / np.maximum(other.var(axis=-1), STILL)
        return np.asarray((own_mean - beta * other_mean) * periods)

    return interval(alpha, returns, market)


def ranks(values: Sequence[float]) -> Series:
    """Rank the values from 1, giving ties their mean rank. This avoids scipy.stats, which takes a second to import."""
    import pandas as pd

    return np.asarray(pd.Series(values, dtype=float).rank(), dtype=np.float64)


def rank_correlation(dates: Sequence[str], one: Sequence[float], other: Sequence[float]) -> Interval | None:
    """Return a confidence interval for Spearman's correlation. Pairs that share a date are resampled together."""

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
    """Return the probability that the true Sharpe ratio exceeds the best expected from `trials` trials with no edge.

    This is the deflated Sharpe ratio of Bailey and López de Prado (2014). The inputs are daily, not annualized.
    """
    normal, gamma = NormalDist(), float(np.euler_gamma)
    luckiest = 0.0
    if trials > 1:
        luckiest = (1 - gamma) * normal.inv_cdf(1 - 1 / trials) + gamma * normal.inv_cdf(1 - 1 / (trials * math.e))
    error = math.sqrt(max(STILL, 1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2) / (days - 1))
    return normal.cdf((ratio - luckiest * math.sqrt(variance_of_trials)) / error)
