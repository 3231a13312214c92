"""Simulates one strategy's account over a window, values it in Backtrader, and computes its returns and metrics."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import pairwise

import numpy as np

from memtrader.backtest.broker import execute
from memtrader.backtest.config import PortfolioConfig
from memtrader.backtest.ledger import RoundTrip, Sleeve, Terms, round_trips
from memtrader.backtest.metrics import Metrics, by_finllm_formulas, from_equity
from memtrader.backtest.portfolio import Instructions, Portfolio, Records
from memtrader.backtest.sessions import Market
from memtrader.rules import Moment, Protocol
from memtrader.stats.bootstrap import Series


@dataclass
class Book:
    market: Market
    terms: Terms
    config: PortfolioConfig
    made_at: Moment
    instructions: Instructions
    in_backtrader: bool = False
    """Whether the equity is computed by Backtrader. If not, it comes straight from the ledger."""

    @cached_property
    def portfolio(self) -> Portfolio:
        needs_sides = self.in_backtrader or self.terms.rules.protocol is Protocol.FINLLM
        return self._followed(self.terms, Records.CLOSES | (Records.SIDES if needs_sides else Records.NONE))

    @property
    def sleeves(self) -> dict[str, Sleeve]:
        return self.portfolio.ledger.sleeves

    @cached_property
    def trips(self) -> dict[str, list[RoundTrip]]:
        return {t: list(round_trips(t, sleeve, self.market.within[t])) for t, sleeve in self.sleeves.items()}

    @cached_property
    def equity(self) -> list[float]:
        """The equity curve: the starting cash, followed by the account's value at each close."""
        if self.in_backtrader:
            return [self.terms.cash, *execute(self.market, self.portfolio.ledger).equity.values()]
        return list(np.sum([[sleeve.cash, *sleeve.equity.values()] for sleeve in self.sleeves.values()], axis=0))

    @property
    def is_all_in(self) -> bool:
        """Whether each position uses all of its ticker's share of the cash, with no pooling or scaling."""
        config, has_other_rules = self.config, any(turn.earlier_rules for turn in self.market.turns)
        is_scaled = config.max_weight or config.target_volatility or config.max_gross < 1
        return not (self.portfolio.is_pooled or is_scaled or has_other_rules)

    def growth_at(self, fee: float) -> float:
        """Return the final value of one unit of starting cash, had every trade cost the fraction `fee`."""
        terms = replace(self.terms, fee=fee)
        portfolio = self.portfolio if terms == self.terms else self._followed(terms, Records.NONE)
        return portfolio.ledger.equity() / terms.cash

    def exposures(self) -> Mapping[str, Mapping[date, float]]:
        """Return each ticker's signed position after each day's fill, where 1 is an equal share of the account."""
        if self.in_backtrader and self.is_all_in and self.config == PortfolioConfig() and not self.market.turns:
            return {ticker: self.portfolio.sides[ticker] for ticker in self.sleeves}
        count, weights = len(self.sleeves), self._followed(self.terms, Records.WEIGHTS).weights
        return {t: {day: count * weight for day, weight in weights[t].items()} for t in self.sleeves}

    def returns(self, by_formulas: bool, ticker: str | None = None) -> Series:
        """Compute daily returns. `by_formulas` gives FinLLM's log return on the side held, averaged over tickers."""
        if not by_formulas:
            equity = np.array(self.equity)
            return np.asarray(np.diff(equity) / np.where(equity[:-1] > 0, equity[:-1], np.inf))
        tickers, totals = [ticker] if ticker else list(self.sleeves), dict.fromkeys(self.market.days, 0.0)
        for name in tickers:
            for before, bar in pairwise(self.market.within[name]):
                totals[bar.day] += self.portfolio.sides[name].get(before.day, 0) * math.log(bar.close / before.close)
        return np.array([total / len(tickers) for total in totals.values()][1:])

    def metrics(self, by_formulas: bool, ticker: str | None = None) -> Metrics:
        """Compute the metrics of the account, or of one ticker.

        When cash is pooled, a ticker's gains and losses are measured against the whole starting cash.
        """
        tickers, periods = [ticker] if ticker else list(self.sleeves), self.market.periods_per_year
        sleeves, trips = [self.sleeves[t] for t in tickers], [trip for t in tickers for trip in self.trips[t]]
        curve = self.equity
        if ticker and not self.portfolio.is_pooled and (own := sleeves[0].curve())[0] > 0:
            curve = own
        elif ticker:
            curve = [
                self.terms.cash - sleeves[0].cash + each for each in (sleeves[0].cash, *sleeves[0].equity.values())
            ]
        account = from_equity(curve, sleeves, trips, periods, self.terms.interest, self.is_all_in)
        return by_finllm_formulas(account, self.returns(True, ticker).tolist(), periods) if by_formulas else account

    def _followed(self, terms: Terms, records: Records) -> Portfolio:
        return Portfolio(self.market, terms, self.config, self.made_at, True, records).follow(self.instructions)
