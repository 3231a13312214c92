"""Fetches past news from Alpha Vantage."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from memtrader.errors import FetchError
from memtrader.keys import without_keys
from memtrader.market.fetching.news import NewsTopic
from memtrader.market.fetching.web import Pace, RefusedError, Service, list_of_news
from memtrader.retrying import TransientError
from memtrader.tables.cells import Record

LIMIT = 1000


class AlphaVantage:
    name = "Alpha Vantage"
    keys: tuple[str, ...] = ("ALPHAVANTAGE_API_KEY",)
    step = timedelta(days=31)
    limits = ""

    def __init__(self, key: str) -> None:
        self._key, url = key, "https://www.alphavantage.co/query"
        self._service = Service(Pace(self.name, per_minute=50), url, {}, self.keys[0], self._check)

    def news(self, company: NewsTopic, first: date, last: date, warnings: list[str]) -> Iterator[Record]:
        ticker = company.ticker
        symbol = f"CRYPTO:{ticker.removesuffix('-USD')}" if ticker.endswith("-USD") else ticker
        span = {"time_from": f"{first:%Y%m%d}T0000", "time_to": f"{last + timedelta(days=1):%Y%m%d}T0000"}
        answer = self._service.get(function="NEWS_SENTIMENT", tickers=symbol, **span, limit=LIMIT, apikey=self._key)
        items = list_of_news(self.name, answer.get("feed", []) if isinstance(answer, dict) else answer)
        if len(items) >= LIMIT and first < last:
            middle = first + (last - first) // 2
            yield from self.news(company, first, middle, warnings)
            yield from self.news(company, middle + timedelta(days=1), last, warnings)
            return
        if len(items) >= LIMIT:
            warnings.append(f"{ticker}: Alpha Vantage gave {LIMIT} items for {first} alone, and cut the rest.")
        for item in items:  # The times are unmarked UTC. The vendor's sentiment is dropped, as it may use hindsight.
            yield {key: item.get(key) for key in ("title", "summary", "url", "source")} | {
                "time_published": f"{item.get('time_published')}Z"
            }

    def _check(self, answer: Any) -> None:
        """Raise if the response reports an error. Alpha Vantage always sends status 200, so only the text tells."""
        if not isinstance(answer, dict) or "feed" in answer:
            return
        said = without_keys(" ".join(map(str, answer.values())), self._key)[:300]
        if re.search(r"per (?:second|minute)", said):
            raise TransientError("says that its rate limit is reached")
        if "Error Message" in answer or "invalid" in said.lower():
            raise RefusedError(f"{self.name} refused the request ({said}). Check the ticker and {self.keys[0]}.")
        if "no articles" not in said.lower():
            raise FetchError(f"{self.name} gave no news ({said}). A free key has 25 requests a day.")
