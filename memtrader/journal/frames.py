"""A run's decisions as the rows of a table, and as a DataFrame."""

from collections.abc import Sequence
from operator import itemgetter

import pandas as pd

from memtrader.agent.decision import ACTION_KEY, INDEX_KEYS, REASON_KEY
from memtrader.journal.decisions import DecisionRecord
from memtrader.rules import FAILED, Action

_PROBABILITIES = [f"probability_{action}" for action in Action]
_FIGURES = ["signal_conviction", "signal_weight", "outcome_earned", "outcome_market", "weight"]
COLUMNS = ["date", "ticker", "status", "action", "reason", *INDEX_KEYS.values(), *_PROBABILITIES]
COLUMNS += ["outcome_return", "outcome_right", "problem", "made_at", "recorded_at", *_FIGURES, "reason_by", "timing"]
_decided, _UNDECIDED = (
    itemgetter(ACTION_KEY, REASON_KEY, *INDEX_KEYS.values()),
    (FAILED, None, *[None] * len(INDEX_KEYS)),
)
_UNKNOWN = (None,) * len(Action)
_UNSETTLED = dict.fromkeys(("return", "right", "earned", "market"))


def table_row(line: DecisionRecord) -> tuple[object, ...]:
    """Return a decision's values in the order of `COLUMNS`."""
    decision, chances, signal = line["decision"], line["probabilities"], line["signal"]
    outcome = line["outcome"] or _UNSETTLED
    return (
        *(line["date"], line["ticker"], line["status"]),
        *(_decided(decision) if decision else _UNDECIDED),
        *(map(chances.get, Action) if chances else _UNKNOWN),
        *(outcome["return"], outcome["right"], line["problem"], line["made_at"], line["recorded_at"]),
        *(signal["conviction"], signal["weight"], outcome["earned"], outcome["market"], line["weight"]),
        *(line["reason_by"], line["timing"]),
    )


def decisions_frame(lines: Sequence[DecisionRecord]) -> pd.DataFrame:
    types = dict.fromkeys(INDEX_KEYS.values(), "Int64") | {"outcome_right": "boolean", "date": "datetime64[ns]"}
    types |= dict.fromkeys([*_PROBABILITIES, "outcome_return", *_FIGURES], "float64")
    return pd.DataFrame(list(map(table_row, lines)), columns=COLUMNS).astype(types)
