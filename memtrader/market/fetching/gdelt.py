"""Fetches past headlines from GDELT's DOC 2.0 API, which needs no key."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta

from memtrader.market.fetching.news import NewsTopic
from memtrader.market.fetching.web import Pace, Service, list_of_news
from memtrader.tables.cells import Record

LIMIT = 250
SHORTEST = timedelta(hours=1)
SECOND = timedelta(seconds=1)
MARKET_WORDS = "(stock OR shares OR earnings OR revenue OR investors)"
SEEN = "%Y%m%dT%H%M%SZ"


class Gdelt:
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
            if len(items) < LIMIT:
                continue
            # GDELT has no paging. After a full response, continue from its last item if it is sorted, or else halve.
            times = [datetime.strptime(str(item["seendate"]), SEEN).replace(tzinfo=UTC) for item in items]
            if times == sorted(times) and start < times[-1] <= end:
                spans.append((times[-1], end))
            elif end - start > SHORTEST:
                middle = start + (end - start) // 2 // SECOND * SECOND
                spans += [(middle, end), (start, middle)]
            else:
                warnings.append(
                    f"{company.ticker}: GDELT gave {LIMIT} items for an hour of {start.date()}, and cut the rest."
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
            maxrecords=LIMIT,
            startdatetime=f"{start - SECOND:%Y%m%d%H%M%S}",  # GDELT excludes both ends.
            enddatetime=f"{end + SECOND:%Y%m%d%H%M%S}",
        )
        return list_of_news(self.name, answer.get("articles", []) if isinstance(answer, dict) else answer)
