"""Distinguishes prices that a vendor has readjusted for a dividend or split from prices that have really changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby
from statistics import median

from memtrader.market.prices import Bar

# Vendors recompute adjusted prices in single precision, so two downloads differ in the last digits.
NOISE = 2e-5
LARGEST_DIVIDEND = 0.1


class PriceChangedError(ValueError):
    """A price differs from the one that was read before, in a way that no adjustment explains."""


@dataclass(frozen=True)
class Rescaling:
    scale: float = 1.0
    """The factor by which to multiply the current prices to match the series that was read before."""
    late_dividends: list[date] = field(default_factory=list)
    """The last day before each dividend that the vendor adjusted for only after later bars had been read."""


@dataclass(frozen=True)
class _Pair:
    day: date
    name: str
    old: float
    scale: float
    new: float
    slack: float
    """The relative error in `ratio` that rounding of the two prices could cause."""

    @property
    def ratio(self) -> float:
        return self.old * self.scale / self.new

    def fits(self, ratio: float, slack: float = 0.0) -> bool:
        return abs(self.ratio / ratio - 1) <= NOISE + self.slack + slack


def rescaling(then: Sequence[tuple[Bar, float]], now: Mapping[date, Bar]) -> Rescaling:
    """Work out how the current bars have been rescaled since they were read, or raise PriceChangedError.

    `then` holds each old bar as it was read, with the scale that joined it to the bars before.
    """
    if not (pairs := _pairs(then, now)):
        return Rescaling()
    # The median, so that a few changed prices stand out and do not pull the others with them.
    ratio = _scale(pairs)
    if not (odd := next((pair for pair in pairs if not pair.fits(ratio)), None)):
        return Rescaling(ratio)
    if stretches := _stretches_between_dividends(pairs):
        return Rescaling(_scale(stretches[-1]), [stretch[-1].day for stretch in stretches[:-1]])
    expected = odd.old * odd.scale / ratio
    rescaled = f" ({expected:.7g} at the new scale)" if ratio != odd.scale else ""
    raise PriceChangedError(f"its {odd.name} on {odd.day} was {odd.old:.7g}{rescaled}, and is now {odd.new:.7g}")


def _pairs(then: Sequence[tuple[Bar, float]], now: Mapping[date, Bar]) -> list[_Pair]:
    found = []
    for old, scale in then:
        if (new := now.get(old.day)) is None:
            raise PriceChangedError(f"its bar of {old.day} is gone")
        if (old.open is None) != (new.open is None):
            raise PriceChangedError(f"its open on {old.day} {'is gone' if old.open else 'was missing, and is there'}")
        prices = (("open", old.open, new.open), ("close", old.close, new.close))
        found += [(old.day, name, before, scale, after) for name, before, after in prices if before and after]
    old_step, new_step = _last_digit([row[2] for row in found]), _last_digit([row[4] for row in found])
    return [_Pair(*row, slack=old_step / row[2] + new_step / row[4]) for row in found]


def _scale(pairs: Sequence[_Pair]) -> float:
    """Return the median ratio of old to new prices, or exactly the latest scale if nothing has been rescaled since."""
    ratio, latest = median(pair.ratio for pair in pairs), pairs[-1].scale
    since = [pair for pair in pairs if pair.scale == latest]
    is_as_read = abs(median(pair.ratio for pair in since) / latest - 1) <= NOISE
    return latest if is_as_read and all(pair.fits(ratio) for pair in since) else ratio


def _stretches_between_dividends(pairs: Sequence[_Pair]) -> list[list[_Pair]] | None:
    """Split the pairs into stretches that share a ratio, or return None unless late dividends explain each step."""
    stretches: list[list[_Pair]] = []
    for _, group in groupby(pairs, key=lambda pair: pair.day):
        bar = list(group)
        if not bar[0].fits(bar[-1].ratio, bar[-1].slack):
            return None
        if stretches and bar[-1].fits(stretches[-1][0].ratio, stretches[-1][0].slack):
            stretches[-1] += bar
            continue
        if stretches:
            first, last = stretches[-1][0], stretches[-1][-1]
            was_adjusted = first.day < last.day and last.new != last.old
            if not was_adjusted or not 0 < 1 - bar[-1].ratio / last.ratio <= LARGEST_DIVIDEND:
                return None
        stretches.append(bar)
    return stretches


def _last_digit(prices: Sequence[float]) -> float:
    """Return the step to which the prices were rounded, such as 0.01, or 0 if they have over six decimals."""
    return next((10.0**-digits for digits in range(2, 7) if all(round(p, digits) == p for p in prices)), 0.0)
