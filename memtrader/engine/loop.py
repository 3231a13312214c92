"""The engine: it shows a strategy each moment in turn, and hands its signals to the account."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

from memtrader.backtest.limits import Limit
from memtrader.backtest.portfolio import Instructions, Portfolio
from memtrader.backtest.sessions import Instruction, Phase, Turn
from memtrader.config import Config
from memtrader.config.strategies import watched_dataset
from memtrader.engine.plan import NEVER, Plan
from memtrader.engine.steps import Step, steps_of, timelines_of
from memtrader.journal.portfolio import portfolio_of
from memtrader.journal.records import Start, StepRecord, TickerRecord
from memtrader.llm.session import ModelSession
from memtrader.market.documents import Document
from memtrader.market.view import MarketView, Past
from memtrader.results import Notice
from memtrader.rules import Moment, Schedule
from memtrader.strategy.calling import signal_for, signals_of, state_of
from memtrader.strategy.day import Account, Day, ReadsAhead, Strategy
from memtrader.strategy.outside import closed_afterwards
from memtrader.strategy.services import Activity, Services
from memtrader.strategy.signal import Signal
from memtrader.strategy.watching import PEEKED, watching


class RunningAccount:
    """The account of a run in progress. Tickers that warm up together do so in a separate, unscored account."""

    def __init__(self, config: Config, plan: Plan, so_far: Instructions) -> None:
        self._config, self._plan, self.market = config, plan, plan.market()
        self._scored, self._warmups = portfolio_of(config, self.market), dict[frozenset[str], Portfolio]()
        self._phase = Phase.CLOSE if config.run.protocol.moment is Moment.CLOSE else Phase.OPEN
        groups = [plan.turns[0].before if plan.turns else frozenset(plan.histories)]
        groups += [turn.after - turn.before for turn in plan.turns]
        self._joined_with = {ticker: group for group in reversed(groups) for ticker in group}
        for ticker in plan.histories:
            start = plan.start_of(ticker)
            for instruction in so_far.get(ticker, ()):
                self._of(ticker, instruction.day >= start).instruct(ticker, instruction)

    def instruct(self, ticker: str, instruction: Instruction) -> None:
        self._of(ticker, instruction.day >= self._plan.start_of(ticker)).instruct(ticker, instruction)

    def at(self, step: Step) -> Account:
        """Return the account as it stands when the step's decisions are made."""
        portfolio = self._of(step.tickers[0], step.is_scored)
        portfolio.advance((step.now, step.day, self._phase))
        holdings, equity = portfolio.ledger.holdings, portfolio.ledger.equity()
        return Account(
            {ticker: portfolio.position(ticker) for ticker in holdings},
            {ticker: holding.value / equity if equity > 0 else 0.0 for ticker, holding in holdings.items()},
            {ticker: h.side * (h.price / h.entry - 1) for ticker, h in holdings.items() if h.shares},
            frozenset(filter(portfolio.is_locked, holdings)),
        )

    def limits_before(self, step: Step | None) -> list[Limit]:
        """Return the limits that were hit before the step, or in the whole run if the step is None.

        Every earlier decision must already have been passed to `instruct`.
        """
        self._scored.advance(step and (step.now, step.day, self._phase))
        return self._scored.limits

    def _of(self, ticker: str, is_scored: bool) -> Portfolio:
        if is_scored:
            return self._scored
        if (group := self._joined_with[ticker]) not in self._warmups:
            market = self.market
            bars = {t: own[: len(own) - len(market.within[t])] if t in group else [] for t, own in market.bars.items()}
            first = min(self._plan.first_days[t] for t in group)
            turns = [Turn(NEVER, group, group, {})]
            warmup = replace(market, bars=bars, start=first, delistings={}, starts={}, turns=turns)
            self._warmups[group] = portfolio_of(self._config, warmup)
        return self._warmups[group]


