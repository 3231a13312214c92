"""Sizes positions: turns the sides that a strategy wants into weights, and weights into affordable amounts."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from statistics import fmean

from memtrader.backtest.config import PortfolioConfig
from memtrader.backtest.limits import Cap
from memtrader.backtest.sessions import Instruction, Market
from memtrader.market.prices import FEWEST_RETURNS, LEAST_VOLATILITY, VOLATILITY_DAYS, volatility_of

Weights = dict[str, float]
# A change in weight below this is rounding error, and does not count as hitting a limit.
NEGLIGIBLE = 1e-7
# At exactly the limit, rounding would overdraw the cash.
NEARLY_ONE = 1 - 1e-9


class Risk:
    """Estimates recent volatility for position sizing, using only the price bars that have already closed."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self._complete = {ticker: len(bars) - len(market.within[ticker]) for ticker, bars in market.bars.items()}

    def complete(self, tickers: Iterable[str]) -> None:
        """Record that one more bar has closed for each of these tickers."""
        for ticker in tickers:
            self._complete[ticker] += 1

    def volatility(self, ticker: str) -> float | None:
        """Return the ticker's recent daily volatility, or None if its price history is too short."""
        known, closed = self.market.volatilities[ticker], self._complete[ticker]
        if closed not in known:
            known[closed] = volatility_of(list(self._returns(ticker).values()))
        return known[closed]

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
        return max(daily, least) * math.sqrt(self.market.periods_per_year)

    def _returns(self, ticker: str) -> dict[date, float]:
        end = self._complete[ticker]
        bars = self.market.bars[ticker][max(0, end - VOLATILITY_DAYS - 1) : end]
        return {bar.day: bar.close / before.close - 1 for before, bar in pairwise(bars)}


@dataclass(frozen=True)
class Target:
    """The position in one ticker that the decisions so far ask for."""

    side: int = 0
    conviction: float = 1.0
    weight: float | None = None
    """The fraction of the equity that a decision asked for, or None if the portfolio rules size the position."""
    decision: Instruction | None = None
    """The decision that last changed this target."""


def pooled_weights(
    targets: Mapping[str, Target],
    expected: Mapping[str, float | None],
    config: PortfolioConfig,
    risk: Risk,
    share: float,
) -> Weights:
    """Size the targets that name no weight, by dividing what the named weights leave of `share` of the account.

    `expected` holds each ticker's forecast volatility, where its decision gave one.
    """
    sized = {ticker: target for ticker, target in targets.items() if target.side and target.weight is None}
    scores = dict.fromkeys(sized, 1.0)
    if config.sizing == "conviction":
        scores = {ticker: target.conviction for ticker, target in sized.items()}
    elif config.sizing == "volatility":
        known = {ticker: v for ticker in sized if (v := expected.get(ticker) or risk.volatility(ticker))}
        usual = fmean(known.values()) if known else 1.0
        scores = {ticker: 1 / known.get(ticker, usual) for ticker in sized}
    # Convictions that add up to less than one leave the rest in cash.
    total = max(sum(scores.values()), config.sizing == "conviction")
    left = max(0.0, share - sum(abs(target.weight or 0) for target in targets.values()))
    return {ticker: sized[ticker].side * left * score / total for ticker, score in scores.items()}


def limited(weights: Weights, config: PortfolioConfig, volatility: float | None, may_grow: bool) -> dict[Cap, Weights]:
    """Apply each cap in turn, and return the weights after each. `volatility` is that of the uncapped weights."""
    stages: dict[Cap, Weights] = {}
    if config.target_volatility and volatility:
        scale = min(config.target_volatility / volatility, max(1.0, may_grow * config.max_gross / _gross(weights)))
        weights = stages["target_volatility"] = {ticker: weight * scale for ticker, weight in weights.items()}
    if cap := config.max_weight:
        weights = stages["max_weight"] = {ticker: max(-cap, min(cap, weight)) for ticker, weight in weights.items()}
    scale = min(1.0, config.max_gross / _gross(weights))
    return stages | {"max_gross": {ticker: weight * scale for ticker, weight in weights.items()}}


def affordable(
    weights: Weights, held: Mapping[str, float], equity: float, fee: float, max_gross: float, elsewhere: float = 0.0
) -> tuple[Weights, float]:
    """Convert weights to position values that allow for trading fees. Return the values and the equity after fees.

    `elsewhere` is the gross value of positions not being traded. Additions are cut if `max_gross` would be exceeded.
    """
    after, asked = equity, [(weight, held[ticker]) for ticker, weight in weights.items()]
    for _ in range(200):
        sizes, kept, added = [], 0.0, 0.0
        for weight, value in asked:
            wanted = abs(weight) * after
            own = min(wanted, abs(value)) if value * weight > 0 else 0.0
            sizes.append((own, wanted - own))
            kept, added = kept + own, added + wanted - own
        room = max(0.0, max_gross * NEARLY_ONE * after - elsewhere - kept)
        share, values, traded = room / added if added > room else 1.0, [], 0.0
        for (weight, value), (own, more) in zip(asked, sizes, strict=True):
            values.append(math.copysign(own + share * more, weight))
            traded += abs(values[-1] - value)
        before, after = after, equity - fee * traded
        if abs(after - before) <= 1e-14 * equity:
            break
    return dict(zip(weights, values, strict=True)), after


def _gross(weights: Weights) -> float:
    return sum(map(abs, weights.values())) or NEGLIGIBLE
