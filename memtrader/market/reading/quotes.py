"""Turns rows of prices into quotes, with the file's own decimal mark and order of day and month."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time

from memtrader.errors import DataError
from memtrader.market.flaws import Flaws
from memtrader.market.prices import Quote
from memtrader.market.reading.fields import PRICES
from memtrader.market.reading.hints import Hints
from memtrader.tables.cells import Cell
from memtrader.tables.dates import DateOrder, date_order, read_date, read_moment, with_zone
from memtrader.tables.numbers import decimal_mark, read_number

PriceRow = Mapping[str, Cell]
UNPRICED = "row(s) have no close and are left out"
UNREADABLE = "value(s) for the high, low or volume are not numbers and are left empty"


def quotes_of(
    rows: Mapping[str, Sequence[PriceRow]], hints: Hints, flaws: Flaws, doubt_points: bool
) -> dict[str, list[Quote]]:
    """By ticker, adjusted wherever the file has an adjusted close."""
    every = [row for own in rows.values() for row in own]
    order = date_order((row["date"] for row in every), hints.date_order, hints.order_fix)
    numbers = (row[name] for name in PRICES for row in every if name in row)
    fix = hints.fix("--decimal point or comma", 'decimal = "point" or "comma"')
    mark = hints.decimal or decimal_mark(numbers, fix, doubt_points)
    if adjusted := next((row["adj_close"] for row in every if "adj_close" in row), None):
        flaws.notes.append(f"{adjusted.place.path.name}: using the adjusted close, with any opens scaled to match.")
    quotes: dict[str, list[Quote]] = {}
    for ticker, own in rows.items():
        for row in own:
            values = {name: _number(name, row, mark, flaws) for name in PRICES}
            close = values["adj_close" if "adj_close" in row else "close"]
            if close is None:
                flaws.add(UNPRICED, row["date"].place)
                continue
            # Some vendors write 0 where they have no price.
            opening, high, low = (values[name] or None for name in ("open", "high", "low"))
            day = _day(row["date"], order, ticker, hints)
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


def _day(cell: Cell, order: DateOrder, ticker: str, hints: Hints) -> date:
    """The date as written, or at the exchange if that is later: in UTC, Tokyo's midnight is on the day before."""
    moment, written = read_moment(cell.text, order), read_date(cell, order)
    if isinstance(moment, datetime) and moment.time() != time() and (moment.tzinfo or hints.timezone):
        return max(written, with_zone(moment, hints.timezone).astimezone(hints.exchange_zone(ticker)).date())
    return written
