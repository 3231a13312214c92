"""The `Signal` in which a strategy returns a decision."""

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
    """The action: `buy`, `sell` or `hold`. It is `failed` if the strategy could not decide, and `reason` says why."""
    conviction: float | None = None
    """The strategy's confidence in the action, from 0 to 1."""
    weight: float | None = None
    """The share of the account to hold in the ticker. A negative weight is a short, and 0 closes the position."""
    reason: str = ""
    """The explanation of the decision, which `log`, `show` and the report display."""
    volatility: float | None = None
    """The ticker's expected daily volatility. If it is given, `volatility` sizing uses it instead of the recent one."""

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
        """The action as an `Action`, or None if the decision failed."""
        return _ACTIONS[self.action]


def _number(name: str, given: object) -> float | None:
    if given is None:
        return None
    if not isinstance(given, Real) or not math.isfinite(given):
        raise ValueError(f"a {name} is a finite number, not {given!r:.60}")
    return float(given)
