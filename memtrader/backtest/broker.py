"""Replays a portfolio's orders in Backtrader, which fills them from the price bars and values the account."""

import math
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import backtrader as bt
import pandas as pd

from memtrader.backtest.ledger import Ledger, Order
from memtrader.backtest.sessions import Market
from memtrader.errors import MemtraderError
from memtrader.market.prices import Bar

TOLERANCE = 1e-7


@dataclass
class Statement:
    equity: dict[date, float] = field(default_factory=dict)
    fills: list[tuple[date, str, float, float]] = field(default_factory=list)
    """The day, ticker, number of shares and price of each order that Backtrader filled."""


def execute(market: Market, ledger: Ledger) -> Statement:
    """Run the ledger's orders through Backtrader. Raise an error if one is refused or the daily equities disagree."""
    cerebro = bt.Cerebro(stdstats=False, cheat_on_open=True)
    # Orders for the very first bar never fill, so the clock starts a day early.
    days = [market.days[0] - timedelta(days=1), *market.days]
    cerebro.adddata(_feed([Bar(day, 1.0, 1.0) for day in days]))
    traded = {order.ticker for orders in ledger.orders.values() for order in orders}
    feeds = {ticker: cerebro.adddata(_feed(list(market.within[ticker])), name=ticker) for ticker in sorted(traded)}
    cerebro.broker.set_cash(ledger.terms.cash)
    cerebro.broker.set_checksubmit(False)
    cerebro.broker.set_coc(True)
    cerebro.broker.setcommission(commission=ledger.terms.fee)
    statement = Statement()
    cerebro.addstrategy(_PlaceOrders, days=days, feeds=feeds, ledger=ledger, statement=statement)
    cerebro.run()
    for day, equity in statement.equity.items():
        expected = math.fsum(sleeve.equity[day] for sleeve in ledger.sleeves.values())
        if not math.isclose(equity, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE * ledger.terms.cash):
            raise MemtraderError(f"On {day}, Backtrader's equity is {equity:,.2f} and the ledger's {expected:,.2f}.")
    return statement


def _feed(bars: list[Bar]) -> Any:
    rows = []
    for bar in bars:
        opening = bar.open or bar.close
        low, high = bar.range or sorted((opening, bar.close))
        rows.append((opening, high, low, bar.close, 0.0, 0.0))
    dates = pd.DatetimeIndex([bar.day for bar in bars])
    return bt.feeds.PandasDirectData(dataname=pd.DataFrame(rows, index=dates))


class _PlaceOrders(bt.Strategy):  # type: ignore[misc]
    """Places each day's orders before the open, and only for tickers with a bar, so none fills at a stale price."""

    params = (("days", ()), ("feeds", None), ("ledger", None), ("statement", None))

    def start(self) -> None:
        self._today, self._credit, self._placed = 0, 0.0, list[Any]()

    def next_open(self) -> None:
        day, ledger = self.p.days[self._today], self.p.ledger
        orders: list[Order] = ledger.orders.get(day, [])
        # Backtrader has no margin loans, so it is lent cash for the day's purchases, which the ledger has already
        # capped at max_gross. Backtrader also pays no interest, so the ledger's financing is posted here.
        highs = (abs(order.shares) * self.p.feeds[order.ticker].high[0] for order in orders)
        self._credit = 2 * sum(highs) + max(0.0, -self.broker.getcash())
        self.broker.set_cash(self.broker.getcash() + self._credit + ledger.financing.get(day, 0.0))
        stops: dict[tuple[str, float], Any] = {}
        for ticker, shares, kind, level in orders:
            terms = {"exectype": bt.Order.Market, "coc": kind == "close"}
            if level is not None:
                terms = {"exectype": bt.Order.Stop if kind == "stop" else bt.Order.Limit, "price": level}
                terms["oco"] = stops.pop((ticker, shares), None) if kind == "limit" else None
            order = (self.buy if shares > 0 else self.sell)(self.p.feeds[ticker], abs(shares), **terms)
            if kind == "stop":
                stops[ticker, shares] = order
            self._placed.append((ticker, order))

    def next(self) -> None:
        day, statement = self.p.days[self._today], self.p.statement
        for ticker, order in self._placed:
            if order.executed.size:
                statement.fills.append((day, ticker, order.executed.size, order.executed.price))
            elif order.exectype == order.Market or order.status in (order.Margin, order.Rejected):
                raise MemtraderError(f"Backtrader did not fill the order for {ticker} on {day}.")
            if order.alive():  # This is a stop that was not reached, or a remainder of 1e-16 shares.
                self.cancel(order)
        if self._today:
            statement.equity[day] = self.broker.getvalue() - self._credit
        self.broker.set_cash(self.broker.getcash() - self._credit)
        # Backtrader would keep every order, at several kilobytes each.
        for kept in (self._orders, self.broker.orders):
            kept.clear()
        self._today, self._credit, self._placed = self._today + 1, 0.0, []

    # Until every feed has begun, Backtrader calls these instead.
    prenext_open, prenext = next_open, next
