"""Past news from the services that have it, for users with a key."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, Protocol

from memtrader.errors import ConfigError, FetchError
from memtrader.keys import load_keys, read_key
from memtrader.market.fetching.web import Pace, Service
from memtrader.tables.cells import Record

KEYS = {"alpaca": ("APCA_API_KEY_ID", "APCA_API_SECRET_KEY"), "finnhub": ("FINNHUB_API_KEY",)}
CHOICES = ("auto", *KEYS, "yahoo", "none")
# Finnhub has no pages. It cuts an answer at about 250 items, the newest first, and does not say so.
FINNHUB_FULL = 200


class Archive(Protocol):
    name: str

    def news(self, ticker: str, first: date, last: date, warnings: list[str]) -> Iterator[Record]: ...


class Alpaca:
    name = "Alpaca"

    def __init__(self, key: str, secret: str) -> None:
        headers = {"APCA-API-KEY-ID": key, "APCA-API-SECRET-KEY": secret}
        url = "https://data.alpaca.markets/v1beta1/news"
        self._service = Service(Pace(self.name, per_minute=180), url, headers, " and ".join(KEYS["alpaca"]))

    def news(self, ticker: str, first: date, last: date, warnings: list[str]) -> Iterator[Record]:
        symbol = ticker.replace("-", "" if ticker.endswith("-USD") else ".")
        query = {"symbols": symbol, "start": f"{first}T00:00:00Z", "end": f"{last}T23:59:59Z", "sort": "asc"}
        page: dict[str, str] = {}
        tokens = set()
        while True:
            answer = self._service.get(**query, **page, limit=50)
            yield from _items(self.name, answer.get("news") if isinstance(answer, dict) else answer)
            if not (token := answer.get("next_page_token")):
                return
            if token in tokens:
                raise FetchError(f"{self.name} gives the same page again and again. Try again later.")
            tokens.add(token)
            page = {"page_token": token}


class Finnhub:
    name = "Finnhub"

    def __init__(self, key: str) -> None:
        url = "https://finnhub.io/api/v1/company-news"
        self._service = Service(Pace(self.name, per_minute=55), url, {"X-Finnhub-Token": key}, KEYS["finnhub"][0])

    def news(self, ticker: str, first: date, last: date, warnings: list[str]) -> Iterator[Record]:
        span = {"from": str(first), "to": str(last)}
        items = _items(self.name, self._service.get(symbol=ticker.replace("-", "."), **span))
        if len(items) >= FINNHUB_FULL and first < last:
            middle = first + (last - first) // 2
            yield from self.news(ticker, first, middle, warnings)
            yield from self.news(ticker, middle + timedelta(days=1), last, warnings)
            return
        if len(items) >= FINNHUB_FULL:
            warnings.append(f"{ticker}: Finnhub gave {len(items)} items for {first} alone, and may have cut the rest.")
        yield from items


def open_archive(choice: str) -> Archive | None:
    """With `auto`, the first for which there are keys."""
    if choice not in CHOICES:
        raise ConfigError(f"--news is one of {', '.join(CHOICES)}, not {choice!r}.")
    load_keys()
    for name, names in KEYS.items():
        keys = [read_key(key) for key in names]
        if choice == name or (choice == "auto" and any(keys)):
            if not all(keys):
                raise ConfigError(f"News from {name} needs {' and '.join(names)} in the environment or in .env.")
            return Alpaca(*keys) if name == "alpaca" else Finnhub(*keys)
    return None


def _items(service: str, items: Any) -> list[Record]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise FetchError(f"{service} answered with something other than a list of news.")
    return items
