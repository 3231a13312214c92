"""Aligns another tool's decisions with a dataset's price bars, so that no decision fills before it was made."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property

from memtrader.backtest.decisions_file import DecisionRow, DecisionsFile
from memtrader.backtest.scoring import ScoringInput, follow, trends
from memtrader.backtest.sessions import Instruction, Market
from memtrader.errors import DataError
from memtrader.market.calendar import Calendar
from memtrader.market.dataset import Dataset
from memtrader.market.prices import price_warnings
from memtrader.results import Notice, notices
from memtrader.rules import Action, Moment, Protocol, Rules
from memtrader.tables.dates import with_zone


@dataclass(frozen=True)
class OutsideDecisions:
    file: DecisionsFile
    dataset: Dataset
    protocol: Protocol
    assumed: Moment
    """The time of day at which a decision is assumed to have been made, if its row does not say."""

    def evidence(self, start: date | None, end: date | None) -> ScoringInput:
        """Gather the input for scoring these decisions. The window defaults to the dates that they span."""
        dataset = self.dataset
        placed = {ticker: self._place(ticker) for ticker in self.file.rows}
        days = [day for pairs in placed.values() for day, _ in pairs if day]
        if not days:
            raise DataError(f"{dataset.folder} has no prices for the dates of these decisions.")
        first, last = start or min(days), end or max(days)
        # A file may hold only its trades, so a window after the last of them can still have a position to score.
        if first > last or min(days) > last:
            raise DataError(f"The file has no decision in that window. Its own run from {min(days)} to {max(days)}.")
        benchmark = dataset.benchmark(list(placed))
        market = self._market(first, last, since := min(first, *days))
        if not market.days:
            raise DataError(f"{dataset.folder} has no prices for these decisions from {first} to {last}.")
        actions, warnings = {}, []
        hold = "hold, which under finllm means no position" if self.protocol is Protocol.FINLLM else "hold"
        for ticker, pairs in placed.items():
            within = [(day, row) for day, row in pairs if first <= (day or row.day) <= last]
            actions[ticker] = self._instructions([(day, row) for day, row in pairs if day and day <= last])
            dataset.check_daily(ticker, first, last)
            inside = {bar.day for bar in market.within[ticker] if dataset.universe.has(ticker, bar.day)}
            undecided = list(inside - {each.day for each in actions[ticker]})
            problems = {
                "decision(s) lie outside the prices and are left out": [s.day for day, s in pairs if not day],
                "decision(s) were made after their day's fill or on a day with no bar, and take the next fill": [
                    row.day for day, row in within if day and day != row.day
                ],
                "decision(s) lie outside its spans in universe.csv and are not followed": [
                    day for day, _ in within if day and not dataset.universe.has(ticker, day)
                ],
                f"day(s) have no decision and {hold}": [] if self.file.is_weights else undecided,
            }
            warnings += [
                Notice("decisions", f"{ticker}: {len(at)} {what}, first on {min(at)}.", what, ticker, len(at))
                for what, at in problems.items()
                if at
            ]
            warnings += price_warnings(ticker, market.within[ticker], dataset.calendar(ticker).days)
        is_next_open = self._moment is Moment.CLOSE and self.protocol is Protocol.REALISTIC
        if self.file.is_weights and is_next_open and not end and any(dataset.bars(t)[-1].day > last for t in placed):
            unfilled = f"The rows of {last} fill at the next open, after the window. Pass a later --end to trade them."
            warnings.append(Notice("decisions", unfilled))
        warnings = [*dataset.notices, *warnings, *notices("decisions", self._caveats())]
        warnings += notices("survivorship", dataset.survivorship(actions, first, last))
        momentum = {ticker: follow(trends(dataset.bars(ticker), self._moment)) for ticker in actions}
        momentum = {t: [each for each in own if since <= each.day <= last] for t, own in momentum.items()}
        return ScoringInput(
            actions,
            self._moment,
            market,
            (benchmark, dataset.bars(benchmark)) if benchmark else None,
            dataset.settings.fictional,
            warnings,
            {"momentum": momentum},
            is_daily=not self.file.is_weights,
        )

    def _market(self, first: date, last: date, since: date) -> Market:
        dataset, tickers = self.dataset, list(self.file.rows)
        bars = {ticker: [bar for bar in dataset.bars(ticker) if bar.day <= last] for ticker in tickers}
        calendars = {ticker: dataset.calendar(ticker) for ticker in tickers}
        hours = {t: {bar.day: calendars[t].hours(bar.day) for bar in bars[t] if bar.day >= since} for t in tickers}
        delistings = {ticker: dataset.delisting(ticker) for ticker in tickers}
        return Market(bars, hours, first, delistings, dataset.periods_per_year(tickers), universe=dataset.universe)

    @property
    def _all(self) -> list[DecisionRow]:
        return [row for rows in self.file.rows.values() for row in rows]

    @property
    def _moment(self) -> Moment:
        """The time of day at which scoring treats the decisions as made.

        If rows give `made_at`, the protocol's own moment is used, because each row is then dated by the day of its
        fill.
        """
        return self.protocol.moment if any(row.made_at for row in self._all) else self.assumed

    def _place(self, ticker: str) -> list[tuple[date | None, DecisionRow]]:
        """Pair each row, in time order, with the first trading day that it is in time for, if the prices have one."""
        calendar, days = self.dataset.calendar(ticker), [bar.day for bar in self.dataset.bars(ticker)]
        opens, closes = zip(*map(calendar.hours, days), strict=True)
        fills = closes if self.protocol is Protocol.FINLLM else opens
        if self.protocol is Protocol.REALISTIC and self._moment is Moment.CLOSE:
            fills = (*opens[1:], datetime.max.replace(tzinfo=UTC))
        timed = sorted(((self._made(s, calendar), s) for s in self.file.rows[ticker]), key=lambda pair: pair[0])
        slots = [*days, None]
        return [(slots[bisect_left(fills, made)] if days[0] <= s.day <= days[-1] else None, s) for made, s in timed]

    def _made(self, row: DecisionRow, calendar: Calendar) -> datetime:
        zone = self.dataset.settings.timezone
        if row.made_at:
            return with_zone(row.made_at, zone)
        assumed = calendar.midnight(row.day)
        if self.assumed is Moment.CLOSE:
            assumed = calendar.known_by(row.day, Moment.CLOSE)
        # Daily rows often carry the time at which their bar began, so a timestamp may only make a decision later.
        return max(assumed, with_zone(row.stamp, zone)) if row.stamp else assumed

    @cached_property
    def has_shorts(self) -> bool:
        """Whether the file asks for a short position, by a word such as "short" or by a negative weight."""
        return any(row.stated.side == -1 or (row.weight or 0) < 0 for row in self._all)

    def _instructions(self, placed: Sequence[tuple[date, DecisionRow]]) -> list[Instruction]:
        """Return one instruction for each day. The day's last row wins, unless it is a hold under `realistic`."""
        instructions: dict[date, Instruction] = {}
        side = 0
        for day, row in placed:
            action, weight = row.stated.action, 0.0 if row.stated.side == 0 else row.weight
            # In a file that says "short" explicitly, "sell" only closes a long, just as "cover" only closes a short.
            is_sale = self.has_shorts and action is Action.SELL and row.stated.side is None and weight is None
            if is_sale or (row.stated.side, action) == (0, Action.BUY):
                action, weight = (Action.HOLD, None) if side == (-1 if is_sale else 1) else (action, 0.0)
            side = Rules(self.protocol, allow_short=True).position_after(side, action, weight)
            keeps = self.protocol is Protocol.REALISTIC and action in (Action.HOLD, None) and weight is None
            if not (keeps and day in instructions):
                instructions[day] = Instruction(day, action, row.stated.conviction, weight, reason=row.reason)
        return list(instructions.values())

    def _caveats(self) -> list[str]:
        caveats = []
        if unused := self.file.unused:
            caveats.append(
                f"The column(s) {', '.join(unused)} are not used: the portfolio's rules size each decision, which "
                "trades at the market's price. If one holds target weights, pass --column weight=HEADING."
            )
        if unread := self.file.unread:
            caveats.append(f"{len(unread)} verdict(s) name no one choice and count as failed, first {unread[0]}.")
        if self.protocol is Protocol.REALISTIC and any(row.is_zero for row in self._all):
            caveats.append(
                "0 is read as hold, which keeps the position under the realistic protocol. If it means no position, "
                "use --protocol finllm."
            )
        times = [moment for row in self._all if (moment := row.made_at or row.stamp)]
        if not self.dataset.settings.timezone and any(moment.tzinfo is None for moment in times):
            caveats.append("Times with no zone are read as UTC-12, the latest there is; set timezone in dataset.toml.")
        return caveats
