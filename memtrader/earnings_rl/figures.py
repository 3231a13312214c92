"""A strategy's figures over the test calls."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtrader.backtest.metrics import STILL, max_drawdown
from memtrader.earnings_rl.account import Account
from memtrader.earnings_rl.prepared import Call
from memtrader.earnings_rl.settings import Terms

Plays = Sequence[Sequence[Account]]
"""For each seed or draw, an account for each call."""


def returns_of(plays: Plays) -> NDArray[np.float64]:
    return np.array([[account.equity[-1] - 1 for account in play] for play in plays])


def figures(plays: Plays, calls: Sequence[Call], terms: Terms) -> dict[str, Any]:
    returns, free = returns_of(plays), terms.model_copy(update={"cost_bps": 0})
    gross = [[Account.after(call, free, own.actions) for call, own in zip(calls, play, strict=True)] for play in plays]
    accounts = [account for play in plays for account in play]
    ratios = [own.mean() / own.std(ddof=1) for own in returns if len(own) > 1 and own.std() > STILL]
    return {
        "mean_return": mean_with_interval(returns.mean(axis=0)),
        "before_costs": mean_with_interval(returns_of(gross).mean(axis=0)),
        "least_return": float(returns.min()),
        "greatest_return": float(returns.max()),
        "sharpe_ratio": float(np.mean(ratios)) if ratios else None,
        "mean_drawdown": float(np.mean([max_drawdown(account.equity) for account in accounts])),
        "trades": float(np.mean([account.trades for account in accounts])),
        "exposure": float(np.mean([np.abs(account.positions[1:]).mean() for account in accounts])),
        "returns": returns.tolist(),
    }


def mean_with_interval(by_call: NDArray[np.float64]) -> dict[str, float | None]:
    """Student's 95% interval, since resampling a handful of calls covers too seldom."""
    from scipy.special import stdtrit

    mean, count = float(by_call.mean()), len(by_call)
    if count < 2:
        return {"value": mean, "low": None, "high": None}
    reach = float(stdtrit(count - 1, 0.975) * by_call.std(ddof=1)) / math.sqrt(count)
    return {"value": mean, "low": mean - reach, "high": mean + reach}
