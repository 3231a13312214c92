"""Daily price bars, their volatility, the checks on them, and the merging of new prices into stored ones."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import pairwise
from statistics import fmean, median, median_low

from memtrader.results import Notice
from memtrader.tables.cells import Place

SPARSE_STRETCH = 8
ROUNDING = 0.002
# Wide enough for the cheapest coin, and narrow enough that no return between two prices overflows.
LOWEST, HIGHEST = 1e-15, 1e15
OUT_OF_RANGE = f"a price must be above zero, from {LOWEST:g} to {HIGHEST:g}. Correct or remove the row."
# Two vendors round differently, and compute their adjustments a little differently.
AGREEMENT = 1e-3
CENT = 0.01
NOISE = 2e-5
FEWEST_TO_RESCALE = 3
MOST_CORRECTED = 0.25
"""The share of the days in two downloads that may differ by corrections. More than that is another series."""
VOLATILITY_DAYS = 60
FEWEST_RETURNS = 5
LEAST_VOLATILITY = 0.001


@dataclass(frozen=True, slots=True)
class Bar:
    day: date
    open: float | None
    close: float
    high: float | None = field(default=None, compare=False)
    low: float | None = field(default=None, compare=False)
    volume: float | None = field(default=None, compare=False)
    """The volume traded. Vendors revise it, like the high and the low, so comparisons of bars ignore all three."""

    @property
    def range(self) -> tuple[float, float] | None:
        """The day's low and high, or None if either is missing or there is no open to reveal an overnight gap."""
        if not (self.open and self.low and self.high):
            return None
        return min(self.low, self.open, self.close), max(self.high, self.open, self.close)

    def scaled(self, ratio: float) -> "Bar":
        if ratio == 1:
            return self
        opening, high, low = (price and price * ratio for price in (self.open, self.high, self.low))
        return Bar(self.day, opening, self.close * ratio, high, low, self.volume)


@dataclass(frozen=True)
class Quote:
    """A bar as it was read from a file, together with its location there."""

    place: Place = field(compare=False)
    day: date
    open: float | None
    high: float | None
    low: float | None
    close: float
    volume: float | None
    start: timedelta | None = field(default=None, compare=False)
    """How long after midnight UTC of its day the bar began, if its row has a time of day."""
    currency: str | None = field(default=None, compare=False)

    @property
    def bar(self) -> Bar:
        return Bar(self.day, self.open, self.close, self.high, self.low, self.volume)

    @property
    def is_in_range(self) -> bool:
        return LOWEST <= self.close <= HIGHEST and LOWEST <= (self.open or self.close) <= HIGHEST

    def scaled(self, ratio: float) -> "Quote":
        opening, high, low = (price and price * ratio for price in (self.open, self.high, self.low))
        return replace(self, open=opening, high=high, low=low, close=self.close * ratio)


def one_a_day(quotes: Iterable[Quote]) -> list[Quote]:
    """Return one quote per day, in date order. Raise DataError for conflicting rows."""
    by_day: dict[date, Quote] = {}
    for quote in quotes:
        if (first := by_day.setdefault(quote.day, quote)) is not quote and first.bar != quote.bar:
            raise quote.place.error(conflict(first))
    return [by_day[day] for day in sorted(by_day)]


def impossibility(quote: Quote) -> str | None:
    if min(quote.high or 0, quote.low or 0, quote.volume or 0) < 0:
        return "the high, the low or the volume is negative."
    opening, close = quote.open or quote.close, quote.close
    if (quote.low or 0) <= min(opening, close) and max(opening, close) <= (quote.high or HIGHEST):
        return None
    prices = {"high": quote.high, "open": quote.open, "close": quote.close, "low": quote.low}
    for upper, lower in (("high", "low"), ("high", "open"), ("high", "close"), ("open", "low"), ("close", "low")):
        if (above := prices[upper]) and (below := prices[lower]) and below > above * (1 + ROUNDING):
            return f"the {upper}, {above:.7g}, is below the {lower}, {below:.7g}."
    return None


def conflict(first: Quote) -> str:
    return (
        f"{first.day} appears twice with different prices, first on {first.place.unit} {first.place.number}. "
        "Keep one row a day: bars of an hour or a minute cannot be used. If a column tells several tickers apart, "
        "import the file with --column ticker=HEADING."
    )


def _gaps(bars: Sequence[Bar]) -> list[int]:
    return [(later.day - earlier.day).days for earlier, later in pairwise(bars)]


