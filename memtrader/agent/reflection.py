"""Settles decisions, and writes their lessons from the facts alone."""

from dataclasses import dataclass
from datetime import date

from memtrader.market.outcomes import Held, held_from, move_from, was_right
from memtrader.market.view import MarketView
from memtrader.memory.layers import Case, Lesson
from memtrader.rules import Action, Rules
from memtrader.text.sentences import excerpt

QUOTED_REASON_CHARACTERS = 80


@dataclass(frozen=True)
class Pending:
    """A decision whose outcome is not known yet."""

    day: date
    action: Action
    reason: str
    cited: tuple[int, ...]
    situation: str
    leading: tuple[str, ...] = ()
    """The day's leading documents or, without any, the situation."""
    position: int = 0
    """After the fill."""
    topics: tuple[str, ...] = ()
    volatility: float | None = None
    """With the topics, where the day is to be evidence for patterns."""
    until: date | None = None
    """The day of the next decision, where that is not simply the next bar's."""


@dataclass(frozen=True)
class Outcome:
    decision: Pending
    change: float
    """The stock's gross return from the fill."""
    at_open: bool
    """Whether the fill was at the open, or at the close."""
    gap: float | None
    """The overnight move into the day of the fill."""
    held: Held | None = None
    days: int = 1
    """From this decision to the next."""

    @property
    def right(self) -> bool | None:
        return was_right(self.decision.action, self.change)

    @property
    def paid(self) -> bool | None:
        """Whether the position earned. Holding is judged like entering, and selling out by what that avoided."""
        decision = self.decision
        side = Action.following(decision.position) if decision.position else decision.action
        return was_right(side, self.held.stock) if self.held else None

    def lesson(self) -> Lesson:
        decision, case = self.decision, None
        if self.held and decision.volatility:
            case = Case(str(decision.day), decision.topics, round(self.held.excess, 6), decision.volatility)
        return Lesson(" ".join(decision.situation.split()), "open" if self.at_open else "close", case)

    def facts(self) -> dict[str, object]:
        """What the templates of reflections may use."""
        return {
            "situation": self.decision.situation,
            "fill": self.lesson().fill,
            "gap": self.gap,
            "action": self.decision.action.value,
            "reason": excerpt(self.decision.reason, QUOTED_REASON_CHARACTERS),
            "outcome": self.change,
            "right": self.right,
            "position": self.decision.position,
            "days": self.days,
            "move": self.held and self.held.stock,
            "market": self.held and self.held.market,
            "earned": self.held and self.decision.position * self.held.stock,
        }


def settle(
    decision: Pending, market: MarketView, index: MarketView | None, rules: Rules, horizon: int, until_next_fill: bool
) -> Outcome | None:
    """The outcome, once its last bar is visible. Asked at every decision, so that bar is never far back."""
    reach = horizon + 3 + ((market.now.date() - decision.day).days if decision.until else 0)
    bars = market.recent_bars(reach)
    filled = next((n for n, bar in enumerate(bars) if bar.day == decision.day), None)
    span = sum(decision.day <= bar.day < decision.until for bar in bars) if decision.until else 1
    if filled is None or not (move := move_from(bars, filled, rules, max(horizon, span))):
        return None
    held = None
    if until_next_fill and not (
        held := held_from(bars, filled, index.recent_bars(reach + 7) if index else [], rules, span)
    ):
        return None
    return Outcome(decision, move.change, move.at_open, move.gap, held, span)
