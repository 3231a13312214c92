"""The trading day that a bar's stamp stands for."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta

from memtrader.market.calendar import FIVE_DAY, FOREX, trades_on_sundays, zone_of
from memtrader.market.exchanges import NEW_YORK
from memtrader.market.flaws import Flaws
from memtrader.market.reading.hints import Hints
from memtrader.tables.cells import Cell
from memtrader.tables.dates import DateOrder, daily_epochs, read_date, read_moment, with_zone

EVENING = "bar(s) are stamped with the evening on which they opened, and count for the day after"
ABROAD = "bar(s) are stamped by the clock of an exchange that is not New York's"
_EVENING = (time(16), time(23, 30))
_FRIDAY, _SUNDAY = 4, 6


def bar_days(cells: Sequence[Cell], order: DateOrder, ticker: str, hints: Hints, flaws: Flaws) -> list[date]:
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
    """With an offset of its own, and at its own midnight, or else neither at New York's nor in its session."""
    if not isinstance(stamp, datetime) or stamp.utcoffset() in (None, *(timedelta(hours=-n) for n in (0, 4, 5))):
        return False
    there = stamp.astimezone(zone_of(NEW_YORK.calendar)).time()
    return stamp.time() == time() or (there != time() and not time(9) <= there <= time(17))


def _at_exchange(stamp: date | datetime, calendar: str | None, hints: Hints) -> date | datetime:
    """Never on a day before the one written. In UTC, Tokyo's midnight is on the day before."""
    if calendar and isinstance(stamp, datetime) and stamp.time() != time() and (stamp.tzinfo or hints.timezone):
        there = with_zone(stamp, hints.timezone).astimezone(zone_of(calendar))
        return there if there.date() >= stamp.date() else stamp.date()
    return stamp


def _are_opens(weekdays: set[int], calendar: str) -> bool:
    """Currencies and futures open on Sunday evening and close on Friday evening, so the ends of the week tell."""
    if _FRIDAY in weekdays or trades_on_sundays(calendar):
        return False
    return _SUNDAY in weekdays or calendar in (FIVE_DAY, FOREX)
