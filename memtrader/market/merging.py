"""Joins new prices to those that a dataset has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from memtrader.market.prices import Quote

# Two vendors round differently, and compute their adjustments a little differently.
AGREEMENT = 1e-3
ROUNDING = 0.01
NOISE = 2e-5
FEWEST_TO_RESCALE = 3


@dataclass(frozen=True)
class Merged:
    quotes: list[Quote]
    note: str | None = None


def merge(ticker: str, old: Sequence[Quote], new: Sequence[Quote]) -> Merged:
    """Both are in order of time. A day that both have keeps its old prices, and gains those that it lacked.

    Adjusted prices fall by one ratio after each dividend or split, so the side that ends later sets the scale.
    """
    known = {quote.day: quote for quote in old}
    shared = [(known[quote.day], quote) for quote in new if quote.day in known]
    note, ratio = None, median(b.close / a.close for a, b in shared) if shared else 1.0
    # One day cannot tell an adjustment from a wrong price, and a cent is rounding.
    if len(shared) < FEWEST_TO_RESCALE or all(abs(b.close - a.close) <= _slack(b, NOISE) for a, b in shared):
        ratio = 1.0
    for a, b in shared:
        if abs(b.close - a.close * ratio) > _slack(b, AGREEMENT) * max(1, ratio):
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
    for quote in new:
        kept = known.setdefault(quote.day, quote)
        lacking = [name for name in ("open", "high", "low", "volume") if getattr(kept, name) is None]
        known[quote.day] = replace(kept, **{name: getattr(quote, name) for name in lacking})
    return Merged([known[day] for day in sorted(known)], note)


def _slack(quote: Quote, share: float) -> float:
    is_rounded = quote.close >= 1  # Nobody rounds a price of less than a unit to cents.
    return quote.close * share + ROUNDING * is_rounded
