"""Defines a decision as the portfolio receives it, and finds the day on which it can first fill."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from memtrader.market.prices import Bar
from memtrader.rules import Action, Moment, Protocol


@dataclass(frozen=True, slots=True)
class Instruction:
    day: date
    """The trading day for which the decision was made. It may fill on a later day."""
    action: Action | None
    """The action decided on, or None if the strategy failed to decide."""
    conviction: float | None = None
    weight: float | None = None
    volatility: float | None = None
    reason: str = ""


def fill_day(bars: Sequence[Bar], day: date, made_at: Moment, protocol: Protocol) -> date | None:
    """Return the date of the first bar at which a decision for `day` can fill, or None if there is no such bar yet."""
    is_too_late = made_at is Moment.CLOSE and protocol is Protocol.REALISTIC
    n = (bisect_right if is_too_late else bisect_left)(bars, day, key=lambda bar: bar.day)
    return bars[n].day if n < len(bars) else None


def with_holds(instructions: Sequence[Instruction], days: Iterable[date]) -> list[Instruction]:
    """Return the instructions in date order, adding a hold on each of `days` that has no decision."""
    missing = set(days) - {instruction.day for instruction in instructions}
    return sorted([*instructions, *(Instruction(day, Action.HOLD) for day in missing)], key=lambda each: each.day)
