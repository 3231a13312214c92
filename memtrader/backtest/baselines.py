"""Computes the decisions of the simple baseline rules, from the prices or signals in a run or a dataset."""

from collections.abc import Mapping, Sequence
from datetime import date

from memtrader.backtest.instructions import Instruction
from memtrader.market.prices import Bar
from memtrader.rules import MOMENTUM_DAYS, Action, Moment


def follow(signals: Mapping[date, float]) -> list[Instruction]:
    """Buy on a positive signal, sell on a negative one, and otherwise hold."""
    return [Instruction(day, Action.following(signal)) for day, signal in sorted(signals.items())]


def trends(bars: Sequence[Bar], made_at: Moment) -> dict[date, float]:
    """Return the 20-day price return known when each day's decision is made, for days with enough history."""
    lag = 0 if made_at is Moment.CLOSE else 1
    return {
        bars[n + lag].day: bars[n].close / bars[n - MOMENTUM_DAYS].close - 1
        for n in range(MOMENTUM_DAYS, len(bars) - lag)
    }
