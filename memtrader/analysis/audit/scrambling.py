"""Scrambles a run's data after an instant. It decides by itself what is past, so a fault in MarketView shows."""

import random
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta

from memtrader.engine.plan import Plan
from memtrader.market.calendar import Calendar
from memtrader.market.dataset import History
from memtrader.market.documents import Document, Kind
from memtrader.market.features import FeatureTable
from memtrader.market.market_news import MarketNews
from memtrader.market.prices import Bar
from memtrader.rules import Moment

DECOYS_AFTER = (timedelta(seconds=1), timedelta(hours=3), timedelta(days=1), timedelta(days=4))


def with_another_future(plan: Plan, now: datetime, moment: Moment) -> Plan:
    """Return the plan with every price, document and feature after `now` changed, and decoys added just after it."""
    rng = random.Random(str(now))
    market_news = {
        news: MarketNews(_documents(news.documents, "Market", news.calendars, now, moment, rng), news.calendars)
        for news in dict.fromkeys(news for history in plan.readable for news in history.market_news)
    }

    def scrambled(history: History) -> History:
        rng, calendar = random.Random(f"{history.ticker} {now}"), history.calendar
        timed = ((bar, calendar.hours(bar.day)) for bar in history.bars)
        return replace(
            history,
            bars=[other_bar(bar, rng, opens < now) if closes > now else bar for bar, (opens, closes) in timed],
            documents=_documents(history.documents, history.name, [calendar], now, moment, rng),
            market_news=tuple(market_news[news] for news in history.market_news),
            features=_features(history.features, calendar, now, rng),
        )

    histories = {ticker: scrambled(history) for ticker, history in plan.histories.items()}
    return replace(plan, histories=histories, benchmark=plan.benchmark and scrambled(plan.benchmark))


def other_bar(bar: Bar, rng: random.Random, has_opened: bool) -> Bar:
    """Return the bar with each price moved by 3% or more. The open is kept if the session `has_opened`."""
    opening, close = (1 + rng.choice((-1, 1)) * rng.uniform(low, low + 0.1) for low in (0.03, 0.2))
    moved = replace(bar.scaled(close), volume=bar.volume and bar.volume * opening)
    return replace(moved, open=bar.open if has_opened else bar.open and bar.open * opening)


def _documents(
    documents: Sequence[Document],
    name: str,
    calendars: Sequence[Calendar],
    now: datetime,
    moment: Moment,
    rng: random.Random,
) -> list[Document]:
    trading_days = {calendar: set(calendar.days) for calendar in calendars}

    def is_later(published: date | datetime) -> bool:
        if isinstance(published, datetime) or moment is not Moment.CLOSE:
            return _ends_later(published, calendars, now)
        return any(
            (c.hours(published)[1] if published in trading_days[c] else c.end_of(published)) > now for c in calendars
        )

    def invented(published: date | datetime, kind: Kind) -> Document:
        # It is worded like an earnings report, so that intake ranks it first.
        return Document(published, kind, f"{name} earnings beat estimates by {rng.randrange(10**9)}", "")

    reworded = [
        replace(invented(d.published, d.kind), not_before=d.not_before)
        if is_later(d.published) or any(_ends_later(at, calendars, now) for at in d.not_before)
        else d
        for d in documents
    ]
    decoys = filter(is_later, _just_after(now))
    return reworded + [invented(published, kind) for published in decoys for kind in (Kind.NEWS, Kind.ANNOUNCEMENT)]


def _features(table: FeatureTable, calendar: Calendar, now: datetime, rng: random.Random) -> FeatureTable:
    """Return the table with a made-up value, of the column's own type, in every cell of each row after `now`."""
    if not table.rows:
        return table
    examples = {name: value for row in table.rows.values() for name, value in row.items()}

    def other(value: float | str) -> float | str:
        if isinstance(value, str):
            return f"Changed {rng.randrange(10**9)}"
        return rng.choice((-1, 1)) * rng.uniform(2, 3) * (abs(value) or 1)

    later = {
        at: {name: other(table.rows.get(at, {}).get(name, examples.get(name, 0.0))) for name in table.columns}
        for at in (*table.rows, *_just_after(now))
        if _ends_later(at, [calendar], now)
    }
    return replace(table, rows={**table.rows, **later})


def _just_after(now: datetime) -> list[date | datetime]:
    """Return times and dates just after `now`, at which invented documents are planted to expose any look-ahead."""
    return [*(now + delay for delay in DECOYS_AFTER), *(now.date() + timedelta(days=n) for n in (0, 1))]


def _ends_later(at: date | datetime, calendars: Sequence[Calendar], now: datetime) -> bool:
    return at > now if isinstance(at, datetime) else any(calendar.end_of(at) > now for calendar in calendars)
