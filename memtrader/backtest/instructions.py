"""Decisions as the account is given them, and the fills that they are in time for."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from memtrader.market.prices import Bar
from memtrader.rules import Action, Moment, Protocol


@dataclass(frozen=True, slots=True)
class Instruction:
    day: date
    """For which it was decided."""
    action: Action | None
    """None is a failed decision."""
    conviction: float | None = None
    weight: float | None = None
    volatility: float | None = None
    reason: str = ""


def fill_day(bars: Sequence[Bar], day: date, made_at: Moment, protocol: Protocol) -> date | None:
    """That of the first bar that a decision is in time for. None if there is none yet."""
    is_too_late = made_at is Moment.CLOSE and protocol is Protocol.REALISTIC
    n = (bisect_right if is_too_late else bisect_left)(bars, day, key=lambda bar: bar.day)
    return bars[n].day if n < len(bars) else None


def with_holds(instructions: Sequence[Instruction], days: Iterable[date]) -> list[Instruction]:
    """In order, with a hold on each of those days that has no decision."""
    missing = set(days) - {instruction.day for instruction in instructions}
    return sorted([*instructions, *(Instruction(day, Action.HOLD) for day in missing)], key=lambda each: each.day)
