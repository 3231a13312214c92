"""Reads the journal's bars, from which the outcome of any decision is worked out."""

from bisect import bisect_left
from datetime import date

from memtrader.journal.database import Journal
from memtrader.journal.portfolio import read_bars
from memtrader.market.outcomes import Move, move_after
from memtrader.market.prices import Bar
from memtrader.rules import Schedule


class Prices:
    """A run's prices, with each ticker's bars read on first use and adjusted to one continuous series."""

    def __init__(self, journal: Journal) -> None:
        manifest = journal.manifest()
        self._journal, self.config, self._benchmark = journal, manifest.config, manifest.origin.benchmark
        self.rules, self.earlier_release = manifest.config.rules, manifest.earlier_release
        self._bars: dict[str, list[Bar]] = {}
        self._days: dict[str, list[date]] = {}

    def bars(self, ticker: str) -> list[Bar]:
        if ticker not in self._bars:
            self._bars[ticker] = read_bars(self._journal, ticker)
        return self._bars[ticker]

    def fill(self, ticker: str, day: str) -> int:
        """Return the index of the bar in which that day's decision is filled."""
        if ticker not in self._days:
            self._days[ticker] = [bar.day for bar in self.bars(ticker)]
        return bisect_left(self._days[ticker], date.fromisoformat(day))

    def span(self, ticker: str, day: str) -> int | None:
        """Return the number of bars from that day's decision to the next, or None while there is no next."""
        if self.config.run.schedule is Schedule.DAILY:
            return 1
        ((following,),) = self._journal.rows("SELECT min(date) FROM days WHERE ticker = ? AND date > ?", ticker, day)
        return max(1, self.fill(ticker, following) - self.fill(ticker, day)) if following else None

    def move(self, ticker: str, day: str, horizon: int = 1) -> Move | None:
        """Return the move from that day's fill over the horizon, or up to the next decision's fill if that is later."""
        index = self.bars(self._benchmark) if self._benchmark and self._benchmark != ticker else []
        span = self.span(ticker, day)
        return (
            move_after(self.bars(ticker), self.fill(ticker, day), max(span, horizon), index, self.rules)
            if span
            else None
        )
