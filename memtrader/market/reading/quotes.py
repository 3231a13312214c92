"""Turns rows of prices into quotes, using the file's decimal mark and date order, and finds each bar's trading day."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from memtrader.errors import DataError
from memtrader.market.calendar import FIVE_DAY, FOREX, trades_on_sundays, zone_of
from memtrader.market.exchanges import NEW_YORK
from memtrader.market.flaws import Flaws
from memtrader.market.prices import Quote
from memtrader.market.reading.fields import PRICES
from memtrader.market.reading.hints import Hints
from memtrader.results import Notice
from memtrader.tables.cells import Cell
from memtrader.tables.dates import DateOrder, daily_epochs, date_order, read_date, read_moment, with_zone
from memtrader.tables.numbers import decimal_mark, read_number

PriceRow = Mapping[str, Cell]
UNPRICED = "row(s) have no close and are left out"
UNREADABLE = "value(s) for the high, low or volume are not numbers and are left empty"
UNSCALED = "open(s) stand beside an adjusted close with no plain close to scale them by, and are left out"
EVENING = "bar(s) are stamped with the evening on which they opened, and count for the day after"
ABROAD = "bar(s) are stamped by the clock of an exchange that is not New York's"
_EVENING = (time(16), time(23, 30))
_FRIDAY, _SUNDAY = 4, 6


def quotes_of(
    rows: Mapping[str, Sequence[PriceRow]], hints: Hints, flaws: Flaws, doubt_points: bool
) -> dict[str, list[Quote]]:
    """Return each ticker's quotes. If the file has an adjusted close, the other prices are scaled to match it."""
    every = [row for own in rows.values() for row in own]
    order = date_order((row["date"] for row in every), hints.date_order, hints.order_fix)
    numbers = (row[name] for name in PRICES for row in every if name in row)
    fix = hints.fix("--decimal point or comma", 'decimal = "point" or "comma"')
    mark = hints.decimal or decimal_mark(numbers, fix, doubt_points)
    if adjusted := next((row for row in every if "adj_close" in row), None):
        opens = ", with any opens scaled to match" if "close" in adjusted else ""
        note = Notice("dataset", f"using the adjusted close{opens}.")
        flaws.notes.append(note.with_subject(adjusted["date"].place.path.name))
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
        days = _bar_days([row["date"] for row, _, _ in priced], order, ticker, hints, flaws)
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
        if name not in ("high", "low", "volume"):  # A bar is usable without these.
            raise
        flaws.add(UNREADABLE, row[name].place)
        return None


def _bar_days(cells: Sequence[Cell], order: DateOrder, ticker: str, hints: Hints, flaws: Flaws) -> list[date]:
    calendar = hints.calendar_of(ticker)
    stamps: Sequence[date | datetime] = daily_epochs([cell.text for cell in cells]) or [
        read_moment(cell.text, order) or read_date(cell, order) for cell in cells
    ]
    local = [_at_exchange(stamp, calendar, hints) for stamp in stamps]
    days = [stamp.date() if isinstance(stamp, datetime) else stamp for stamp in local]
    evenings = [n for n, at in enumerate(local) if isinstance(at, datetime) and _EVENING[0] <= at.time() <= _EVENING[1]]
    if evenings and calendar and _are_opens({days[n].weekday() for n in evenings}, calendar):
        for n in evenings:
            days[n] += timedelta(days=1)
            flaws.add(EVENING, cells[n].place)
    elif calendar == NEW_YORK.calendar and stamps and all(map(_is_abroad, stamps)):
        flaws.add(ABROAD, cells[0].place)
    return days


def _is_abroad(stamp: date | datetime) -> bool:
    """Return whether a timestamp has a UTC offset and a time of day that suggest an exchange outside New York."""
    if not isinstance(stamp, datetime) or stamp.utcoffset() in (None, *(timedelta(hours=-n) for n in (0, 4, 5))):
        return False
    there = stamp.astimezone(zone_of(NEW_YORK.calendar)).time()
    return stamp.time() == time() or (there != time() and not time(9) <= there <= time(17))


def _at_exchange(stamp: date | datetime, calendar: str | None, hints: Hints) -> date | datetime:
    """Convert a timestamp to the exchange's time zone, but never to a day before the one that is written."""
    if calendar and isinstance(stamp, datetime) and stamp.time() != time() and (stamp.tzinfo or hints.timezone):
        there = with_zone(stamp, hints.timezone).astimezone(zone_of(calendar))
        return there if there.date() >= stamp.date() else stamp.date()
    return stamp


def _are_opens(weekdays: set[int], calendar: str) -> bool:
    """Return whether evening timestamps on these weekdays mark opens. Currencies open on Sunday and close on Friday."""
    if _FRIDAY in weekdays or trades_on_sundays(calendar):
        return False
    return _SUNDAY in weekdays or calendar in (FIVE_DAY, FOREX)
