"""Settles decisions, and writes their lessons from the facts alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from memtrader.llm.embeddings import Vector
from memtrader.market.outcomes import move_from, was_right
from memtrader.market.view import MarketView
from memtrader.memory.layers import Lesson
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


@dataclass(frozen=True)
class Outcome:
    decision: Pending
    change: float
    """The stock's gross return from the fill."""
    at_open: bool
    """Whether the fill was at the open, or at the close."""
    gap: float | None
    """The overnight move into the day of the fill."""

    @property
    def right(self) -> bool | None:
        return was_right(self.decision.action, self.change)

    def lesson(self) -> Lesson:
        return Lesson(" ".join(self.decision.situation.split()), "open" if self.at_open else "close")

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
        }


def situation_vector(leading: Sequence[Vector]) -> Vector:
    """A day as one vector, in which each of its leading documents weighs half as much as the one before."""
    total = np.sum([vector / 2**rank for rank, vector in enumerate(leading)], axis=0, dtype=np.float32)
    return np.asarray(total / np.linalg.norm(total), dtype=np.float32)


def settle(decision: Pending, market: MarketView, rules: Rules, horizon: int) -> Outcome | None:
    """The outcome, once its last bar is visible. Asked every day, so that bar is never far back."""
    bars = market.recent_bars(horizon + 3)
    filled = next((n for n, bar in enumerate(bars) if bar.day == decision.day), None)
    move = None if filled is None else move_from(bars, filled, rules, horizon)
    return Outcome(decision, move.change, move.at_open, move.gap) if move else None
