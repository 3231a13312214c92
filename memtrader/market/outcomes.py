"""What the price did after a decision, and whether that made the decision right."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date
from operator import attrgetter
from typing import NamedTuple

from memtrader.market.prices import Bar
from memtrader.rules import Action, Rules

_DAY = attrgetter("day")


class Move(NamedTuple):
    """The gross returns from a decision's fill to a later day's fill."""

    stock: float
    market: float | None
    """The benchmark's return, or None unless it has a bar on both days."""

    @property
    def excess(self) -> float:
        return self.stock - (self.market or 0)


def move_after(bars: Sequence[Bar], filled: int, days: int, benchmark: Sequence[Bar], rules: Rules) -> Move | None:
    """Return the move from the fill in `bars[filled]` to the fill `days` bars later, or None until that bar is in."""
    if filled + days >= len(bars):
        return None
    first, last = bars[filled], bars[filled + days]
    before, after = _bar_of(first.day, benchmark), _bar_of(last.day, benchmark)
    return Move(_change(first, last, rules), _change(before, after, rules) if before and after else None)


def overnight_gap(bars: Sequence[Bar], filled: int) -> float | None:
    """Return the move from the previous close to the open of `bars[filled]`, or None where either is missing."""
    opening = bars[filled].open
    return opening / bars[filled - 1].close - 1 if opening and filled else None


def was_right(action: Action, position: int, change: float) -> bool | None:
    """Judge a decision by what its `position` earned from the stock's `change`, or by what staying out avoided.

    Holding a long is judged like buying. Holding no position is neither right nor wrong, and nor is an unmoved price.
    """
    gain = (position or action.direction) * change
    return gain > 0 if gain else None


def _bar_of(day: date, bars: Sequence[Bar]) -> Bar | None:
    place = bisect_left(bars, day, key=_DAY)
    return bars[place] if place < len(bars) and bars[place].day == day else None


def _change(first: Bar, last: Bar, rules: Rules) -> float:
    return rules.fill_price(last.open, last.close) / rules.fill_price(first.open, first.close) - 1
