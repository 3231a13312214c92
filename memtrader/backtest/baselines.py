"""Rules that need no model. Each sees only what the agent saw, at the same moment."""

from collections.abc import Mapping, Sequence
from datetime import date

from memtrader.market.prices import Bar
from memtrader.rules import Action, Moment

MOMENTUM_DAYS = 20


def follow(signals: Mapping[date, float]) -> dict[date, Action | None]:
    """Buy on a positive signal, sell on a negative one, and otherwise hold."""
    return {day: Action.BUY if s > 0 else Action.SELL if s < 0 else Action.HOLD for day, s in signals.items()}


def trends(bars: Sequence[Bar], made_at: Moment) -> dict[date, float]:
    """For each day, the return over the twenty days before its decision, once there are so many."""
    lag = 0 if made_at is Moment.CLOSE else 1
    return {
        bars[n + lag].day: bars[n].close / bars[n - MOMENTUM_DAYS].close - 1
        for n in range(MOMENTUM_DAYS, len(bars) - lag)
    }
