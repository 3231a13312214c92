"""Trading days and their hours."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache, partial
from typing import Any

from memtrader.errors import DataError
from memtrader.rules import Moment

SEVEN_DAY = "24/7"
LEAD = timedelta(minutes=30)
LONGEST_CLOSURE = timedelta(days=14)
_USUAL_PERIODS = {"XNYS": 252, SEVEN_DAY: 365}
_COUNTED_YEARS = range(2022, 2026)


class Calendar:
    """An exchange's sessions from `first` to the one after `last`, together with any other day that has a bar."""

    def __init__(self, name: str, first: date, last: date, bar_days: Collection[date] = ()) -> None:
        build = partial(_exchange, name, date(first.year - 1, 12, 1))
        try:
            try:
                exchange = build((last + LONGEST_CLOSURE).year)
            except ValueError:  # Some exchanges' holidays are known only up to the end of a year.
                exchange = build(last.year)
        except ValueError as error:
            raise DataError(f"The calendar {name} does not cover {first} to {last}: {error}") from error
        self._zone = exchange.tz
        self._hours: dict[date, tuple[datetime, datetime]] = {
            session.date(): (opening.to_pydatetime(), closing.to_pydatetime())
            for session, opening, closing in zip(exchange.sessions, exchange.opens, exchange.closes, strict=True)
        }
        self.extra_days = sorted(set(bar_days) - self._hours.keys())
        for day in self.extra_days:
            self._hours[day] = (self._at(day, exchange.open_times[-1][1]), self._at(day, exchange.close_times[-1][1]))
        self.days = sorted(self._hours)

    def number(self, day: date) -> int:
        """Counts trading days. Only differences mean anything."""
        return bisect_left(self.days, day)

    def day_after(self, day: date) -> date | None:
        return next(iter(self.days[bisect_right(self.days, day) :]), None)

    def hours(self, day: date) -> tuple[datetime, datetime]:
        return self._hours[day]

    def decision_time(self, day: date, moment: Moment) -> datetime:
        opening, closing = self._hours[day]
        if moment is Moment.CLOSE:
            return closing
        # Where the market never closes, yesterday's bar is complete only at today's open.
        number = self.number(day)
        return max(opening - LEAD, self._hours[self.days[number - 1]][1]) if number else opening - LEAD

    def known_by(self, published: date | datetime, moment: Moment) -> datetime:
        """A date alone counts from that day's end or, where decisions are made at the close, from its close."""
        if isinstance(published, datetime):
            return published.astimezone(UTC)
        if moment is Moment.CLOSE and published in self._hours:
            return self._hours[published][1]
        return self.midnight(published + timedelta(days=1))

    def midnight(self, day: date) -> datetime:
        return self._at(day, time())

    def _at(self, day: date, clock_time: time) -> datetime:
        return datetime.combine(day, clock_time, self._zone).astimezone(UTC)


def periods_per_year(names: Collection[str]) -> int:
    """The days in a year on which one of these markets trades. The years counted are fixed, so the figure is too."""
    if len(names) == 1 and (usual := _USUAL_PERIODS.get(next(iter(names)))):
        return usual
    days = {session for name in names for session in _sample(name).sessions}
    return round(len(days) / len(_COUNTED_YEARS))


def zone_of(name: str) -> tzinfo:
    zone: tzinfo = _sample(name).tz
    return zone


def _sample(name: str) -> Any:
    return _exchange(name, date(_COUNTED_YEARS[0], 1, 1), _COUNTED_YEARS[-1])


@cache
def _exchange(name: str, start: date, last_year: int) -> Any:
    """Building one takes a third of a second, so the callers ask for whole years, and share them."""
    import exchange_calendars

    try:
        return exchange_calendars.get_calendar(name, start, date(last_year, 12, 31))
    except exchange_calendars.errors.InvalidCalendarName as error:
        raise DataError(
            f'There is no calendar {name!r}. Give an exchange such as "XNYS" or "XLON", or "24/7".'
        ) from error
