"""What a strategy answers."""

import math
from dataclasses import dataclass
from numbers import Real

from memtrader.rules import FAILED, LARGEST_WEIGHT, Action

LONGEST_REASON = 10_000
_ACTIONS: dict[str | None, Action | None] = {**{action.value: action for action in Action}, FAILED: None}


@dataclass(frozen=True)
class Signal:
    """A strategy's decision for one ticker."""

    action: str
    """`buy`, `sell` or `hold`. Or `failed`, where the strategy could not decide, with the cause as its reason."""
    conviction: float | None = None
    """From 0 to 1."""
    weight: float | None = None
    """The share of the account that it wants in the ticker: below 0 for a short, and 0 to close the position."""
    reason: str = ""
    """Shown by `log`, `show` and the report."""
    volatility: float | None = None
    """The daily volatility that it expects, which `volatility` sizing then takes in place of the recent one."""

    def __post_init__(self) -> None:
        action = self.action.strip().lower() if isinstance(self.action, str) else None
        if action not in _ACTIONS:
            raise ValueError(f"an action is buy, sell or hold, not {self.action!r:.60}")
        conviction, weight = _number("conviction", self.conviction), _number("weight", self.weight)
        if not 0 <= (conviction or 0) <= 1:
            raise ValueError(f"a conviction runs from 0 to 1, and this is {conviction:g}")
        if (volatility := _number("volatility", self.volatility)) is not None and not 1e-6 <= volatility <= 10:
            raise ValueError(f"a volatility is a fraction above 0, such as 0.02, and this is {volatility:g}")
        if abs(weight or 0) > LARGEST_WEIGHT:
            raise ValueError(f"a weight is a share of the account, such as 0.25, and this is {weight:g}")
        if not isinstance(self.reason, str | None):
            raise TypeError(f"a reason is text, not {self.reason!r:.60}")
        reason = (self.reason or "").strip()[:LONGEST_REASON].encode(errors="replace").decode()
        vars(self).update(action=action, conviction=conviction, weight=weight, reason=reason, volatility=volatility)

    @property
    def decided(self) -> Action | None:
        """None if it failed."""
        return _ACTIONS[self.action]


def _number(name: str, given: object) -> float | None:
    if given is None:
        return None
    if not isinstance(given, Real) or not math.isfinite(given):
        raise ValueError(f"a {name} is a finite number, not {given!r:.60}")
    return float(given)
