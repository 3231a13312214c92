"""Market-wide news, which every ticker sees. Each file is sorted once, however many tickers share it."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime
from operator import itemgetter

from memtrader.market.calendar import Calendar
from memtrader.market.documents import Document
from memtrader.rules import Moment

Timed = tuple[datetime, Document]


class MarketNews:
    """All the documents in one file of market-wide news, including those from the future."""

    def __init__(self, documents: Sequence[Document], calendars: Sequence[Calendar]) -> None:
        """A document with only a date becomes visible at the latest time that any of the `calendars` gives."""
        self.documents, self.calendars = documents, calendars
        self._timed: dict[Moment, list[Timed]] = {}

    def between(self, start: datetime, end: datetime, moment: Moment) -> list[Timed]:
        """Return the documents that become visible after `start` and no later than `end`, each with that time."""
        if moment not in self._timed:
            pairs = ((max(d.known_by(calendar, moment) for calendar in self.calendars), d) for d in self.documents)
            self._timed[moment] = sorted(pairs, key=itemgetter(0))
        timed = self._timed[moment]
        return timed[bisect_right(timed, start, key=itemgetter(0)) : bisect_right(timed, end, key=itemgetter(0))]


def known_since(starts: Mapping[MarketNews, datetime], now: datetime, moment: Moment) -> list[Document]:
    """Return the documents that appeared between each file's start time and `now`, oldest first, without duplicates."""
    timed = sorted((pair for news, start in starts.items() for pair in news.between(start, now, moment)), key=in_order)
    return list({document.fingerprint: document for _, document in timed}.values())


def in_order(pair: Timed) -> tuple[datetime, str, str, str, str]:
    """Return a sort key that orders documents by time and then by content, whatever their order in the file."""
    known, document = pair
    return known, document.title, document.text, document.kind, document.sentiment or ""
