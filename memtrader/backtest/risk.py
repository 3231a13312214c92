"""Estimates recent volatility for position sizing, using only the price bars that have already closed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import pairwise
from statistics import fmean

from memtrader.backtest.sessions import Market
from memtrader.market.volatility import FEWEST_RETURNS, LEAST_VOLATILITY, VOLATILITY_DAYS, volatility_of


class Risk:
    def __init__(self, market: Market) -> None:
        self._market = market
        self._complete = {ticker: len(bars) - len(market.within[ticker]) for ticker, bars in market.bars.items()}

    def complete(self, tickers: Iterable[str]) -> None:
        """Record that one more bar has closed for each of these tickers."""
        for ticker in tickers:
            self._complete[ticker] += 1

    def volatility(self, ticker: str) -> float | None:
        """Return the ticker's recent daily volatility, or None if its price history is too short."""
        return volatility_of(list(self._returns(ticker).values()))

    def yearly_volatility(self, weights: Mapping[str, float]) -> float | None:
        """Return the recent annualized volatility of a portfolio with these weights, or None with too few bars."""
        together: dict[date, float] = defaultdict(float)
        for ticker, weight in weights.items():
            for day, change in self._returns(ticker).items():
                together[day] += weight * change
        if len(together) < FEWEST_RETURNS:
            return None
        daily = math.sqrt(fmean(together[day] ** 2 for day in sorted(together)[-VOLATILITY_DAYS:]))
        least = LEAST_VOLATILITY * max(map(abs, weights.values()))
        return max(daily, least) * math.sqrt(self._market.periods_per_year)

    def _returns(self, ticker: str) -> dict[date, float]:
        end = self._complete[ticker]
        bars = self._market.bars[ticker][max(0, end - VOLATILITY_DAYS - 1) : end]
        return {bar.day: bar.close / before.close - 1 for before, bar in pairwise(bars)}
