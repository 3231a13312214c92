"""When each ticker may be traded, such as while it was in an index."""

from dataclasses import dataclass
from datetime import date

Span = tuple[date, date]
"""Both days are inside it."""


@dataclass(frozen=True)
class Universe:
    spans: dict[str, list[Span]] | None = None
    """By ticker. Without any, every ticker may always be traded."""

    @property
    def is_known(self) -> bool:
        return self.spans is not None

    def has(self, ticker: str, day: date) -> bool:
        return self.spans is None or any(first <= day <= last for first, last in self.spans.get(ticker, ()))

    def of(self, tickers: list[str]) -> "Universe":
        return self if self.spans is None else Universe({ticker: self.spans.get(ticker, []) for ticker in tickers})
