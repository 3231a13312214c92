"""Turns rows of prices into quotes, with the file's own decimal mark and order of day and month."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from memtrader.errors import DataError
from memtrader.market.flaws import Flaws
from memtrader.market.prices import Quote
from memtrader.market.reading.bar_days import bar_days
from memtrader.market.reading.fields import PRICES
from memtrader.market.reading.hints import Hints
from memtrader.tables.cells import Cell
from memtrader.tables.dates import date_order
from memtrader.tables.numbers import decimal_mark, read_number

PriceRow = Mapping[str, Cell]
UNPRICED = "row(s) have no close and are left out"
UNREADABLE = "value(s) for the high, low or volume are not numbers and are left empty"
UNSCALED = "open(s) stand beside an adjusted close with no plain close to scale them by, and are left out"


def quotes_of(
    rows: Mapping[str, Sequence[PriceRow]], hints: Hints, flaws: Flaws, doubt_points: bool
) -> dict[str, list[Quote]]:
    """By ticker, adjusted wherever the file has an adjusted close."""
    every = [row for own in rows.values() for row in own]
    order = date_order((row["date"] for row in every), hints.date_order, hints.order_fix)
    numbers = (row[name] for name in PRICES for row in every if name in row)
    fix = hints.fix("--decimal point or comma", 'decimal = "point" or "comma"')
    mark = hints.decimal or decimal_mark(numbers, fix, doubt_points)
    if adjusted := next((row for row in every if "adj_close" in row), None):
        opens = ", with any opens scaled to match" if "close" in adjusted else ""
        flaws.notes.append(f"{adjusted['date'].place.path.name}: using the adjusted close{opens}.")
    quotes: dict[str, list[Quote]] = {}
    for ticker, own in rows.items():
        priced = []
        for row in own:
            values = {name: _number(name, row, mark, flaws) for name in PRICES}
            close = values["adj_close" if "adj_close" in row else "close"]
            if close is None:
                flaws.add(UNPRICED, row["date"].place)
            else:
                priced.append((row, values, close))
        days = bar_days([row["date"] for row, _, _ in priced], order, ticker, hints, flaws)
        for (row, values, close), day in zip(priced, days, strict=True):
            # Some vendors write 0 where they have no price.
            opening, high, low = (values[name] or None for name in ("open", "high", "low"))
            quote = Quote(row["date"].place, day, opening, high, low, close, values["volume"])
            if "adj_close" in row and "close" in row:
                # Without the plain close, nothing says how to scale the other prices.
                quote = quote.scaled(close / values["close"] if values["close"] else 0)
                quote = replace(quote, open=quote.open or None, high=quote.high or None, low=quote.low or None)
            quotes.setdefault(ticker, []).append(replace(quote, close=close))
    return quotes


def _number(name: str, row: PriceRow, mark: str, flaws: Flaws) -> float | None:
    try:
        return read_number(row[name], mark) if name in row else None
    except DataError:
        if name not in ("high", "low", "volume"):  # No run reads these.
            raise
        flaws.add(UNREADABLE, row[name].place)
        return None
