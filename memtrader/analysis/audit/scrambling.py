"""A ticker's history with another future. It works out for itself what is past, so a fault in the view cannot hide."""

import random
from dataclasses import replace
from datetime import date, datetime, timedelta

from memtrader.market.dataset import History
from memtrader.market.documents import Document, Kind
from memtrader.market.prices import Bar
from memtrader.rules import Moment

DECOYS_AFTER = (timedelta(seconds=1), timedelta(hours=3), timedelta(days=1), timedelta(days=4))


def scrambled(history: History, now: datetime, moment: Moment) -> History:
    """Every later price moves by 3% or more, every later document is reworded, and new ones follow close behind."""
    rng, calendar = random.Random(f"{history.ticker} {now}"), history.calendar

    def other(bar: Bar) -> Bar:
        opening, close = (1 + rng.choice((-1, 1)) * rng.uniform(low, low + 0.1) for low in (0.03, 0.2))
        moved = replace(bar.scaled(close), volume=bar.volume and bar.volume * opening)
        return replace(moved, open=bar.open and bar.open * opening)

    def is_later(published: date | datetime) -> bool:
        if isinstance(published, datetime):
            return published > now
        if moment is Moment.CLOSE and published in trading_days:
            return calendar.hours(published)[1] > now
        return calendar.end_of(published) > now

    def is_held_back(document: Document) -> bool:
        return any((at if isinstance(at, datetime) else calendar.end_of(at)) > now for at in document.not_before)

    def invented(published: date | datetime, kind: Kind) -> Document:
        # Worded as results are, so that intake ranks it first.
        return Document(published, kind, f"{history.name} earnings beat estimates by {rng.randrange(10**9)}", "")

    trading_days = set(calendar.days)
    bars = [other(bar) if calendar.hours(bar.day)[1] > now else bar for bar in history.bars]
    documents = [
        replace(invented(d.published, d.kind), not_before=d.not_before)
        if is_later(d.published) or is_held_back(d)
        else d
        for d in history.documents
    ]
    dates = (now.date() + timedelta(days=n) for n in (0, 1))
    decoys = [*(now + delay for delay in DECOYS_AFTER), *filter(is_later, dates)]
    documents += [invented(published, kind) for published in decoys for kind in (Kind.NEWS, Kind.ANNOUNCEMENT)]
    return replace(history, bars=bars, documents=documents)
