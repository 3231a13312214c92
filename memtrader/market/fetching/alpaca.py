"""Fetches past news from Alpaca."""

from collections.abc import Iterator
from datetime import date

from memtrader.errors import FetchError
from memtrader.market.fetching.news import NewsTopic
from memtrader.market.fetching.web import Pace, Service, list_of_news
from memtrader.tables.cells import Record


class Alpaca:
    name = "Alpaca"
    keys: tuple[str, ...] = ("APCA_API_KEY_ID", "APCA_API_SECRET_KEY")
    step = None
    limits = ""

    def __init__(self, key: str, secret: str) -> None:
        headers = {"APCA-API-KEY-ID": key, "APCA-API-SECRET-KEY": secret}
        url = "https://data.alpaca.markets/v1beta1/news"
        self._service = Service(Pace(self.name, per_minute=180), url, headers, " and ".join(self.keys))

    def news(self, company: NewsTopic, first: date, last: date, warnings: list[str]) -> Iterator[Record]:
        symbol = company.ticker.replace("-", "" if company.ticker.endswith("-USD") else ".")
        query = {"symbols": symbol, "start": f"{first}T00:00:00Z", "end": f"{last}T23:59:59Z", "sort": "asc"}
        page: dict[str, str] = {}
        tokens = set()
        while True:
            answer = self._service.get(**query, **page, limit=50)
            yield from list_of_news(self.name, answer.get("news") if isinstance(answer, dict) else answer)
            if not (token := answer.get("next_page_token")):
                return
            if token in tokens:
                raise FetchError(f"{self.name} gives the same page again and again. Try again later.")
            tokens.add(token)
            page = {"page_token": token}
