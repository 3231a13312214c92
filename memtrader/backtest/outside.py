"""Lines up another tool's decisions with a dataset's bars, so that none fills before it was made."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

from memtrader.backtest.baselines import follow, trends
from memtrader.backtest.decisions_file import DecisionRow
from memtrader.backtest.scoring import ScoringInput
from memtrader.errors import DataError
from memtrader.market.calendar import Calendar
from memtrader.market.dataset import Dataset
from memtrader.market.prices import price_warnings
from memtrader.results import notices
from memtrader.rules import Action, Moment, Protocol
from memtrader.tables.dates import with_zone


@dataclass(frozen=True)
class OutsideDecisions:
    signals: Mapping[str, Sequence[DecisionRow]]
    dataset: Dataset
    protocol: Protocol
    assumed: Moment
    """When in its day a decision counts as made, unless its row says otherwise."""

    def evidence(self, start: date | None, end: date | None) -> ScoringInput:
        """The window defaults to the first and last decisions."""
        dataset = self.dataset
        placed = {ticker: self._place(ticker) for ticker in self.signals}
        days = [day for pairs in placed.values() for day, _ in pairs if day]
        if not days:
            raise DataError(f"{dataset.folder} has no prices for the dates of these decisions.")
        first, last = start or min(days), end or max(days)
        # A file may hold only its trades, so a window after the last of them can still have a position to score.
        if first > last or min(days) > last:
            raise DataError(f"The file has no decision in that window. Its own run from {min(days)} to {max(days)}.")
        benchmark = dataset.benchmark(list(placed))
        bars = {t: [bar for bar in dataset.bars(t) if first <= bar.day <= last] for t in [*placed, benchmark] if t}
        if not any(bars[ticker] for ticker in placed):
            raise DataError(f"{dataset.folder} has no prices for these decisions from {first} to {last}.")
        actions, warnings = {}, []
        for ticker, pairs in placed.items():
            within = [(day, signal) for day, signal in pairs if first <= (day or signal.day) <= last]
            actions[ticker] = self._last_words([(day, signal) for day, signal in pairs if day and day <= last])
            dataset.check_daily(ticker, first, last)
            problems = {
                "decision(s) lie outside the prices and are left out": [s.day for day, s in pairs if not day],
                "decision(s) were made after their day's fill or on a day with no bar, and take the next fill": [
                    signal.day for day, signal in within if day and day != signal.day
                ],
                "day(s) have no decision and hold": [b.day for b in bars[ticker] if b.day not in actions[ticker]],
            }
            found = (f"{ticker}: {len(at)} {what}, first on {min(at)}." for what, at in problems.items() if at)
            warnings += notices("decisions", found)
            warnings += notices("prices", price_warnings(ticker, bars[ticker], dataset.calendar(ticker).days))
        periods, fictional = dataset.periods_per_year(list(actions)), dataset.settings.fictional
        warnings = [*notices("dataset", dataset.warnings), *warnings, *notices("decisions", self._caveats())]
        momentum = {ticker: follow(trends(dataset.bars(ticker), self._moment)) for ticker in actions}
        since = min(first, *days)
        momentum = {t: {day: a for day, a in own.items() if since <= day <= last} for t, own in momentum.items()}
        market, delistings = (bars, benchmark, periods, fictional), {t: dataset.delisting(t) for t in actions}
        baselines = {"momentum": momentum}
        return ScoringInput(actions, self._moment, *market, warnings, baselines, start=first, delistings=delistings)

    @property
    def _all(self) -> list[DecisionRow]:
        return [signal for signals in self.signals.values() for signal in signals]

    @property
    def _moment(self) -> Moment:
        """Decisions that say when they were made are filed under the day of their fill."""
        return self.protocol.moment if any(signal.made_at for signal in self._all) else self.assumed

    def _place(self, ticker: str) -> list[tuple[date | None, DecisionRow]]:
        """Each decision, in order of time, with the first day whose fill it is in time for."""
        calendar, days = self.dataset.calendar(ticker), [bar.day for bar in self.dataset.bars(ticker)]
        opens, closes = zip(*map(calendar.hours, days), strict=True)
        fills = closes if self.protocol is Protocol.FINLLM else opens
        if self.protocol is Protocol.REALISTIC and self._moment is Moment.CLOSE:
            fills = (*opens[1:], datetime.max.replace(tzinfo=UTC))
        timed = sorted(((self._made(s, calendar), s) for s in self.signals[ticker]), key=lambda pair: pair[0])
        slots = [*days, None]
        return [(slots[bisect_left(fills, made)] if days[0] <= s.day <= days[-1] else None, s) for made, s in timed]

    def _made(self, signal: DecisionRow, calendar: Calendar) -> datetime:
        zone = self.dataset.settings.timezone
        if signal.made_at:
            return with_zone(signal.made_at, zone)
        assumed = calendar.midnight(signal.day)
        if self.assumed is Moment.CLOSE:
            assumed = calendar.known_by(signal.day, Moment.CLOSE)
        # Daily rows often carry the time at which their bar began, so a stamp can delay a decision but not hasten it.
        return max(assumed, with_zone(signal.stamp, zone)) if signal.stamp else assumed

    def _last_words(self, placed: Sequence[tuple[date | None, DecisionRow]]) -> dict[date, Action | None]:
        """Of several decisions for one fill the last counts, except that under `realistic` a hold undoes nothing."""
        actions: dict[date, Action | None] = {}
        for day, signal in placed:
            keeps = self.protocol is Protocol.REALISTIC and signal.action in (Action.HOLD, None)
            if day and not (keeps and day in actions):
                actions[day] = signal.action
        return actions

    def _caveats(self) -> list[str]:
        caveats = []
        if unused := sorted({heading for signal in self._all for heading in signal.unused}):
            caveats.append(
                f"The column(s) {', '.join(unused)} are not used: each ticker has an equal share of the cash, and a "
                "decision trades all of it at the market's price."
            )
        if self.protocol is Protocol.REALISTIC and any(signal.is_zero for signal in self._all):
            caveats.append(
                "0 is read as hold, which keeps the position under the realistic protocol. If it means no position, "
                "use --protocol finllm."
            )
        times = [moment for signal in self._all if (moment := signal.made_at or signal.stamp)]
        if not self.dataset.settings.timezone and any(moment.tzinfo is None for moment in times):
            caveats.append("Times with no zone are read as UTC-12, the latest there is; set timezone in dataset.toml.")
        return caveats
