"""Keeps the account up to date while a run is in progress. The warm-up trades in a separate, unscored account."""

from datetime import date

from memtrader.backtest.instructions import Instruction
from memtrader.backtest.limits import Limit
from memtrader.backtest.portfolio import Instructions, Portfolio
from memtrader.backtest.sessions import Market, Phase
from memtrader.config import Config
from memtrader.engine.steps import Step
from memtrader.journal.portfolio import portfolio_of
from memtrader.rules import Moment
from memtrader.strategy.day import Account


class RunningAccount:
    def __init__(self, config: Config, market: Market, first_day: date, so_far: Instructions) -> None:
        self._scored, self._warmup = (portfolio_of(config, each) for each in (market, market.before(first_day)))
        self._phase = Phase.CLOSE if config.run.protocol.moment is Moment.CLOSE else Phase.OPEN
        for ticker, instructions in so_far.items():
            for instruction in instructions:
                self.instruct(ticker, instruction)

    def instruct(self, ticker: str, instruction: Instruction) -> None:
        self._of(instruction.day).instruct(ticker, instruction)

    def at(self, step: Step) -> Account:
        """Return the account as it stands when the step's decisions are made."""
        portfolio = self._of(step.day)
        portfolio.advance((step.now, step.day, self._phase))
        holdings, equity = portfolio.ledger.holdings, portfolio.ledger.equity()
        return Account(
            {ticker: portfolio.position(ticker) for ticker in holdings},
            {ticker: holding.value / equity if equity > 0 else 0.0 for ticker, holding in holdings.items()},
            {ticker: h.side * (h.price / h.entry - 1) for ticker, h in holdings.items() if h.shares},
        )

    def limits_before(self, step: Step | None) -> list[Limit]:
        """Return the limits that were hit before the step, or in the whole run if the step is None.

        Every earlier decision must already have been passed to `instruct`.
        """
        self._scored.advance(step and (step.now, step.day, self._phase))
        return self._scored.limits

    def _of(self, day: date) -> Portfolio:
        return self._warmup if day < self._scored.market.start else self._scored
