"""The engine: it shows a strategy each moment in turn, and keeps the positions that follow from its signals."""

import json
from datetime import UTC, date, datetime
from itertools import pairwise

from memtrader.engine.plan import Plan
from memtrader.engine.steps import Step, steps_of
from memtrader.journal.records import Start, StepRecord, TickerRecord
from memtrader.llm.session import ModelSession
from memtrader.market.view import MarketView, Timeline
from memtrader.rules import Rules
from memtrader.strategy.calling import signal_for, signals_of, state_of
from memtrader.strategy.day import Account, Day, ReadsAhead, Strategy
from memtrader.strategy.services import Services
from memtrader.strategy.signal import Signal


class Engine:
    """If a step raises, it is left halfway through, and must be made anew from the journal."""

    def __init__(self, plan: Plan, rules: Rules, strategy: Strategy, models: ModelSession, start: Start) -> None:
        self._plan, self._rules, self._strategy = plan, rules, strategy
        self._services, self.checkpoint = Services(models, start.banks), start.checkpoint
        self._timelines = {
            h.ticker: Timeline(
                h, rules.protocol.moment, plan.first_days.get(h.ticker, plan.days[0]), start.pasts.get(h.ticker)
            )
            for h in filter(None, (*plan.histories.values(), plan.benchmark))
        }
        self._last_days = {ticker: past.last_day for ticker, past in start.pasts.items()}
        self.steps = steps_of(plan.days_of, self._timelines)
        self._following = dict(pairwise(self.steps))

    def run(self, step: Step) -> StepRecord:
        day = self._open(step)
        signals = signals_of(self._strategy, day)
        activity = self._services.end()
        self.checkpoint.state = state_of(self._strategy, day)
        self.checkpoint.reads_documents |= bool(activity.read)
        for ticker in sorted(signals.keys() - step.tickers):
            self.checkpoint.warn(f"{ticker} got signals while it was not in day.tickers, and those were ignored.")
        decisions = {ticker: self._act(day, ticker, signal_for(ticker, signals, activity)) for ticker in step.tickers}
        return StepRecord(step.day, not day.warming_up, decisions, activity)

    def _open(self, step: Step) -> Day:
        plan, positions = self._plan, self.checkpoint.positions
        for ticker in step.tickers:
            if (self._last_days.get(ticker) or date.min) < plan.start <= step.day:  # The warm-up was on paper.
                positions[ticker] = 0
            self._last_days[ticker] = step.day
        if isinstance(self._strategy, ReadsAhead) and (following := self._following.get(step)):
            self._strategy.read_ahead([MarketView(self._timelines[t], following.now) for t in following.tickers])
        self._services.begin(step.tickers)
        return Day(
            date=step.day,
            now=step.now,
            tickers=step.tickers,
            benchmark=plan.origin.benchmark if plan.origin.benchmark in self._timelines else None,
            warming_up=step.day < plan.start,
            account=Account({ticker: positions.get(ticker, 0) for ticker in plan.histories}),
            state=json.loads(self.checkpoint.state),
            _timelines=self._timelines,
            _services=self._services,
        )

    def _act(self, day: Day, ticker: str, signal: Signal) -> TickerRecord:
        positions, failures = self.checkpoint.positions, self.checkpoint.failures
        before = positions.get(ticker, 0)
        positions[ticker] = self._rules.position_after(before, signal.decided, signal.weight)
        failures[ticker] = 0 if signal.decided else failures.get(ticker, 0) + 1
        recorded_at = None if day.date in self._plan.bars[ticker] else datetime.now(UTC).replace(microsecond=0)
        return TickerRecord(day.market(ticker), before, signal, recorded_at)
