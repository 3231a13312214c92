"""Settles a decision once its outcome is known, and gives the facts from which its lesson is written."""

import math
from dataclasses import dataclass
from datetime import date

from memtrader.market.outcomes import Move, move_after, overnight_gap, was_right
from memtrader.market.view import MarketView
from memtrader.memory.layers import Case, Lesson
from memtrader.rules import Action, Rules
from memtrader.text.sentences import excerpt

QUOTED_REASON_CHARACTERS = 80
LARGE_MOVE = 2.5
"""A move of this many times the usual one is a surprise, whatever was decided."""
CLEAR_MOVE = 1.25
"""A move of this many times the usual one is a surprise if it went against a confident call."""
CONFIDENT = 0.75


@dataclass(frozen=True)
class PendingDecision:
    """A decision whose outcome is not known yet."""

    day: date
    action: Action
    reason: str
    cited: tuple[int, ...]
    situation: str
    leading: tuple[str, ...] = ()
    """The texts of the day's leading documents or, on a day without any, the situation."""
    position: int = 0
    """The position that the decision leads to: 1 for long, 0 for flat and -1 for short."""
    topics: tuple[str, ...] = ()
    """The day's headlines without the company's name, from which patterns are learned."""
    volatility: float | None = None
    """The stock's usual move from one decision to the next, as it was known on that day."""
    until: date | None = None
    """The day of the next decision, in a run that does not decide daily."""
    conviction: float | None = None
    """The probability that the model gave its buy or sell, if it gives any."""
    linked: tuple[str, ...] = ()
    """The earlier texts that were shown with the day's documents, which a post-mortem needs."""


@dataclass(frozen=True)
class Outcome:
    decision: PendingDecision
    move: Move
    """The move over the horizon, which judges the decision."""
    days: int
    """The number of trading days that the move covers."""
    fill: str
    """When in its day the decision was filled: `open` or `close`."""
    gap: float | None
    """The overnight move into the day of the fill."""
    excess: float
    """The return over the market's up to the next decision. Patterns use it, since longer horizons overlap."""

    @property
    def right(self) -> bool | None:
        return was_right(self.decision.action, self.decision.position, self.move.stock)

    def is_surprise(self, days_apart: int) -> bool:
        """Tell whether the move was large, or clearly against a confident call. Decisions are `days_apart`."""
        if not (usual := self.decision.volatility):
            return False
        size = abs(self.move.stock) / (usual * math.sqrt(max(1, self.days / days_apart)))
        # A model that gives no probabilities shows its confidence by trading.
        is_confident = self.decision.action.direction and (self.decision.conviction or 1) >= CONFIDENT
        return size >= (CLEAR_MOVE if is_confident and self.right is False else LARGE_MOVE)

    def lesson(self, with_case: bool) -> Lesson:
        decision, case = self.decision, None
        if with_case and decision.volatility:
            case = Case(str(decision.day), decision.topics, round(self.excess, 6), decision.volatility)
        return Lesson(" ".join(decision.situation.split()), self.fill, case)

    def facts(self) -> dict[str, object]:
        """Return the variables that the templates of reflections may use."""
        return {
            "situation": self.decision.situation,
            "fill": self.fill,
            "gap": self.gap,
            "action": self.decision.action.value,
            "reason": excerpt(self.decision.reason, QUOTED_REASON_CHARACTERS),
            "outcome": self.move.stock,
            "right": self.right,
            "position": self.decision.position,
            "days": self.days,
            "move": self.move.stock,
            "market": self.move.market,
            "earned": self.decision.position * self.move.stock,
        }


def settle(
    decision: PendingDecision, market: MarketView, benchmark: MarketView | None, rules: Rules, horizon: int
) -> Outcome | None:
    """Return the decision's outcome, or None while its last bar lies in the future."""
    # This is asked at every decision, so the fill is never further back than this.
    reach = horizon + 3 + ((market.now.date() - decision.day).days if decision.until else 0)
    bars, index = market.recent_bars(reach), benchmark.recent_bars(reach + 7) if benchmark else []
    if (filled := next((n for n, bar in enumerate(bars) if bar.day == decision.day), None)) is None:
        return None
    to_next = sum(decision.day <= bar.day < decision.until for bar in bars) if decision.until else 1
    days = max(horizon, to_next)
    move, until_next = (move_after(bars, filled, span, index, rules) for span in (days, to_next))
    if not (move and until_next):
        return None
    fill = "open" if rules.fills_at_open(bars[filled].open) else "close"
    return Outcome(decision, move, days, fill, overnight_gap(bars, filled), until_next.excess)
