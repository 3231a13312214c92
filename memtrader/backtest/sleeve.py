"""Trades one ticker's share of the cash in Backtrader.

Each sleeve has a Cerebro of its own, since with several feeds Backtrader fills orders at stale prices. Its feed's
`open` is the fill price, whether that is the day's open or its close, so cheat-on-open serves both protocols.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import backtrader as bt
import pandas as pd

from memtrader.errors import MemtraderError
from memtrader.market.prices import Bar
from memtrader.rules import Rules


@dataclass(frozen=True)
class Terms:
    rules: Rules
    fee: float
    borrow_rate: float
    """Per year, charged by the calendar day."""
    interest: float
    """Per trading day."""


@dataclass(frozen=True)
class Trade:
    day: date
    shares: float
    price: float
    fee: float
    position: int
    """After it: 1, 0 or -1."""


@dataclass
class Sleeve:
    cash: float
    """At the start."""
    equity: dict[date, float] = field(default_factory=dict)
    """At each close."""
    positions: dict[date, int] = field(default_factory=dict)
    trades: list[Trade] = field(default_factory=list)
    borrow_paid: float = 0.0
    ruined_on: date | None = None


@dataclass(frozen=True)
class _Step:
    day: date
    fill: float
    close: float
    target: int | None
    """None where there is no price to trade at."""


def trade(
    days: Sequence[date],
    bars: Sequence[Bar],
    targets: Mapping[date, int],
    cash: float,
    terms: Terms,
    is_delisted: bool = False,
) -> Sleeve:
    """Hold each day's target position (1, 0 or -1). `days` are the portfolio's, and may have no bar here."""
    steps = steps_of(days, bars, targets, terms.rules, is_delisted)
    sleeve = Sleeve(cash)
    prices = pd.DataFrame(
        [(s.fill, max(s.fill, s.close), min(s.fill, s.close), s.close, 0.0, 0.0) for s in steps],
        # The strategy takes its dates from the steps. Backtrader only needs its own to rise.
        index=pd.date_range("1900-01-01", periods=len(steps)),
    )
    cerebro = bt.Cerebro(stdstats=False, cheat_on_open=True)
    cerebro.adddata(bt.feeds.PandasDirectData(dataname=prices))
    cerebro.broker.set_cash(cash)
    cerebro.broker.set_checksubmit(False)
    cerebro.broker.setcommission(commission=terms.fee)
    cerebro.addstrategy(_FollowTargets, steps=steps, terms=terms, sleeve=sleeve)
    cerebro.run()
    return sleeve


def steps_of(
    days: Sequence[date], bars: Sequence[Bar], targets: Mapping[date, int], rules: Rules, is_delisted: bool
) -> list[_Step]:
    by_day, close = {bar.day: bar for bar in bars}, 1.0
    # Orders for a feed's first bar never fill, so an idle step comes first.
    steps = [_Step(days[0], close, close, None)]
    for day in days:
        bar = by_day.get(day)
        if bar is None:
            steps.append(_Step(day, close, close, None))
            continue
        close = bar.close
        steps.append(_Step(day, rules.fill_price(bar.open, close), close, targets.get(day)))
        if bar is bars[-1] and is_delisted:
            steps.append(_Step(day, close, close, 0))
    return steps


class _FollowTargets(bt.Strategy):  # type: ignore[misc]
    params = (("steps", ()), ("terms", None), ("sleeve", None))

    def start(self) -> None:
        self._target = 0
        self._at = 0
        self._last_filled = None

    def next_open(self) -> None:
        if self._at == 0:
            return
        previous, step = self.p.steps[self._at - 1], self.p.steps[self._at]
        if self._at == 1 or step.day != previous.day:
            self._accrue(previous, step)
        if step.target is None:
            return
        held = self.position.size * step.fill
        equity = self.broker.getcash() + held
        if equity <= abs(held) * self.p.terms.fee:
            self.p.sleeve.ruined_on = self.p.sleeve.ruined_on or step.day
        target = 0 if self.p.sleeve.ruined_on else step.target
        if target == self._target:
            return
        self._target = target
        if target == 0:
            self.close()
            return
        # At exactly 1, rounding overdraws the cash and Backtrader drops the order without an error.
        weight = min(target, 1 - 1e-9)
        gap = weight * equity - held
        size = abs(gap) / (step.fill * (1 + weight * self.p.terms.fee * (1 if gap > 0 else -1)))
        (self.buy if gap > 0 else self.sell)(size=size)

    def next(self) -> None:
        day = self.p.steps[self._at].day
        self.p.sleeve.equity[day] = self.broker.getvalue()
        self.p.sleeve.positions[day] = self._target
        self._at += 1

    def notify_order(self, order: Any) -> None:
        day = self.p.steps[self._at].day
        if order.status in (order.Margin, order.Rejected):
            raise MemtraderError(f"Backtrader refused the order of {day} ({order.getstatusname()}).")
        # A remainder of 1e-16 shares makes about one fractional order in a hundred report as partial.
        if order.status in (order.Completed, order.Partial) and order.ref != self._last_filled:
            self._last_filled = order.ref
            filled = order.executed
            self.p.sleeve.trades.append(Trade(day, filled.size, filled.price, filled.comm, self._target))

    def _accrue(self, previous: _Step, step: _Step) -> None:
        """Backtrader pays nothing on cash, and books its own borrowing fee only after an order is sized."""
        terms, cash = self.p.terms, self.broker.getcash()
        shorted = max(0.0, -self.position.size * previous.close)
        borrow = shorted * terms.borrow_rate * (step.day - previous.day).days / 365
        self.p.sleeve.borrow_paid += borrow
        self.broker.set_cash(cash + max(0.0, cash - shorted) * terms.interest - borrow)