def why_not_daily(bars: Sequence[Bar]) -> str | None:
    """Return an error message if the bars, or a long stretch of them, are not daily. Otherwise return None."""
    gaps = _gaps(bars)
    # Three gaps are the fewest in which one long holiday cannot pass for the rule, and no holiday lasts a month.
    if len(gaps) < 2 or median_low(gaps) < (5 if len(gaps) > 2 else 28):
        if (start := bytes(gap >= 6 for gap in gaps).find(bytes([True] * SPARSE_STRETCH))) < 0:
            return None
        bars = bars[start : start + SPARSE_STRETCH + 1]
    usual = median_low(_gaps(bars))
    size = "weekly" if usual <= 8 else "monthly" if 28 <= usual <= 31 else f"{usual} days apart"
    return (
        f"the bars from {bars[0].day} to {bars[-1].day} are {size}. Only daily bars can be used: a longer one's close "
        "would be known too soon, and its return would count as one day's."
    )


def price_warnings(ticker: str, bars: Sequence[Bar], trading_days: Sequence[date] = ()) -> list[Notice]:
    """Return warnings about missing trading days and missing opens in the bars."""
    by_kind = {}
    priced = {bar.day for bar in bars}
    if missing := [day for day in trading_days if bars and bars[0].day < day < bars[-1].day and day not in priced]:
        by_kind["missing_day"] = (
            f"{len(missing)} trading day(s) have no bar, first {missing[0]}. The move across a gap counts as "
            "one day's, in prompts and in the daily and annual figures."
        )
    if without_open := sum(bar.open is None for bar in bars):
        by_kind["no_open"] = f"{without_open} of {len(bars)} bars have no open; orders fill at their close."
    return [Notice("prices", message, kind).with_subject(ticker) for kind, message in by_kind.items()]


def merge(
    ticker: str, old: Sequence[Quote], new: Sequence[Quote], may_correct: bool = False
) -> tuple[list[Quote], str | None]:
    """Merge two series of quotes in date order, and return the result with a note for the user, if there is one.

    A day in both keeps its old prices, and gains the fields that it lacked. Adjusted prices change by one ratio after
    each dividend or split, so the series that ends later sets the scale. With `may_correct`, the new series is the
    same vendor's, and a few days on which it differs are its corrections.
    """
    known = {quote.day: quote for quote in old}
    shared = [(known[quote.day], quote) for quote in new if quote.day in known]
    shared = [(a, b) for a, b in shared if a.is_in_range and b.is_in_range]
    note, ratio = None, median(b.close / a.close for a, b in shared) if shared else 1.0
    # One day cannot tell an adjustment from a wrong price, and a cent is rounding.
    if len(shared) < FEWEST_TO_RESCALE or all(abs(b.close - a.close) <= _slack(b, NOISE) for a, b in shared):
        ratio = 1.0
    differing = [(a, b) for a, b in shared if abs(b.close - a.close * ratio) > _slack(b, AGREEMENT) * max(1, ratio)]
    if differing and not (may_correct and len(differing) <= len(shared) * MOST_CORRECTED):
        a, b = differing[0]
        raise b.place.error(
            f"{ticker} closes at {b.close:.7g} on {b.day}, but at {a.close:.7g} in {a.place}. The two differ by "
            "more than one adjustment would explain: perhaps only one of them counts dividends. Keep one, or "
            "pass --replace to drop the prices that the dataset has."
        )
    if ratio != 1 and new[-1].day > old[-1].day:
        known = {quote.day: quote.scaled(ratio) for quote in old}
        note = f"{ticker}: the earlier prices were multiplied by {ratio:.6g}, as after a dividend or a split."
    elif ratio != 1:
        new = [quote.scaled(1 / ratio) for quote in new]
        note = f"{ticker}: the prices in {new[0].place.path.name} were divided by {ratio:.6g} to match the later ones."
    elif old and not shared:
        note = (
            f"{ticker}: {new[0].place.path.name} shares no day with the other prices, so nothing shows that both are "
            "adjusted alike."
        )
    for _, quote in differing:
        del known[quote.day]
    if differing:
        days = ", ".join(str(quote.day) for _, quote in differing)
        note = f"{note or f'{ticker}:'} The source has corrected its prices of {days}, and the dataset takes them."
    for quote in new:
        kept = known.setdefault(quote.day, quote)
        lacking = [name for name in ("open", "high", "low", "volume") if getattr(kept, name) is None]
        known[quote.day] = replace(kept, **{name: getattr(quote, name) for name in lacking})
    return [known[day] for day in sorted(known)], note


def _slack(quote: Quote, share: float) -> float:
    is_rounded = quote.close >= 1  # Nobody rounds a price of less than a unit to cents.
    return quote.close * share + CENT * is_rounded


def volatility_of(returns: Sequence[float]) -> float | None:
    """Return the root mean square of the daily returns, or None if there are too few of them."""
    if len(returns) < FEWEST_RETURNS:
        return None
    return round(max(LEAST_VOLATILITY, math.sqrt(fmean(change**2 for change in returns))), 6)
