"""The market as an agent may see it. No method takes a date, so no caller can ask for the future."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from datetime import date, datetime

from memtrader.market.dataset import History
from memtrader.market.documents import Document, Kind
from memtrader.market.prices import Bar
from memtrader.rules import Moment


@dataclass
class Clock:
    """The day being decided. The run moves it; views only read it."""

    moment: Moment
    today: date


@dataclass(frozen=True)
class Arrival:
    document: Document
    age: int
    """Trading days since the first decision that could have seen it."""
    is_new: bool = True
    """False for a report from before the run."""
    is_late: bool = False
    """It reached the dataset after the decision that should have seen it."""


@dataclass(frozen=True)
class Past:
    """How far an agent had come when its run was taken up."""

    last_day: date | None = None
    read: frozenset[str] = frozenset()
    """The fingerprints of the documents that have reached it."""


class MarketView:
    def __init__(self, history: History, clock: Clock, first_day: date, past: Past | None = None) -> None:
        self._past = past or Past()
        self.first_day = first_day
        self.ticker = history.ticker
        self.name = history.name
        self._clock = clock
        self._calendar = history.calendar
        self._bars = history.bars
        self._bar_days = [bar.day for bar in history.bars]
        timed = [(d.known_by(history.calendar, clock.moment), d) for d in history.documents]
        # Ties go by content, so that the order of a file's lines changes nothing.
        timed.sort(key=lambda pair: (pair[0], pair[1].title, pair[1].text, pair[1].kind, pair[1].sentiment or ""))
        self._times = [time for time, _ in timed]
        self._documents = [document for _, document in timed]
        self._decision_times = [self._calendar.decision_time(day, clock.moment) for day in self._calendar.days]

    @property
    def today(self) -> date:
        return self._clock.today

    @property
    def day_number(self) -> int:
        """Trading days since this ticker's first day in the run."""
        return self._calendar.number(self.today) - self._calendar.number(self.first_day)

    @property
    def now(self) -> datetime:
        return self._decided_at(self.today)

    def recent_bars(self, count: int) -> list[Bar]:
        """Up to `count` of the latest complete bars, oldest first."""
        end = (bisect_right if self._clock.moment is Moment.CLOSE else bisect_left)(self._bar_days, self.today)
        return self._bars[max(0, end - count) : end]

    def recent_return(self, days: int) -> float | None:
        bars = self.recent_bars(days + 1)
        return bars[-1].close / bars[0].close - 1 if len(bars) > days else None

    def new_documents(self) -> list[Arrival]:
        """What has appeared and not yet reached this ticker's agent. News from before its first day never does."""
        earlier, end = bisect_left(self._bar_days, self.today), bisect_right(self._times, self.now)
        previous = self._bar_days[earlier - 1] if earlier else date.min
        if previous >= self.first_day and previous > (self._past.last_day or date.min):
            return [self._arrival(n) for n in range(bisect_right(self._times, self._decided_at(previous)), end)]
        # The first decision since the dataset was read. Documents may have been added anywhere in its past.
        arrivals = (a for a in map(self._arrival, range(end)) if a.is_new or a.document.kind is not Kind.NEWS)
        return [arrival for arrival in arrivals if arrival.document.fingerprint not in self._past.read]

    def _arrival(self, n: int) -> Arrival:
        age = self._calendar.number(self.today) - bisect_left(self._decision_times, self._times[n])
        is_late = self._past.last_day is not None and self._times[n] <= self._decided_at(self._past.last_day)
        return Arrival(self._documents[n], age, is_new=age <= self.day_number, is_late=is_late)

    def _decided_at(self, day: date) -> datetime:
        return self._decision_times[self._calendar.number(day)]
