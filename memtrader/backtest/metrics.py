"""Performance figures, from Backtrader's equity or by the FinLLM challenge's formulas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from memtrader.backtest.sleeve import Sleeve

# Less than this is the rounding noise of an account that never moved.
STILL = 1e-12


@dataclass(frozen=True)
class Metrics:
    """Fractions, except `costs_paid` and `trades`. None where a figure is undefined."""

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


def max_drawdown(equity: Sequence[float]) -> float:
    return float(np.max(1 - np.array(equity) / np.maximum.accumulate(equity)))


def from_equity(sleeves: Sequence[Sleeve], periods: int, interest: float) -> Metrics:
    """The sleeves' sum, with the starting cash as the first point. `interest` is the risk-free rate per day."""
    equity = np.sum([[sleeve.cash, *sleeve.equity.values()] for sleeve in sleeves], axis=0)
    solvent = np.minimum.accumulate(equity[:-1]) > 0
    returns = np.diff(equity)[solvent] / equity[:-1][solvent]
    growth, volatility = float(equity[-1] / equity[0]), _volatility(returns.tolist())
    years = (len(equity) - 1) / periods
    trades = [trade for sleeve in sleeves for trade in sleeve.trades]
    return Metrics(
        cumulative_return=growth - 1,
        annual_return=growth ** (1 / years) - 1 if growth > 0 and math.log(growth) / years < 700 else None,
        sharpe_ratio=float(returns.mean() - interest) / volatility * math.sqrt(periods) if volatility else None,
        daily_volatility=volatility,
        annualized_volatility=None if volatility is None else volatility * math.sqrt(periods),
        max_drawdown=max_drawdown(equity.tolist()),
        exposure=float(np.abs([list(sleeve.positions.values()) for sleeve in sleeves]).mean()),
        turnover=sum(abs(trade.shares) * trade.price for trade in trades) / float(equity[equity > 0].mean()),
        costs_paid=sum(trade.fee for trade in trades) + sum(sleeve.borrow_paid for sleeve in sleeves),
        trades=len(trades),
    )


def by_finllm_formulas(account: Metrics, log_returns: Sequence[float], periods: int) -> Metrics:
    """The challenge's figures in place of the account's. It counts years in closes, one more than the returns."""
    total, volatility = math.fsum(log_returns), _volatility(log_returns)
    annual = total / ((len(log_returns) + 1) / periods)
    annualized = None if volatility is None else volatility * math.sqrt(periods)
    return replace(
        account,
        cumulative_return=total,
        annual_return=annual,
        sharpe_ratio=annual / annualized if annualized else None,
        daily_volatility=volatility,
        annualized_volatility=annualized,
        max_drawdown=max_drawdown(np.cumprod([1, *(1 + r for r in log_returns)]).tolist()),
    )


def _volatility(returns: Sequence[float]) -> float | None:
    if len(returns) < 2:
        return None
    deviation = float(np.std(returns, ddof=1))
    return deviation if deviation > STILL else 0.0
