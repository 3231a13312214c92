"""The market as a strategy may see it. No method takes a date, so no caller can ask for the future."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from memtrader.market.catalogue import Catalogue, instant
from memtrader.market.dataset import History
from memtrader.market.documents import Document, Kind
from memtrader.market.features import Feature, FeatureTimeline
from memtrader.market.indicators import IndicatorReading, IndicatorSeries
from memtrader.market.market_news import MarketNews, in_order, known_since
from memtrader.market.notes import NoteTimeline
from memtrader.market.prices import Bar
from memtrader.rules import RETURN_DAYS, Moment, Schedule

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("open", "high", "low", "close", "volume")


@dataclass(frozen=True)
class Arrival:
    document: Document
    age: int
    """The number of trading days since the first decision that could have seen the document."""
    is_new: bool = True
    """Whether the document appeared during the run, at a time when the ticker was in the universe."""
    is_late: bool = False
    """Whether the document was added to the dataset after the decision that should have seen it."""


@dataclass(frozen=True)
class Past:
    """The progress that a ticker had made before its run was resumed."""

    last_day: date | None = None
    """The day of the ticker's last decision or, under the `news` schedule, of the last bar that the run passed."""
    read: frozenset[str] = frozenset()
    """The fingerprints of the documents that the run has already delivered for this ticker."""
    is_listed: bool = True
    """Whether the run has kept a list of its documents. If not, all that were known by `last_day` have passed."""


