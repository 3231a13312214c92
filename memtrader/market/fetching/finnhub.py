"""Fetches past news from Finnhub."""

from collections.abc import Iterator
from datetime import date, timedelta

from memtrader.market.fetching.news import NewsTopic
from memtrader.market.fetching.web import Pace, Service, list_of_news
from memtrader.tables.cells import Record

# Finnhub has no pages. It cuts an answer at about 250 items, the newest first, and does not say so.
FINNHUB_FULL = 200


class Finnhub:
    name = "Finnhub"
    keys: tuple[str, ...] = ("FINNHUB_API_KEY",)
    step = None
    limits = ""

    def __init__(self, key: str) -> None:
        url = "https://finnhub.io/api/v1/company-news"
        self._service = Service(Pace(self.name, per_minute=55), url, {"X-Finnhub-Token": key}, self.keys[0])

    def news(self, company: NewsTopic, first: date, last: date, warnings: list[str]) -> Iterator[Record]:
        ticker, span = company.ticker, {"from": str(first), "to": str(last)}
        items = list_of_news(self.name, self._service.get(symbol=ticker.replace("-", "."), **span))
        if len(items) >= FINNHUB_FULL and first < last:
            middle = first + (last - first) // 2
            yield from self.news(company, first, middle, warnings)
            yield from self.news(company, middle + timedelta(days=1), last, warnings)
            return
        if len(items) >= FINNHUB_FULL:
            warnings.append(f"{ticker}: Finnhub gave {len(items)} items for {first} alone, and may have cut the rest.")
        yield from items
