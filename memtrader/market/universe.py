"""A universe says when each ticker may be traded, such as while it was a member of an index."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

Span = tuple[date, date]
"""A period's first and last day, both inclusive."""


@dataclass(frozen=True)
class Universe:
    spans: dict[str, list[Span]] | None = None
    """The periods in which each ticker may be traded. None means that every ticker may always be traded."""
    absences: dict[str, list[Span]] = field(default_factory=dict)
    """The periods for which the user has dropped a ticker from a live run."""
    live_since: date = date.max
    """The day after which a run has decided ahead of its bars.

    From then on, a ticker that leaves is sold at the next open, since nobody could have been told of an earlier sale.
    """

    @property
    def is_known(self) -> bool:
        return self.spans is not None

    def has(self, ticker: str, day: date) -> bool:
        if self.spans is None and not self.absences:
            return True
        return self.lists(ticker, day) and not self._is_dropped(ticker, day)

    def lists(self, ticker: str, day: date) -> bool:
        """Tell whether the dataset lets the ticker be traded, even if the user has dropped it."""
        return self.spans is None or any(first <= day <= last for first, last in self.spans.get(ticker, ()))

    def sells_at_open(self, ticker: str, day: date) -> bool:
        return (day > self.live_since and not self.lists(ticker, day)) or self._is_dropped(ticker, day)

    def _is_dropped(self, ticker: str, day: date) -> bool:
        return ticker in self.absences and any(first <= day <= last for first, last in self.absences[ticker])

    def of(self, tickers: list[str]) -> "Universe":
        return self if self.spans is None else Universe({ticker: self.spans.get(ticker, []) for ticker in tickers})

    def followed_by(self, later: "Universe", passed: Mapping[str, date]) -> "Universe":
        """Return this universe up to the day that each ticker has `passed`, and the `later` one afterwards."""
        if self.spans == later.spans:
            return self
        spans = {}
        for ticker, day in passed.items():
            past = [(first, min(last, day)) for first, last in self._spans_of(ticker) if date.min < day >= first]
            after = day + timedelta(days=day > date.min)
            coming = [(max(first, after), last) for first, last in later._spans_of(ticker) if last >= after]
            if past and coming and (past[-1][1], coming[0][0]) == (day, after):
                coming[0] = (past.pop()[0], coming[0][1])
            spans[ticker] = past + coming
        return replace(self, spans=spans)

    def _spans_of(self, ticker: str) -> list[Span]:
        return [(date.min, date.max)] if self.spans is None else sorted(self.spans.get(ticker, ()))
