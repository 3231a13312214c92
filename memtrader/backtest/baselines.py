"""What the built-in rules would have decided, from what a run or a dataset has on record."""

from collections.abc import Mapping, Sequence
from datetime import date

from memtrader.backtest.instructions import Instruction
from memtrader.market.prices import Bar
from memtrader.rules import MOMENTUM_DAYS, Action, Moment


def follow(signals: Mapping[date, float]) -> list[Instruction]:
    """Buy on a positive signal, sell on a negative one, and otherwise hold."""
    return [Instruction(day, Action.following(signal)) for day, signal in sorted(signals.items())]


def trends(bars: Sequence[Bar], made_at: Moment) -> dict[date, float]:
    """For each day, the return over the twenty days before its decision, once there are so many."""
    lag = 0 if made_at is Moment.CLOSE else 1
    return {
        bars[n + lag].day: bars[n].close / bars[n - MOMENTUM_DAYS].close - 1
        for n in range(MOMENTUM_DAYS, len(bars) - lag)
    }
