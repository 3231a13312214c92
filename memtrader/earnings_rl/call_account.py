"""The account that scores every policy and baseline on an earnings call, and their statistics over many calls."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memtrader.backtest.metrics import max_drawdown
from memtrader.earnings_rl.prepared import PreparedCall
from memtrader.earnings_rl.settings import TradingTerms
from memtrader.rules import Action, Rules
from memtrader.stats.bootstrap import STILL

PAPERS_CASH = 10_000


class CallAccount:
    """The cash and shares of one strategy during one earnings call.

    The account starts with an equity of 1, and closes its position after the last step. A position is -1, 0 or 1 in the
    `whole` account, and a number of shares in the `paper` account.
    """

    def __init__(self, call: PreparedCall, terms: TradingTerms) -> None:
        self.prices = [*(call.bars.open[at] for at in call.fills), call.bars.close[-1]]
        """The price at which each step's order fills, followed by the price at which the position is closed."""
        self.actions: list[Action] = []
        self.positions = [0]
        self.equity = [1.0]
        """The account's value at each of `prices`, before that step's trade. The last is after closing out."""
        self.trades = 0
        self._holdings = [(1.0, 0.0)]
        self._rules = Rules(allow_short=terms.allow_short)
        self._fee = terms.cost_bps / 10_000
        self._is_papers = terms.account == "paper"

    @classmethod
    def after(cls, call: PreparedCall, terms: TradingTerms, actions: Iterable[Action]) -> Self:
        account = cls(call, terms)
        for action in actions:
            account.act(action)
        return account

    @property
    def is_closed(self) -> bool:
        return len(self.equity) == len(self.prices)

    def act(self, action: Action) -> None:
        price, following = self.prices[len(self.actions) : len(self.actions) + 2]
        position, (cash, shares) = self._rules.position_after(self.positions[-1], action), self._holdings[-1]
        if self._is_papers:
            cost, held = price * (1 + self._fee) / PAPERS_CASH, self.positions[-1]
            order = {Action.BUY: cash >= cost, Action.SELL: -(held > 0), Action.HOLD: 0}[action]
            position, cash = held + order, cash - (order + abs(order) * self._fee) * price / PAPERS_CASH
            shares, self.trades = position / PAPERS_CASH, self.trades + abs(order)
        elif position != self.positions[-1]:
            cash = self._sold(cash, shares, price)
            shares = position * max(0.0, cash) / (price * (1 + self._fee))
            cash -= shares * price + abs(shares) * price * self._fee
            self.trades += 1
        self.actions.append(action)
        self.positions.append(position)
        self._holdings.append((cash, shares))
        self.equity.append(cash + shares * following)
        if self.is_closed:
            self.equity[-1] = self._sold(cash, shares, following)
            self.trades += position != 0

    @property
    def exposure(self) -> float:
        """The mean share of the equity that is held in the stock, measured after each step's trade."""
        if not self._is_papers:
            return float(np.abs(self.positions[1:]).mean())
        held = zip(self._holdings[1:], self.prices, strict=False)
        return float(np.mean([shares * price / (cash + shares * price) for (cash, shares), price in held]))

    def value(self, filled: int, price: float) -> float:
        """Return the account's value at `price`, counting only its first `filled` orders."""
        cash, shares = self._holdings[filled]
        return cash + shares * price

    def _sold(self, cash: float, shares: float, price: float) -> float:
        return cash + shares * price - abs(shares) * price * self._fee


Plays = Sequence[Sequence[CallAccount]]
"""A strategy's accounts, indexed first by seed or random draw and then by call."""


def replayed(calls: Sequence[PreparedCall], terms: TradingTerms, plays: Sequence[Sequence[Sequence[Action]]]) -> Plays:
    """Return the accounts that result from `plays`, which lists actions by seed or draw and then by call."""
    return [[CallAccount.after(call, terms, acts) for call, acts in zip(calls, play, strict=True)] for play in plays]


def returns_of(plays: Plays) -> NDArray[np.float64]:
    return np.array([[account.equity[-1] - 1 for account in play] for play in plays])


def figures(plays: Plays, calls: Sequence[PreparedCall], terms: TradingTerms) -> dict[str, Any]:
    returns, free = returns_of(plays), terms.model_copy(update={"cost_bps": 0})
    gross = replayed(calls, free, [[account.actions for account in play] for play in plays])
    accounts = [account for play in plays for account in play]
    ratios = [draw.mean() / draw.std(ddof=1) for draw in returns if len(draw) > 1 and draw.std() > STILL]
    return {
        "mean_return": mean_with_interval(returns.mean(axis=0)),
        "before_costs": mean_with_interval(returns_of(gross).mean(axis=0)),
        "least_return": float(returns.min()),
        "greatest_return": float(returns.max()),
        "sharpe_ratio": float(np.mean(ratios)) if ratios else None,
        "mean_drawdown": float(np.mean([max_drawdown(account.equity) for account in accounts])),
        "trades": float(np.mean([account.trades for account in accounts])),
        "exposure": float(np.mean([account.exposure for account in accounts])),
        "returns": returns.tolist(),
    }


def mean_with_interval(by_call: NDArray[np.float64]) -> dict[str, float | None]:
    """Return the mean with Student's 95% interval. A bootstrap interval over a handful of calls would be too narrow."""
    from scipy.special import stdtrit

    mean, count = float(by_call.mean()), len(by_call)
    if count < 2:
        return {"value": mean, "low": None, "high": None}
    reach = float(stdtrit(count - 1, 0.975) * by_call.std(ddof=1)) / math.sqrt(count)
    return {"value": mean, "low": mean - reach, "high": mean + reach}
