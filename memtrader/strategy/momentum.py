"""The momentum strategy, which buys what has recently risen and sells what has fallen."""

from dataclasses import dataclass
from functools import lru_cache

from memtrader.prompts import moved
from memtrader.rules import MOMENTUM_DAYS, Action
from memtrader.strategy.day import Day
from memtrader.strategy.signal import Signal


@dataclass(frozen=True)
class Momentum:
    days: int = MOMENTUM_DAYS

    def __post_init__(self) -> None:
        if not isinstance(self.days, int) or self.days < 1:
            raise ValueError(f"days is a whole number from 1 up, not {self.days!r}")

    def decide(self, day: Day) -> dict[str, Signal]:
        return {ticker: self._signal(day.market(ticker).recent_return(self.days)) for ticker in day.tickers}

    def _signal(self, change: float | None) -> Signal:
        if change is None:
            return Signal(Action.HOLD, reason=f"There are not yet {self.days} days of prices.")
        return _signal(Action.following(change), f"The price {moved(change)} over {self.days} day(s).")


@lru_cache(maxsize=4096)
def _signal(action: Action, reason: str) -> Signal:
    return Signal(action, reason=reason)
