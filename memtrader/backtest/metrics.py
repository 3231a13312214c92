"""Computes performance metrics, from an account's equity or by the FinLLM challenge's formulas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from memtrader.backtest.ledger import RoundTrip, Sleeve
from memtrader.stats.bootstrap import STILL

# A volatility or drawdown below this is floating-point noise, and counts as zero.


@dataclass(frozen=True)
class Metrics:
    """One strategy's performance. Returns and rates are fractions, not percentages, and an undefined figure is None."""

    cumulative_return: float
    annual_return: float | None
    sharpe_ratio: float | None
    daily_volatility: float | None
    annualized_volatility: float | None
    max_drawdown: float
    exposure: float
    turnover: float
    costs_paid: float
    trades: int
    sortino_ratio: float | None
    calmar_ratio: float | None
    round_trips: int
    """The number of positions opened and then closed. The win rate and profit factor also ignore open positions."""
    win_rate: float | None
    profit_factor: float | None


def max_drawdown(equity: Sequence[float]) -> float:
    return float(np.max(1 - np.array(equity) / np.maximum.accumulate(equity)))


def from_equity(
    curve: Sequence[float],
    sleeves: Sequence[Sleeve],
    trips: Sequence[RoundTrip],
    periods: int,
    interest: float,
    is_all_in: bool,
) -> Metrics:
    """Compute the metrics of an equity curve that begins with the starting cash.

    `interest` is the daily risk-free rate. `is_all_in` means that each position uses all of its ticker's cash.
    """
    equity = np.array(curve)
    solvent = np.minimum.accumulate(equity[:-1]) > 0
    returns = np.diff(equity)[solvent] / equity[:-1][solvent]
    growth, volatility = float(equity[-1] / equity[0]), _volatility(returns.tolist())
    years, drawdown = (len(equity) - 1) / periods, max_drawdown(curve)
    annual = growth ** (1 / years) - 1 if growth > 0 and math.log(growth) / years < 700 else None
    if is_all_in:
        exposure = np.abs([list(sleeve.positions.values()) for sleeve in sleeves])
    else:
        gross = np.abs([list(sleeve.values.values()) for sleeve in sleeves]).sum(axis=0)
        exposure = gross / np.where(equity[1:] > 0, equity[1:], np.inf)
    trades = [trade for sleeve in sleeves for trade in sleeve.trades]
    profits = [trip.profit for trip in trips if trip.exit]
    won, lost = sum(max(0.0, profit) for profit in profits), sum(max(0.0, -profit) for profit in profits)
    return Metrics(
        cumulative_return=growth - 1,
        annual_return=annual,
        sharpe_ratio=float(returns.mean() - interest) / volatility * math.sqrt(periods) if volatility else None,
        daily_volatility=volatility,
        annualized_volatility=None if volatility is None else volatility * math.sqrt(periods),
        max_drawdown=drawdown,
        exposure=float(exposure.mean()),
        turnover=sum(abs(trade.shares) * trade.price for trade in trades) / float(equity[equity > 0].mean()),
        costs_paid=sum(trade.fee for trade in trades) + sum(sleeve.borrow_paid for sleeve in sleeves),
        trades=len(trades),
        sortino_ratio=_sortino((returns - interest).tolist(), periods),
        calmar_ratio=_calmar(annual, drawdown),
        round_trips=len(profits),
        win_rate=sum(profit > 0 for profit in profits) / len(profits) if profits else None,
        profit_factor=won / lost if lost else None,
    )


def by_finllm_formulas(account: Metrics, log_returns: Sequence[float], periods: int) -> Metrics:
    """Return the account's metrics with returns and risk recomputed by the FinLLM challenge's formulas.

    The challenge measures the window in closing prices, of which there is one more than there are returns.
    """
    total, volatility = math.fsum(log_returns), _volatility(log_returns)
    annual = total / ((len(log_returns) + 1) / periods)
    annualized = None if volatility is None else volatility * math.sqrt(periods)
    drawdown = max_drawdown(np.cumprod([1, *(1 + r for r in log_returns)]).tolist())
    return replace(
        account,
        cumulative_return=total,
        annual_return=annual,
        sharpe_ratio=annual / annualized if annualized else None,
        daily_volatility=volatility,
        annualized_volatility=annualized,
        max_drawdown=drawdown,
        sortino_ratio=_sortino(log_returns, periods),
        calmar_ratio=_calmar(annual, drawdown),
    )


def _sortino(returns: Sequence[float], periods: int) -> float | None:
    if len(returns) < 2 or (downside := float(np.sqrt(np.mean(np.minimum(returns, 0) ** 2)))) <= STILL:
        return None
    return float(np.mean(returns)) / downside * math.sqrt(periods)


def _calmar(annual_return: float | None, drawdown: float) -> float | None:
    if annual_return is None or drawdown <= STILL:
        return None
    return ratio if math.isfinite(ratio := annual_return / drawdown) else None


def _volatility(returns: Sequence[float]) -> float | None:
    if len(returns) < 2:
        return None
    deviation = float(np.std(returns, ddof=1))
    return deviation if deviation > STILL else 0.0
