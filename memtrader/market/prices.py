"""Reads a ticker's daily bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path

from memtrader.errors import DataError
from memtrader.tables.dates import DateOrder, date_order, read_date
from memtrader.tables.numbers import decimal_mark, read_number
from memtrader.tables.table import read_table

COLUMNS = {
    "date": ("date", "day", "datetime", "timestamp", "time"),
    "open": ("open",),
    "close": ("close", "closelast", "price"),
    "adjusted": ("adjclose", "adjustedclose"),
}
DATE_ORDER_FIX = 'Put date_order = "mdy" or "dmy" in dataset.toml.'
# Just under the smallest common split, two for one.
SUSPECT_RATIO = 1.8


@dataclass(frozen=True)
class Bar:
    day: date
    open: float | None
    close: float


def read_prices(path: Path, order: DateOrder | None = None) -> tuple[list[Bar], list[str]]:
    """The bars in order of time, and warnings about the file."""
    table = read_table(path, COLUMNS, required=[["date"], ["close", "adjusted"]])
    days = table.pop("date")
    order = date_order(days, order, DATE_ORDER_FIX)
    mark = decimal_mark(cell for cells in table.values() for cell in cells)
    bars: dict[date, Bar] = {}
    unpriced = []
    for row, cell in enumerate(days):
        prices = {name: read_number(cells[row], mark) for name, cells in table.items()}
        close = prices.get("adjusted", prices.get("close"))
        if close is None:
            unpriced.append(cell.line)
            continue
        # Some vendors write an open of 0 where they have none.
        opening, unadjusted = prices.get("open") or None, prices.get("close", close)
        if min(close, opening or close, unadjusted or close) <= 0:
            raise cell.error("a price must be above zero. Correct or remove the row.")
        bar = Bar(read_date(cell, order), opening * (close / unadjusted) if opening and unadjusted else None, close)
        if bars.setdefault(bar.day, bar) != bar:
            raise cell.error(f"{bar.day} appears twice with different prices. Keep one row a day.")
    if not bars:
        raise DataError(f"{path} has a header but no prices.")
    warnings = []
    if "adjusted" in table:
        warnings.append(f"{path.name}: using the adjusted close, with any opens scaled to match.")
    if unpriced:
        warnings.append(f"{path.name}: left out {len(unpriced)} row(s) with no close, first on line {unpriced[0]}.")
    return [bars[day] for day in sorted(bars)], warnings


def price_warnings(ticker: str, bars: Sequence[Bar], trading_days: Sequence[date] = ()) -> list[str]:
    """What looks wrong in the bars that a result will rest on."""
    prices = [(bar.day, price) for bar in bars for price in (bar.open, bar.close) if price]
    jumps = [(day, a, b) for (_, a), (day, b) in pairwise(prices) if max(a / b, b / a) > SUSPECT_RATIO]
    warnings = []
    if jumps:
        day, before, after = jumps[0]
        warnings.append(
            f"{ticker}: the price jumps from {before:.7g} to {after:.7g} on {day} ({len(jumps)} such jump(s) in all). "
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