class Timeline:
    """One ticker's bars and documents in the order in which they become known, including the future."""

    def __init__(
        self,
        history: History,
        moment: Moment,
        first_day: date,
        past: Past | None = None,
        schedule: Schedule = Schedule.DAILY,
        start: date = date.min,
    ) -> None:
        """`first_day` is the first day of the run, including any warm-up, and `start` is the first scored day."""
        calendar = history.calendar
        self.history, self.first_day, self.past = history, first_day, past or Past()
        self.moment, self.schedule, self._start = moment, schedule, start
        self.first_number = calendar.number(first_day)
        self.bar_days = [bar.day for bar in history.bars]
        self.bar_ends = [calendar.hours(day)[1] for day in self.bar_days]
        self.decision_times = calendar.decision_times(moment)
        self._documents = Catalogue.of(history.documents)
        known = self._documents.known_by(calendar, moment)
        # Documents are numbered in the order in which they become known.
        self._order = np.argsort(known, kind="stable")
        self._known = known[self._order]
        self._rewrite: Callable[[Document], Document] = lambda document: document
        self._indicators: dict[str, IndicatorSeries] = {}

    def count_known(self, now: datetime) -> int:
        """Count the documents that are known at this time."""
        return int(self._known.searchsorted(instant(now), "right"))

    def unread(self, end: int) -> NDArray[np.intp]:
        """Return the numbers below `end` of the documents that the run had not delivered when it was resumed."""
        return self._unread[self._unread < end]

    def delivered(self, now: datetime) -> frozenset[str]:
        """Return the fingerprints of the documents that have been delivered once a decision is made at this time."""
        numbers = np.flatnonzero(self._is_wanted[: self.count_known(now)])
        return self.past.read.union(self._documents[self._order[numbers]].fingerprints())

    def wanted(self, numbers: NDArray[np.intp]) -> list[tuple[datetime, Document, bool]]:
        """Read these documents, except news that is not new. Each comes with its time, and with whether it is new."""
        numbers = numbers[self._is_wanted[numbers]]
        timed = zip(self._known[numbers].tolist(), self._documents[self._order[numbers]], strict=True)
        found = sorted(zip(timed, self._is_new[numbers].tolist(), strict=True), key=lambda pair: in_order(pair[0]))
        calendar = self.history.calendar
        return [(d.known_by(calendar, self.moment), self._rewrite(d), is_new) for (_, d), is_new in found]

    def filings(self, end: int) -> list[Document]:
        """Read the documents below the number `end` that are no news."""
        numbers = np.flatnonzero(~self._documents.is_kind(Kind.NEWS)[self._order[:end]])
        return [document for _, document, _ in self.wanted(numbers)]

    def news(self, numbers: range, most: int) -> list[Document]:
        """Read the latest news among these numbers, without any that came while the ticker was out of the universe."""
        calendar, places = self.history.calendar, np.array(numbers, np.intp)
        earlier = calendar.number(self.first_day) - 1
        is_before_run = places < (self.count_known(self.decision_times[earlier]) if earlier >= 0 else 0)
        is_news = self._documents.is_kind(Kind.NEWS)[self._order[places]]
        places = places[is_news & (is_before_run | self._is_new[places])][-most:]
        return list(map(self._rewrite, self._documents[self._order[places]]))

    def rewritten(self, rewrite: Callable[[Document], Document]) -> "Timeline":
        """Return a copy of the timeline that passes each document through `rewrite` as it is read."""
        other = copy(self)
        other._rewrite = lambda document: rewrite(self._rewrite(document))
        return other

    def decided_at(self, day: date) -> datetime:
        return self.decision_times[self.history.calendar.number(day)]

    def is_due(self, day: date) -> bool:
        """Return whether the schedule calls for a decision on this day, using nothing from after that decision."""
        if self.schedule is Schedule.DAILY or not self.history.is_member(day):
            return self.history.is_member(day)
        earlier = bisect_left(self.bar_days, day)
        previous = self.bar_days[earlier - 1] if earlier else date.min
        if self.schedule is not Schedule.NEWS:
            is_first = day == self.first_day or previous < self._start <= day or not self.history.is_member(previous)
            return is_first or self.schedule.period(previous) != self.schedule.period(day)
        if day < self.first_day:
            return False
        end, last_day = self.count_known(self.decided_at(day)), self.past.last_day
        if last_day and previous <= last_day < day:  # Documents may have been added anywhere in the past.
            return bool(self._is_new[self.unread(end)].any())
        if day != self.first_day:
            return end > self.count_known(self.decided_at(previous))
        sessions_before = self.history.calendar.number(day)
        return end > (self.count_known(self.decision_times[sessions_before - 1]) if sessions_before else 0)

    def decided_before(self, day: date) -> date | None:
        """Return the last day before `day` on which a decision was due, or None."""
        earlier = bisect_left(self._due_days, day)
        return self._due_days[earlier - 1] if earlier else None

    @cached_property
    def _unread(self) -> NDArray[np.intp]:
        is_read = np.array(list(map(self.past.read.__contains__, self._documents.fingerprints())), bool)[self._order]
        if self.past.last_day and not self.past.is_listed:
            is_read[: self.count_known(self.decided_at(self.past.last_day))] = True
        return np.flatnonzero(~is_read)

    @cached_property
    def _is_new(self) -> NDArray[np.bool_]:
        """Whether the first decision that could see each document was in the run, with the ticker in the universe."""
        calendar = self.history.calendar
        sessions = np.searchsorted(list(map(instant, self.decision_times)), self._known)
        is_member = np.array(list(map(self.history.is_member, calendar.days)))
        return np.asarray((sessions >= calendar.number(self.first_day)) & is_member.take(sessions, mode="clip"))

    @cached_property
    def _is_wanted(self) -> NDArray[np.bool_]:
        return self._is_new | ~self._documents.is_kind(Kind.NEWS)[self._order]

    @cached_property
    def _due_days(self) -> list[date]:
        return list(filter(self.is_due, self.bar_days))

    @cached_property
    def features(self) -> FeatureTimeline:
        return FeatureTimeline(self.history.features, self.history.calendar)

    @cached_property
    def market_features(self) -> FeatureTimeline:
        return FeatureTimeline(self.history.market_features, self.history.calendar, self.history.features.columns)

    @cached_property
    def notes(self) -> NoteTimeline:
        return NoteTimeline(self.history.notes, self.history.calendar, self.moment)

    def indicator(self, spec: str) -> IndicatorSeries:
        if spec not in self._indicators:
            self._indicators[spec] = IndicatorSeries(spec, self.history.bars)
        return self._indicators[spec]

    @cached_property
    def arrays(self) -> tuple[NDArray[np.datetime64], NDArray[np.float64]]:
        """The bars as two NumPy arrays: their dates, and their open, high, low, close and volume."""
        values = np.array(list(map(attrgetter(*COLUMNS), self.history.bars)), dtype=float).reshape(-1, len(COLUMNS))
        days = np.array(list(map(date.toordinal, self.bar_days)), int) - date(1970, 1, 1).toordinal()
        return days.astype("datetime64[D]").astype("datetime64[ns]"), values


@lru_cache(maxsize=4)
def _axes(days: bytes) -> tuple["pd.DatetimeIndex", "pd.Index[str]"]:
    """Return a frame's index and columns. They take longer to make than the frame, and most tickers have the same."""
    import pandas as pd

    return pd.DatetimeIndex(np.frombuffer(days, "datetime64[ns]"), name="date"), pd.Index(COLUMNS)


