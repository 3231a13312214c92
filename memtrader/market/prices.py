"""A ticker's daily bars, and what can be wrong with them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from memtrader.tables.cells import Place

# Just under the smallest common split, two for one.
SUSPECT_RATIO = 1.8
ROUNDING = 0.002
NOT_ABOVE_ZERO = "a price must be above zero. Correct or remove the row."


@dataclass(frozen=True)
class Bar:
    day: date
    open: float | None
    close: float


@dataclass(frozen=True)
class Quote:
    """A bar as a file has it, with the parts that no run uses."""

    place: Place = field(compare=False)
    day: date
    open: float | None
    high: float | None
    low: float | None
    close: float
    volume: float | None

    @property
    def bar(self) -> Bar:
        return Bar(self.day, self.open, self.close)

    @property
    def is_positive(self) -> bool:
        return min(self.close, self.open or self.close) > 0

    def scaled(self, ratio: float) -> "Quote":
        opening, high, low = (price and price * ratio for price in (self.open, self.high, self.low))
        return replace(self, open=opening, high=high, low=low, close=self.close * ratio)


class Jump(NamedTuple):
    day: date
    before: float
    after: float


def one_a_day(quotes: Iterable[Quote]) -> list[Quote]:
    """In order of time, without repeats. Raises for what no run could use."""
    by_day: dict[date, Quote] = {}
    for quote in quotes:
        if not quote.is_positive:
            raise quote.place.error(NOT_ABOVE_ZERO)
        if (first := by_day.setdefault(quote.day, quote)).bar != quote.bar:
            raise quote.place.error(conflict(first))
    return [by_day[day] for day in sorted(by_day)]


def impossibility(quote: Quote) -> str | None:
    if not quote.is_positive or min(quote.high or 1, quote.low or 1) < 0:
        return NOT_ABOVE_ZERO
    if (quote.volume or 0) < 0:
        return "the volume is negative."
    prices = {"high": quote.high, "open": quote.open, "close": quote.close, "low": quote.low}
    for upper, lower in (("high", "low"), ("high", "open"), ("high", "close"), ("open", "low"), ("close", "low")):
        if (above := prices[upper]) and (below := prices[lower]) and below > above * (1 + ROUNDING):
            return f"the {upper}, {above:.7g}, is below the {lower}, {below:.7g}."
    return None


def conflict(first: Quote) -> str:
    return (
        f"{first.day} appears twice with different prices, first on {first.place.unit} {first.place.number}. "
        "Keep one row a day: bars of an hour or a minute cannot be used."
    )


def jumps(bars: Sequence[Bar], ratio: float = SUSPECT_RATIO) -> Iterator[Jump]:
    prices = [(bar.day, price) for bar in bars for price in (bar.open, bar.close) if price]
    return (Jump(day, a, b) for (_, a), (day, b) in pairwise(prices) if max(a / b, b / a) > ratio)


def price_warnings(ticker: str, bars: Sequence[Bar], trading_days: Sequence[date] = ()) -> list[str]:
    """What looks wrong in the bars that a result will rest on."""
    warnings = []
    if found := list(jumps(bars)):
        day, before, after = found[0]
        warnings.append(
            f"{ticker}: the price jumps from {before:.7g} to {after:.7g} on {day} ({len(found)} such jump(s) in all). "
            "Check for a typing error or an unadjusted split."
        )
    priced = {bar.day for bar in bars}
    if missing := [day for day in trading_days if bars and bars[0].day < day < bars[-1].day and day not in priced]:
        warnings.append(
            f"{ticker}: {len(missing)} trading day(s) have no bar, first {missing[0]}. The move across a gap counts as "
            "one day's, in prompts and in the daily and annual figures."
        )
    if without_open := sum(bar.open is None for bar in bars):
        warnings.append(f"{ticker}: {without_open} of {len(bars)} bars have no open; orders fill at their close.")
    return warnings
