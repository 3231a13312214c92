"""The one account by which policies and baselines alike are scored on a call."""

from collections.abc import Iterable
from typing import Self

from memtrader.earnings_rl.prepared import Call
from memtrader.earnings_rl.settings import Terms
from memtrader.rules import Action, Rules


class Account:
    """It starts with 1 in cash, trades all of it at once, and closes out after the last step."""

    def __init__(self, call: Call, terms: Terms) -> None:
        self.prices = [*(call.bars.open[at] for at in call.fills), call.bars.close[-1]]
        """Each step's fill, and then the exit."""
        self.actions: list[Action] = []
        self.positions = [0]
        self.equity = [1.0]
        """At each of the prices, before that step's trade, and after the exit."""
        self.trades = 0
        self._holdings = [(1.0, 0.0)]
        self._rules = Rules(allow_short=terms.allow_short)
        self._fee = terms.cost_bps / 10_000

    @classmethod
    def after(cls, call: Call, terms: Terms, actions: Iterable[Action]) -> Self:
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
        if position != self.positions[-1]:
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
            self.trades += abs(position)

    def value(self, filled: int, price: float) -> float:
        """With only the first so many orders filled."""
        cash, shares = self._holdings[filled]
        return cash + shares * price

    def _sold(self, cash: float, shares: float, price: float) -> float:
        return cash + shares * price - abs(shares) * price * self._fee
