"""Fetches past news from Alpaca, Finnhub, Alpha Vantage or GDELT."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, Protocol

from memtrader.errors import ConfigError, FetchError
from memtrader.keys import load_keys, read_key, without_keys
from memtrader.market.fetching.web import Pace, RefusedError, Service, list_of_news
from memtrader.retrying import TransientError
from memtrader.tables.cells import Record

# Finnhub has no pages. It cuts an answer at about 250 items, the newest first, and does not say so.
FINNHUB_FULL = 200
VANTAGE_LIMIT = 1000
GDELT_LIMIT = 250
GDELT_SHORTEST_SPAN = timedelta(hours=1)
SECOND = timedelta(seconds=1)
MARKET_WORDS = "(stock OR shares OR earnings OR revenue OR investors)"
GDELT_TIME_FORMAT = "%Y%m%dT%H%M%SZ"


class NewsTopic(NamedTuple):
    ticker: str
    name: str


class Archive(Protocol):
    name: str
    keys: tuple[str, ...]
    step: timedelta | None
    """The number of days that a slow service is asked for at a time, or None to ask for all the days at once."""
    limits: str
    """A warning about the limitations of this service's news, or "" for none."""

    def news(self, company: NewsTopic, first: date, last: date, warnings: list[str]) -> Iterator[Record]: ...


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
            for half in _halves(first, last):
                yield from self.news(company, *half, warnings)
            return
        if len(items) >= FINNHUB_FULL:
            warnings.append(f"{ticker}: Finnhub gave {len(items)} items for {first} alone, and may have cut the rest.")
        yield from items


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
        answer = self._service.get(
            function="NEWS_SENTIMENT", tickers=symbol, **span, limit=VANTAGE_LIMIT, apikey=self._key
        )
        items = list_of_news(self.name, answer.get("feed", []) if isinstance(answer, dict) else answer)
        if len(items) >= VANTAGE_LIMIT and first < last:
            for half in _halves(first, last):
                yield from self.news(company, *half, warnings)
            return
        if len(items) >= VANTAGE_LIMIT:
            warnings.append(f"{ticker}: Alpha Vantage gave {VANTAGE_LIMIT} items for {first} alone, and cut the rest.")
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


class Gdelt:
    """Fetches headlines from GDELT's DOC 2.0 API, which needs no key."""

    name = "GDELT"
    keys: tuple[str, ...] = ()
    step = timedelta(days=7)
    limits = (
        "GDELT gives headlines only, found by the company's name anywhere in the article, so many are about something "
        "else. Each is timed by when GDELT saw it, which is late. Only the last three months are assured."
    )

    def __init__(self) -> None:
        self._service = Service(Pace(self.name, per_minute=11), "https://api.gdeltproject.org/api/v2/doc/doc", {}, "")

    def news(self, company: NewsTopic, first: date, last: date, warnings: list[str]) -> Iterator[Record]:
        spans = [(datetime.combine(first, time.min, UTC), datetime.combine(last, time(23, 59, 59), UTC))]
        while spans:
            start, end = spans.pop()
            items = self._articles(company, start, min(end, datetime.now(UTC) - SECOND))
            yield from ({key: item.get(key) for key in ("title", "seendate", "url", "domain")} for item in items)
            if len(items) < GDELT_LIMIT:
                continue
            # GDELT has no paging. After a full response, continue from its last item if it is sorted, or else halve.
            times = [datetime.strptime(str(item["seendate"]), GDELT_TIME_FORMAT).replace(tzinfo=UTC) for item in items]
            if times == sorted(times) and start < times[-1] <= end:
                spans.append((times[-1], end))
            elif end - start > GDELT_SHORTEST_SPAN:
                middle = start + (end - start) // 2 // SECOND * SECOND
                spans += [(middle, end), (start, middle)]
            else:
                warnings.append(
                    f"{company.ticker}: GDELT gave {GDELT_LIMIT} items for an hour of {start.date()}, and cut the rest."
                )

    def _articles(self, company: NewsTopic, start: datetime, end: datetime) -> list[Record]:
        name = " ".join(re.sub(r'["()]| USD$', " ", company.name).split())
        # GDELT refuses a short phrase, and a word with punctuation outside quotes.
        subject = name if re.fullmatch(r"[^\W\d]\w{2,}", name) else f'"{name}"' if len(name) > 4 else f'"{name} stock"'
        answer = self._service.get(
            query=f"{subject} {MARKET_WORDS} sourcelang:english",
            mode="artlist",
            format="json",
            sort="dateasc",
            maxrecords=GDELT_LIMIT,
            startdatetime=f"{start - SECOND:%Y%m%d%H%M%S}",  # GDELT excludes both ends.
            enddatetime=f"{end + SECOND:%Y%m%d%H%M%S}",
        )
        return list_of_news(self.name, answer.get("articles", []) if isinstance(answer, dict) else answer)


ARCHIVES: dict[str, Any] = {"alpaca": Alpaca, "finnhub": Finnhub, "alphavantage": AlphaVantage, "gdelt": Gdelt}
"""The class of each news service, which is built with the values of its `keys`."""
CHOICES = ("auto", *ARCHIVES, "yahoo", "none")


def open_archive(choice: str) -> Archive | None:
    """Return the chosen news service, or None for `yahoo` and `none`. `auto` picks the first with keys, or GDELT."""
    if choice not in CHOICES:
        raise ConfigError(f"--news is one of {', '.join(CHOICES)}, not {choice!r}.")
    load_keys()
    for name, kind in ARCHIVES.items():
        keys = [read_key(key) for key in kind.keys]
        if choice == name or (choice == "auto" and (any(keys) or not keys)):
            if not all(keys):
                raise ConfigError(f"News from {name} needs {' and '.join(kind.keys)} in the environment or in .env.")
            archive: Archive = kind(*keys)
            return archive
    return None


def _halves(first: date, last: date) -> tuple[tuple[date, date], tuple[date, date]]:
    """Split a span of days in two, for a service whose reply to the whole span was full and so may be cut."""
    middle = first + (last - first) // 2
    return (first, middle), (middle + timedelta(days=1), last)
