"""Scrambles a run's data after an instant. It decides by itself what is past, so a fault in MarketView shows."""

import random
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache
from math import isnan

from memtrader.engine.plan import Plan
from memtrader.market.calendar import Calendar
from memtrader.market.catalogue import Catalogue
from memtrader.market.dataset import History
from memtrader.market.documents import Document, Kind
from memtrader.market.features import FeatureTable
from memtrader.market.market_news import MarketNews
from memtrader.market.notes import Note
from memtrader.market.prices import Bar
from memtrader.rules import Moment

DECOYS_AFTER = (timedelta(seconds=1), timedelta(hours=3), timedelta(days=1), timedelta(days=4))


class OtherFutures:
    """Gives a plan with every price, document, feature and note after an instant changed, and decoys just after it."""

    def __init__(self, plan: Plan, moment: Moment) -> None:
        self._plan, self._moment = plan, moment
        self._bars = {history.ticker: OtherBars(history.ticker, history.bars) for history in plan.readable}

    def after(self, now: datetime) -> Plan:
        plan, moment, future = self._plan, self._moment, cache(lambda *calendars: _Future(calendars, now, self._moment))
        market_news = {
            news: MarketNews(_documents(news.documents, "Market", future(*news.calendars)), news.calendars)
            for news in dict.fromkeys(news for history in plan.readable for news in history.market_news)
        }

        def scrambled(history: History) -> History:
            rng, calendar, bars = random.Random(f"{history.ticker} {now}"), history.calendar, history.bars
            opened = bisect_left(bars, now, key=lambda bar: calendar.hours(bar.day)[0])
            closed = bisect_right(bars, now, key=lambda bar: calendar.hours(bar.day)[1])
            return replace(
                history,
                bars=self._bars[history.ticker].after(closed, opened),
                documents=_documents(history.documents, history.name, future(calendar)),
                market_news=tuple(market_news[news] for news in history.market_news),
                features=_features(history.features, calendar, now, rng),
                market_features=_features(history.market_features, calendar, now, rng),
                notes=_notes(history.notes, calendar, now, moment, rng),
            )

        histories = {ticker: scrambled(history) for ticker, history in plan.histories.items()}
        return replace(plan, histories=histories, benchmark=plan.benchmark and scrambled(plan.benchmark))


class OtherBars:
    """Holds a ticker's bars, and beside each another whose prices are all moved by 3% or more."""

    def __init__(self, ticker: str, bars: Sequence[Bar]) -> None:
        rng, self._real, self._others = random.Random(ticker), bars, []
        for bar in bars:
            opening, close = (1 + rng.choice((-1, 1)) * (low + rng.random() / 10) for low in (0.03, 0.2))
            high, low, volume = bar.high and bar.high * close, bar.low and bar.low * close, bar.volume
            prices = (bar.open and bar.open * opening, bar.close * close, high, low)
            self._others.append(Bar(bar.day, *prices, volume and volume * opening))

    def after(self, closed: int, opened: int) -> list[Bar]:
        """Return the bars with the first `closed` of them real, and the opens of the first `opened`."""
        under_way = [replace(self._others[n], open=self._real[n].open) for n in range(closed, opened)]
        return [*self._real[:closed], *under_way, *self._others[max(closed, opened) :]]


class _Future:
    """Tells which documents become known after an instant."""

    def __init__(self, calendars: Sequence[Calendar], now: datetime, moment: Moment) -> None:
        self._days = {calendar: set(calendar.days) for calendar in calendars}
        self._now, self._moment = now, moment
        self.decoys = list(filter(self._is_later, _just_after(now)))
        """The times and dates, just after the instant, at which a document would still be unknown."""

    def holds(self, document: Document) -> bool:
        is_held_back = any(_ends_later(at, self._days, self._now) for at in document.not_before)
        return is_held_back or self._is_later(document.published)

    def _is_later(self, at: date | datetime) -> bool:
        if isinstance(at, datetime) or self._moment is not Moment.CLOSE:
            return _ends_later(at, self._days, self._now)
        return any((c.hours(at)[1] if at in days else c.end_of(at)) > self._now for c, days in self._days.items())


def _documents(documents: Sequence[Document], name: str, future: _Future) -> Catalogue:
    def invented(published: date | datetime, kind: Kind, seed: str) -> Document:
        # It is worded like an earnings report, so that intake ranks it first.
        return Document(published, kind, f"{name} earnings beat estimates by {zlib.crc32(seed.encode())}", "")

    def reworded(d: Document) -> Document:
        return replace(invented(d.published, d.kind, d.fingerprint), not_before=d.not_before) if future.holds(d) else d

    decoys = [invented(at, kind, f"{at} {kind}") for at in future.decoys for kind in (Kind.NEWS, Kind.ANNOUNCEMENT)]
    return Catalogue.of(documents).rewritten(reworded).followed_by(decoys)


def _notes(
    notes: Sequence[Note], calendar: Calendar, now: datetime, moment: Moment, rng: random.Random
) -> tuple[Note, ...]:
    """Return the notes with later ones reworded, decoys added, and a different fate for each that is in force."""
    futures = {own: _Future([calendar, *own], now, moment) for own in {(), *(note.calendars for note in notes)}}

    def invented(published: date | datetime) -> Document:
        return Document(published, Kind.NOTE, f"Remember the number {rng.randrange(10**9)}", "")

    def other(note: Note) -> Note:
        future, document = futures[note.calendars], note.document
        if future.holds(document):
            return replace(note, document=replace(invented(document.published), not_before=document.not_before))
        if not note.withdrawal:
            return replace(note, withdrawal=replace(document, published=future.decoys[0], not_before=()))
        return replace(note, withdrawal=None) if future.holds(note.withdrawal) else note

    decoys = (Note(invented(at), None, own) for own in sorted(futures, key=len) for at in futures[own].decoys)
    return (*map(other, notes), *decoys)


def _features(table: FeatureTable, calendar: Calendar, now: datetime, rng: random.Random) -> FeatureTable:
    """Return the table with a made-up value, of the column's own type, in every cell of each row after `now`."""
    if not table.rows:
        return table
    examples = {name: value for row in table.rows.values() for name, value in row.items()}
    dates = dict(table.dates)
    dated = {name for name, _ in dates}

    def other(name: str, value: float | str) -> float | str:
        if name in dated:
            day = now.date() + timedelta(days=rng.randrange(100, 300))
            dates[name, str(day)] = day
            return str(day)
        if isinstance(value, str):
            return f"Changed {rng.randrange(10**9)}"
        return rng.choice((-1, 1)) * rng.uniform(2, 3) * (1 if isnan(value) else abs(value) or 1)

    later = {
        at: {name: other(name, table.rows.get(at, {}).get(name, examples.get(name, 0.0))) for name in table.columns}
        for at in (*table.rows, *_just_after(now))
        if _ends_later(at, [calendar, *table.calendars], now)
    }
    return replace(table, rows={**table.rows, **later}, dates=dates)


def _just_after(now: datetime) -> list[date | datetime]:
    """Return times and dates just after `now`, at which invented documents are planted to expose any look-ahead."""
    return [*(now + delay for delay in DECOYS_AFTER), *(now.date() + timedelta(days=n) for n in (0, 1))]


def _ends_later(at: date | datetime, calendars: Iterable[Calendar], now: datetime) -> bool:
    return at > now if isinstance(at, datetime) else any(calendar.end_of(at) > now for calendar in calendars)
