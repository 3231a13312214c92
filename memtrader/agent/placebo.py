"""The control for learning: the agent is told outcomes that are real, but belong to other days."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from pydantic import BaseModel

from memtrader.agent.character import DAYS, Holding
from memtrader.agent.reflection import Outcome
from memtrader.market.outcomes import Held

POOL = 250


class Placebo(BaseModel):
    settled: list[float] = []
    """The latest true outcomes."""
    held: list[Held] = []
    told: dict[date, float] = {}
    """What stood in for those of the last few decisions."""

    def swap(self, ticker: str, outcome: Outcome) -> Outcome:
        """The draw is among earlier outcomes, so it is never the true one. The first has none, and gets 0."""
        day = outcome.decision.day
        change = random.Random(f"{ticker} {day}").choice(self.settled or [0.0])
        self.settled = [*self.settled, outcome.change][-POOL:]
        self.told = dict([*self.told.items(), (day, change)][-DAYS:])
        if not outcome.held:
            return replace(outcome, change=change)
        held = random.Random(f"{ticker} {day}").choice(self.held or [Held(0.0, None)])
        self.held = [*self.held, outcome.held][-POOL:]
        return replace(outcome, change=change, held=held)

    def own_return(self, holdings: Sequence[Holding]) -> float:
        return math.prod(1 + holding.after * self.told.get(holding.day, 0) for holding in holdings) - 1
