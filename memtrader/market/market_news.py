"""Documents that are for every ticker. One file's are read and put in order once, however many tickers share them."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime
from operator import itemgetter

from memtrader.market.calendar import Calendar
from memtrader.market.documents import Document
from memtrader.rules import Moment

Timed = tuple[datetime, Document]


class MarketNews:
    """One file's documents, future included."""

    def __init__(self, documents: Sequence[Document], calendars: Sequence[Calendar]) -> None:
        """A date with no time may be that of any of the `calendars`, so it counts by the latest."""
        self.documents, self.calendars = documents, calendars
        self._timed: dict[Moment, list[Timed]] = {}

    def between(self, start: datetime, end: datetime, moment: Moment) -> list[Timed]:
        """Those that become known after `start`, and by `end`."""
        if moment not in self._timed:
            pairs = ((max(d.known_by(calendar, moment) for calendar in self.calendars), d) for d in self.documents)
            self._timed[moment] = sorted(pairs, key=itemgetter(0))
        timed = self._timed[moment]
        return timed[bisect_right(timed, start, key=itemgetter(0)) : bisect_right(timed, end, key=itemgetter(0))]


def known_since(starts: Mapping[MarketNews, datetime], now: datetime, moment: Moment) -> list[Document]:
    """From each file since its own start, oldest first, and repeats once."""
    timed = sorted((pair for news, start in starts.items() for pair in news.between(start, now, moment)), key=in_order)
    return list({document.fingerprint: document for _, document in timed}.values())


def in_order(pair: Timed) -> tuple[datetime, str, str, str, str]:
    """Ties go by content, so that the order of a file's lines changes nothing."""
    known, document = pair
    return known, document.title, document.text, document.kind, document.sentiment or ""
