"""What the price did after a decision."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date
from operator import attrgetter
from typing import NamedTuple

from memtrader.market.prices import Bar
from memtrader.rules import Action, Rules

_DAY = attrgetter("day")


class Move(NamedTuple):
    change: float
    """The stock's gross return from the fill."""
    at_open: bool
    gap: float | None
    """The overnight move into the day of the fill."""
    last_day: date


class Held(NamedTuple):
    """The gross returns from a decision's fill to the next decision's."""

    stock: float
    market: float | None
    """None unless the benchmark has a bar on both days."""

    @property
    def excess(self) -> float:
        return self.stock - (self.market or 0)


def move_from(bars: Sequence[Bar], filled: int, rules: Rules, horizon: int) -> Move | None:
    """From the fill in the bar at that position. None while the horizon's last bar is missing."""
    bar = bars[filled]
    at_open = rules.fills_at_open(bar.open)
    last = filled + horizon - at_open
    if last >= len(bars):
        return None
    gap = bar.open / bars[filled - 1].close - 1 if bar.open and filled else None
    return Move(bars[last].close / rules.fill_price(bar.open, bar.close) - 1, at_open, gap, bars[last].day)


def held_from(bars: Sequence[Bar], filled: int, index: Sequence[Bar], rules: Rules, span: int = 1) -> Held | None:
    """From the fill in that bar to the one `span` bars later, once that is in. `index` is the benchmark's."""
    if filled + span >= len(bars):
        return None
    first, last, market = bars[filled], bars[filled + span], None
    if index:
        before, after = (index[min(bisect_left(index, bar.day, key=_DAY), len(index) - 1)] for bar in (first, last))
        market = _change(before, after, rules) if (before.day, after.day) == (first.day, last.day) else None
    return Held(_change(first, last, rules), market)


def _change(first: Bar, last: Bar, rules: Rules) -> float:
    return rules.fill_price(last.open, last.close) / rules.fill_price(first.open, first.close) - 1


def was_right(action: Action, change: float) -> bool | None:
    """None for a hold, or where the price did not move."""
    gain = action.direction * change
    return gain > 0 if gain else None
