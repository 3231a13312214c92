"""The journal's bars, from which the outcome of any decision is worked out."""

from bisect import bisect_left
from datetime import date

from memtrader.journal.database import Journal
from memtrader.market.outcomes import Held, held_from
from memtrader.market.prices import Bar


class Prices:
    """Each ticker's bars as one series, read when they are first needed."""

    def __init__(self, journal: Journal) -> None:
        manifest = journal.manifest()
        self._journal, self.config, self._benchmark = journal, manifest.config, manifest.origin.benchmark
        self.rules = manifest.config.rules
        self._bars: dict[str, list[Bar]] = {}

    def bars(self, ticker: str) -> list[Bar]:
        if ticker not in self._bars:
            scaled = self._journal.bars(ticker)
            self._bars[ticker] = [Bar(b.day, b.open and b.open * scale, b.close * scale) for b, scale in scaled]
        return self._bars[ticker]

    def fill(self, ticker: str, day: str) -> int:
        """The position of the bar in which that day's decision fills."""
        return bisect_left(self.bars(ticker), date.fromisoformat(day), key=lambda bar: bar.day)

    def held(self, ticker: str, day: str) -> Held | None:
        index = self.bars(self._benchmark) if self._benchmark and self._benchmark != ticker else []
        return held_from(self.bars(ticker), self.fill(ticker, day), index, self.rules)