class Engine:
    """Runs a strategy step by step. An engine whose step raised is half updated, so make a new one from the journal."""

    def __init__(self, plan: Plan, config: Config, strategy: Strategy, models: ModelSession, start: Start) -> None:
        self._plan, self._strategy, self._instructions = plan, strategy, start.instructions
        self._services, self.checkpoint = Services(models, start.banks), start.checkpoint
        self._edits = start.edits
        self._account = RunningAccount(config, plan, start.instructions)
        self._run, self._watched = config.run, watched_dataset(config)
        self._timelines = timelines_of(plan, config.run, start.pasts)
        self.steps = steps_of(plan, self._timelines)
        self._due = {step: tuple(t for t in step.tickers if self._timelines[t].is_due(step.day)) for step in self.steps}
        self._following = dict(pairwise(step for step in self.steps if self._due[step]))
        self._done = 0

    def run(self, step: Step) -> StepRecord:
        self._done, self.checkpoint.reached = self._done + 1, max(step.day, self.checkpoint.reached or step.day)
        if not (due := self._due[step]):
            return StepRecord(step.day, step.is_scored, {}, Activity(), step.tickers)
        day = self._open(step)
        positions = dict(day.account.positions)
        with watching(self._watched) as peeks:
            signals = signals_of(self._strategy, day)
        if peeks and all(notice.kind != PEEKED for notice in self.checkpoint.notices):
            self.checkpoint.warn(peeks[0])
        activity = self._services.end()
        self.checkpoint.state = state_of(self._strategy, day)
        is_first_read = bool(activity.read) and not self.checkpoint.lists_documents(self._run)
        self.checkpoint.reads_documents |= bool(activity.read)
        for ticker in sorted(signals.keys() - due):
            ignored = f"{ticker} got signals while it was not in day.tickers, and those were ignored."
            self.checkpoint.warn(Notice("strategy", ignored, "not_due", ticker))
        decisions = {t: self._act(day, t, positions[t], signal_for(t, signals, activity)) for t in due}
        listing = self.checkpoint.lists_documents(self._run)
        unlisted = timelines_of(self._plan, self._run, {}) if is_first_read else {}
        return StepRecord(step.day, not day.warming_up, decisions, activity, step.tickers, listing, unlisted)

    def pasts(self) -> dict[str, Past]:
        """Return the progress of each ticker that has made any in this engine's steps, from which another can go on."""
        done, is_listed = self.steps[: self._done], self.checkpoint.lists_documents(self._run)
        decided = {ticker: step for step in done for ticker in self._due[step]}
        passed = {t: step for step in done for t in step.tickers} if self._run.schedule is Schedule.NEWS else decided
        pasts = {}
        for ticker, step in passed.items():
            timeline = self._timelines[ticker]
            read = timeline.delivered(decided[ticker].now) if is_listed and ticker in decided else timeline.past.read
            pasts[ticker] = Past(step.day, read, is_listed)
        return pasts

    def trial(
        self, step: Step, strategy: Strategy, models: ModelSession, ticker: str, rewrite: Callable[[Document], Document]
    ) -> Signal:
        """Return what a new instance of the strategy would decide next, on rewritten documents. Nothing is kept."""
        day, services = self._open(step), self._services.copy(models)
        services.begin(day.tickers)
        timelines = self._timelines | {ticker: self._timelines[ticker].rewritten(rewrite)}
        with closed_afterwards(strategy):
            signals = signals_of(strategy, replace(day, _timelines=timelines, _services=services))
        return signal_for(ticker, signals, services.end())

    def readings(self) -> Iterator[Callable[[], object]]:
        """Yield one function for each step, which has the strategy read that step's documents ahead of time."""
        if isinstance(self._strategy, ReadsAhead):
            for step, due in self._due.items():
                yield self._strategy.reading([MarketView(self._timelines[ticker], step.now) for ticker in due])

    @property
    def delisted(self) -> list[str]:
        return sorted(self._account.market.delisted)

    def limits(self) -> list[Limit]:
        """Return every portfolio limit that was hit before the next step."""
        return self._account.limits_before(self.steps[self._done] if self._done < len(self.steps) else None)

    def _open(self, step: Step) -> Day:
        plan = self._plan
        if isinstance(self._strategy, ReadsAhead) and (following := self._following.get(step)):
            self._strategy.read_ahead([MarketView(self._timelines[t], following.now) for t in self._due[following]])
        self._services.begin(self._due[step])
        self._apply_edits(step)
        return Day(
            date=step.day,
            now=step.now,
            tickers=self._due[step],
            benchmark=plan.origin.benchmark if plan.origin.benchmark in self._timelines else None,
            warming_up=not step.is_scored,
            account=self._account.at(step),
            state=json.loads(self.checkpoint.state),
            _timelines=self._timelines,
            _services=self._services,
        )

    def _apply_edits(self, step: Step) -> None:
        waiting = [e for e in self._edits if e.after < step.day and e.number not in self.checkpoint.edits_applied]
        for ticker in self._due[step] if waiting else ():
            edits = [edit for edit in waiting if edit.ticker == ticker]
            self._services.apply(edits, MarketView(self._timelines[ticker], step.now).day_number)
            self.checkpoint.edits_applied += [edit.number for edit in edits]

    def _act(self, day: Day, ticker: str, position: int, signal: Signal) -> TickerRecord:
        instruction = Instruction(day.date, signal.decided, signal.conviction, signal.weight, signal.volatility)
        self._account.instruct(ticker, instruction)
        self._instructions.setdefault(ticker, []).append(instruction)
        failures = self.checkpoint.failures
        failures[ticker] = 0 if signal.decided else failures.get(ticker, 0) + 1
        recorded_at = None if day.date in self._plan.bars[ticker] else datetime.now(UTC).replace(microsecond=0)
        return TickerRecord(day.market(ticker), position, signal, recorded_at)
