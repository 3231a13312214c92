"""What the price did after a decision."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from memtrader.market.prices import Bar
from memtrader.rules import Action, Rules


class Move(NamedTuple):
    change: float
    """The stock's gross return from the fill."""
    at_open: bool
    gap: float | None
    """The overnight move into the day of the fill."""
    last_day: date


def move_from(bars: Sequence[Bar], filled: int, rules: Rules, horizon: int) -> Move | None:
    """From the fill in the bar at that position. None while the horizon's last bar is missing."""
    bar = bars[filled]
    at_open = rules.fills_at_open(bar.open)
    last = filled + horizon - at_open
    if last >= len(bars):
        return None
    gap = bar.open / bars[filled - 1].close - 1 if bar.open and filled else None
    return Move(bars[last].close / rules.fill_price(bar.open, bar.close) - 1, at_open, gap, bars[last].day)


def was_right(action: Action, change: float) -> bool | None:
    """None for a hold, or where the price did not move."""
    gain = action.direction * change
    return gain > 0 if gain else None
