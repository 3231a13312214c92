"""The trading rules that strategies and the backtest share: protocols, schedules, actions and positions."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

MOMENTUM_DAYS = 20
LARGEST_WEIGHT = 5
"""The largest position allowed, as a multiple of the equity. It applies to one ticker, and to all together."""
RETURN_DAYS = (1, 5, MOMENTUM_DAYS)
"""The spans, in trading days, of the recent returns that are recorded with a decision and shown to the agent."""


class Protocol(StrEnum):
    REALISTIC = "realistic"
    FINLLM = "finllm"

    @property
    def moment(self) -> "Moment":
        return Moment.BEFORE_OPEN if self is Protocol.REALISTIC else Moment.CLOSE


class Moment(StrEnum):
    """The time of day at which a decision is made."""

    BEFORE_OPEN = "before-open"
    CLOSE = "close"


class Schedule(StrEnum):
    """The days on which a strategy decides. With `news`, it decides only when there are new documents."""

    DAILY = "daily"
    WEEKLY = "weekly"
    MONTHLY = "monthly"
    NEWS = "news"

    @property
    def days(self) -> int:
        """The approximate number of trading days from one decision to the next."""
        return 5 if self == "weekly" else 21 if self == "monthly" else 1

    def period(self, day: date) -> int:
        """Return a number that identifies the schedule's period (a month, a week or a day) that contains `day`."""
        if self is Schedule.MONTHLY:
            return 12 * day.year + day.month
        return day.toordinal() - (day.weekday() if self is Schedule.WEEKLY else 0)


class Action(StrEnum):
    BUY = "buy"
    SELL = "sell"
    HOLD = "hold"

    @property
    def direction(self) -> int:
        return (self == "buy") - (self == "sell")

    @classmethod
    def following(cls, signal: float) -> "Action":
        return cls.BUY if signal > 0 else cls.SELL if signal < 0 else cls.HOLD


FAILED = "failed"
"""The word that is recorded instead of an action when no decision could be made. It never counts as a hold."""


def side_of(amount: float) -> int:
    """Return the side of a signed weight or number of shares: 1 for long, 0 for flat and -1 for short."""
    return 1 if amount > 0 else -1 if amount < 0 else 0


@dataclass(frozen=True)
class Rules:
    protocol: Protocol = Protocol.REALISTIC
    allow_short: bool = False

    # These methods run for every decision. They compare with strings, since looking up an enum's member is slow.

    def position_after(self, position: int, action: Action | None, weight: float | None = None) -> int:
        """Return the position (1 long, 0 flat, -1 short) after an action, which is None if it failed or is missing."""
        if action and weight is not None:
            may_short = self.allow_short or self.protocol == "finllm"
            return side_of(weight) if weight > 0 or may_short else 0
        if self.protocol == "finllm":
            return action.direction if action else 0
        if action == "buy":
            return 1
        if action == "sell":
            return -1 if self.allow_short else 0
        return position

    def fills_at_open(self, open_price: float | None) -> bool:
        return open_price is not None and self.protocol == "realistic"

    def fill_price(self, open_price: float | None, close: float) -> float:
        return open_price if open_price is not None and self.protocol == "realistic" else close
