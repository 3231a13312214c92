"""The control for learning: the agent is told outcomes that are real, but belong to other days."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from pydantic import BaseModel

from memtrader.agent.lessons import Outcome
from memtrader.agent.stance import DAYS, PositionChange
from memtrader.market.outcomes import Move

POOL = 250


class Placebo(BaseModel):
    earlier: list[tuple[Move, float]] = []
    """The move and the excess return of each of the latest true outcomes."""
    told: dict[date, float] = {}
    """The false returns that the agent was told for its last few decisions, by their days."""

    def swap(self, ticker: str, outcome: Outcome) -> Outcome:
        """Replace an outcome's returns with those of a random earlier one. The very first is told no move at all."""
        day = outcome.decision.day
        move, excess = random.Random(f"{ticker} {day}").choice(self.earlier or [(Move(0.0, None), 0.0)])
        self.earlier = [*self.earlier, (outcome.move, outcome.excess)][-POOL:]
        self.told = dict([*self.told.items(), (day, move.stock)][-DAYS:])
        return replace(outcome, move=move, excess=excess)

    def own_return(self, holdings: Sequence[PositionChange]) -> float:
        """Return what the agent believes that its recent positions earned."""
        return math.prod(1 + holding.after * self.told.get(holding.day, 0) for holding in holdings) - 1