class MarketView:
    """Everything that is known about one ticker at one fixed instant."""

    def __init__(self, timeline: Timeline, now: datetime) -> None:
        calendar = timeline.history.calendar
        self._timeline, self._bars = timeline, timeline.history.bars
        self._visible = bisect_right(timeline.bar_ends, now)
        self._session = min(bisect_left(timeline.decision_times, now), len(calendar.days) - 1)
        self._today = calendar.days[self._session]
        """The day of the ticker's current decision or, while another market is deciding, of its next one."""
        self.ticker, self.name, self.now = timeline.history.ticker, timeline.history.name, now
        self.aliases, self.schedule = timeline.history.aliases, timeline.schedule
        self.day_number = self._session - timeline.first_number
        """The number of trading days since this ticker's first day in the run."""

    def recent_bars(self, count: int) -> list[Bar]:
        """Return up to `count` of the latest complete bars, oldest first."""
        return self._bars[max(0, self._visible - count) : self._visible]

    def recent_return(self, days: int) -> float | None:
        last = self._visible - 1
        return self._bars[last].close / self._bars[last - days].close - 1 if 0 <= days <= last else None

    def recent_returns(self) -> dict[int, float]:
        """Return the price change over the last day, week and month, keyed by trading days, where bars allow."""
        return {days: change for days in RETURN_DAYS if (change := self.recent_return(days)) is not None}

    def indicators(self, specs: Sequence[str]) -> list[IndicatorReading]:
        """Return each indicator's reading at the latest complete bar, leaving out any that the bars cannot give."""
        readings = (self._timeline.indicator(spec).reading(self._visible) for spec in specs)
        # Two specs can name one indicator, as rsi and rsi:14 do.
        return list({reading.words: reading for reading in readings if reading}.values())

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        # A mere slice would keep the whole array, future included, as its base.
        days, values = (array[: self._visible] for array in self._timeline.arrays)
        index, columns = _axes(days.tobytes())
        return pd.DataFrame(values.copy(), index.view(), columns.view(), copy=False)

    def new_documents(self) -> list[Arrival]:
        """Return the documents that appeared since the ticker's last decision, except news from before the run."""
        timeline, past = self._timeline, self._timeline.past
        if not (end := timeline.count_known(self.now)):
            return []
        previous = timeline.decided_before(self._today) or date.min
        if previous >= timeline.first_day and previous > (past.last_day or date.min):
            numbers = np.arange(timeline.count_known(timeline.decided_at(previous)), end)
        else:  # The first decision since the dataset was read. Documents may have been added anywhere in its past.
            numbers = timeline.unread(end)
        return [self._arrival(*each) for each in timeline.wanted(numbers)]

    def market_documents(self) -> list[Document]:
        """Return the market-wide news since this ticker's previous decision, oldest first, without duplicates."""
        return market_documents([self])

    def filings(self) -> list[Document]:
        return self._timeline.filings(self._timeline.count_known(self.now))

    def recent_news(self, days: int, most: int) -> list[Document]:
        """Return up to `most` of the news that became known within so many calendar days, oldest first."""
        known = self._timeline.count_known
        return self._timeline.news(range(known(self.now - timedelta(days=days)), known(self.now)), most)

    def fundamentals(self) -> list[tuple[datetime, dict[str, float | str]]]:
        """Return each report's figures with the time at which they became known, oldest first."""
        return self._timeline.features.fundamentals(self.now)

    def notes(self) -> list[str]:
        """Return the user's notes on this ticker and on the market that are in force now, oldest first."""
        return self._timeline.notes.in_force(self.now)

    def features(self) -> dict[str, Feature]:
        """Return the latest known value of each feature that has one: the ticker's, and then the market's."""
        timeline, calendar = self._timeline, self._timeline.history.calendar
        latest = (*timeline.features.latest(self.now), *timeline.market_features.latest(self.now))
        return {
            name: Feature(value, self._age(known), source, calendar.days_until(self._today, day) if day else None)
            for name, value, known, source, day in latest
        }

    def features_frame(self) -> "pd.DataFrame":
        timeline = self._timeline
        own = timeline.features.frame(self.now)
        if not timeline.history.market_features.columns:
            return own
        return own.join(timeline.market_features.frame(self.now), how="outer")

    def local(self, moment: datetime) -> datetime:
        """Convert a time to the exchange's time zone."""
        return moment.astimezone(self._timeline.history.calendar.zone)

    def _previous_decision(self) -> datetime:
        """Return the time of the previous scheduled decision, even if it was before the run started or resumed."""
        timeline = self._timeline
        if previous := timeline.decided_before(self._today):
            return timeline.decided_at(previous)
        return timeline.decision_times[self._session - 1] if self._session else self.now

    def _age(self, known: datetime) -> int:
        return self._session - bisect_left(self._timeline.decision_times, known)

    def _arrival(self, known: datetime, document: Document, is_new: bool) -> Arrival:
        timeline = self._timeline
        age, last_day = self._age(known), timeline.past.last_day
        is_late = last_day is not None and known <= timeline.decided_at(last_day)
        if is_new and self.schedule.days > 1 and known > self._previous_decision():
            age = 0
        return Arrival(document, age, is_new, is_late)


def market_documents(views: Sequence[MarketView]) -> list[Document]:
    """Return the new market-wide news for tickers that decide together, leaving out what any of them has seen."""
    starts: dict[MarketNews, datetime] = {}
    for view in sorted(views, key=MarketView._previous_decision):
        starts |= dict.fromkeys(view._timeline.history.market_news, view._previous_decision())
    return known_since(starts, views[0].now, views[0]._timeline.moment)
