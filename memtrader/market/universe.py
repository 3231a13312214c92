"""A universe says when each ticker may be traded, such as while it was a member of an index."""

from dataclasses import dataclass
from datetime import date

Span = tuple[date, date]
"""A period's first and last day, both inclusive."""


@dataclass(frozen=True)
class Universe:
    spans: dict[str, list[Span]] | None = None
    """The periods in which each ticker may be traded. None means that every ticker may always be traded."""

    @property
    def is_known(self) -> bool:
        return self.spans is not None

    def has(self, ticker: str, day: date) -> bool:
        return self.spans is None or any(first <= day <= last for first, last in self.spans.get(ticker, ()))

    def of(self, tickers: list[str]) -> "Universe":
        return self if self.spans is None else Universe({ticker: self.spans.get(ticker, []) for ticker in tickers})
