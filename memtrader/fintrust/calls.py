"""Reads earnings calls with the closing prices that followed them, and splits them in time for training and testing."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from memtrader.errors import DataError
from memtrader.fintrust.leaders import SectorCompany
from memtrader.fintrust.rewriting import speaker_in
from memtrader.market.calendar import Calendar
from memtrader.tables.cells import Cell, Place
from memtrader.tables.columns import Columns
from memtrader.tables.dates import DateOrder, date_order, read_date
from memtrader.tables.numbers import decimal_mark, read_number
from memtrader.tables.table import Table
from memtrader.text.sentences import sentences

SHARES = (0.7, 0.8)
"""The shares of the calls, in time order, at which the validation set and the test set begin."""


@dataclass(frozen=True)
class PricedCall:
    place: Place
    day: date
    speaker: SectorCompany
    text: str
    returns: Mapping[int, float]
    """The stock's return after the call, by horizon in trading days. A horizon that lacks a price is left out."""


@dataclass(frozen=True)
class Split:
    training: list[PricedCall]
    validation: list[PricedCall]
    test: list[PricedCall]


def read_calls(
    path: Path, horizons: Sequence[int], order: DateOrder | None, most_sentences: int | None
) -> list[PricedCall]:
    """Read a table of calls and closing prices, and return the calls in time order."""
    prices = {"close": ("close",), **{f"close_{days}": (f"close{days}", f"close{days}d") for days in horizons}}
    spellings = {"date": ("date", "calldate"), "text": ("text", "transcript", "content"), **prices}
    columns = Columns(spellings, [[["date"], ["text"], ["close"]]], "columns date, text and close", telling=["date"])
    rows = [(columns.cells(*row), speaker_in(*row)) for row in Table(path, columns)]
    if not rows:
        raise DataError(f"{path} has no rows.")
    order = date_order((cells["date"] for cells, _ in rows), order, "Pass --date-order mdy or dmy.")
    numbers = (cells[name] for cells, _ in rows for name in prices)
    mark = decimal_mark(numbers, "Write prices without thousands separators.")

    def call(cells: Mapping[str, Cell], speaker: SectorCompany) -> PricedCall:
        first, *later = (_price(cells[name], mark) for name in prices)
        returns = {days: close / first - 1 for days, close in zip(horizons, later, strict=True) if first and close}
        text = "" if cells["text"].missing else cells["text"].text.encode(errors="replace").decode()
        text = "\n".join(sentences(text)[:most_sentences]) if most_sentences else text
        return PricedCall(cells["date"].place, read_date(cells["date"], order), speaker, text, returns)

    return sorted((call(*row) for row in rows), key=lambda call: call.day)


def split_in_time(calls: Sequence[PricedCall]) -> Split:
    """Split the calls 7:1:2 into training, validation and test sets, without splitting the calls of one day."""
    changes = [n for n in range(1, len(calls)) if calls[n].day != calls[n - 1].day]
    if len(changes) < 2:
        raise DataError("The calls must fall on at least three dates: to learn from, to validate on and to test on.")
    last = min(changes[1:], key=lambda n: abs(n - SHARES[1] * len(calls)))
    first = min((n for n in changes if n < last), key=lambda n: abs(n - SHARES[0] * len(calls)))
    return Split(list(calls[:first]), list(calls[first:last]), list(calls[last:]))


def settled(calls: Sequence[PricedCall], horizon: int, before: date, calendar: str) -> list[PricedCall]:
    """Return the calls whose outcome, `horizon` trading days after the call, is known before the day `before`."""
    days = Calendar(calendar, min((call.day for call in calls), default=before), before + timedelta(days=1)).days
    first_unknown = bisect_right(days, before - timedelta(days=1))
    return [call for call in calls if bisect_right(days, call.day) + horizon - 1 < first_unknown]


def _price(cell: Cell, mark: str) -> float | None:
    price = read_number(cell, mark)
    if price is not None and price <= 0:
        raise cell.error(f"a price must be above zero, and not {cell.text}. Leave a missing one blank.")
    return price
