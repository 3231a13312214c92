"""A run's decisions, trades and equity as DataFrames."""

from collections.abc import Sequence

import pandas as pd

from memtrader.agent.decision import INDEX_KEYS, REASON_KEY
from memtrader.backtest.results import Results
from memtrader.journal import decisions as logged
from memtrader.rules import Action

_PROBABILITIES = [f"probability_{action}" for action in Action]
_DECISIONS = ["date", "ticker", "status", "action", "reason", *INDEX_KEYS.values(), *_PROBABILITIES]
_DECISIONS += [
    "outcome_return",
    "outcome_right",
    "problem",
    "made_at",
    "recorded_at",
    "signal_conviction",
    "signal_weight",
    "outcome_earned",
    "outcome_market",
    "reason_by",
]
_TRADES = ["date", "ticker", "side", "shares", "price", "value", "fee", "position"]


def decisions_frame(lines: Sequence[logged.DecisionRecord]) -> pd.DataFrame:
    rows = [
        line
        | (line["decision"] or {})
        | {"action": logged.action(line), "reason": (line["decision"] or {}).get(REASON_KEY)}
        | {f"probability_{action}": chance for action, chance in (line["probabilities"] or {}).items()}
        | {f"outcome_{name}": value for name, value in (line["outcome"] or {}).items()}
        | {f"signal_{name}": value for name, value in line["signal"].items()}
        for line in lines
    ]
    types = dict.fromkeys(INDEX_KEYS.values(), "Int64") | dict.fromkeys(
        [*_PROBABILITIES, "outcome_return", *_DECISIONS[-5:-1]], "float64"
    )
    return _dated(pd.DataFrame(rows, columns=_DECISIONS).astype(types | {"outcome_right": "boolean"}))


def trades_frame(results: Results) -> pd.DataFrame:
    rows = [
        (
            t.day,
            ticker,
            "buy" if t.shares > 0 else "sell",
            abs(t.shares),
            t.price,
            abs(t.shares) * t.price,
            t.fee,
            t.position,
        )
        for ticker, sleeve in results.sleeves["agent"].items()
        for t in sleeve.trades
    ]
    return _dated(pd.DataFrame(sorted(rows, key=lambda row: row[:2]), columns=_TRADES))


def equity_frame(results: Results) -> pd.DataFrame:
    """At each close, by strategy. The first day's return is from the starting cash."""
    equities, returns = {}, {}
    for strategy, sleeves in results.sleeves.items():
        equity = pd.DataFrame({ticker: sleeve.equity for ticker, sleeve in sleeves.items()}).sum(axis=1)
        before = equity.shift(fill_value=sum(sleeve.cash for sleeve in sleeves.values()))
        equities[strategy], returns[f"{strategy}_return"] = equity, (equity / before - 1).where(before > 0)
    frame = pd.DataFrame(equities | returns)
    return frame.set_axis(pd.DatetimeIndex(frame.index, name="date").as_unit("ns"))


def _dated(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype({"date": "datetime64[ns]"})
