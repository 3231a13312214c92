"""What the agent takes from its outcomes: the facts for a lesson, its risk stance, and the placebo control."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

from pydantic import BaseModel

from memtrader.agent.config import AgentConfig, Stance
from memtrader.market.outcomes import Move, move_after, overnight_gap, was_right
from memtrader.market.view import MarketView
from memtrader.memory.layers import Case, Lesson
from memtrader.rules import Action, Rules
from memtrader.text.sentences import excerpt

STANCE_DAYS = 3
QUOTED_REASON_CHARACTERS = 80
PLACEBO_POOL = 250


@dataclass(frozen=True)
class PositionChange:
    """The positions before and after one day's fill."""

    day: date
    before: int
    after: int


def own_return(holdings: Sequence[PositionChange], market: MarketView, rules: Rules) -> float:
    """Return the gross return of the agent's positions over the last three complete days."""
    by_day, growth = {holding.day: holding for holding in holdings}, 1.0
    for previous, bar in pairwise(market.recent_bars(STANCE_DAYS + 1)):
        # A decision at the close sees today's bar before today's holding exists.
        carried = next((holding.after for holding in reversed(holdings) if holding.day <= previous.day), 0)
        holding = by_day.get(bar.day, PositionChange(bar.day, carried, carried))
        fill = rules.fill_price(bar.open, bar.close)
        growth *= (1 + holding.before * (fill / previous.close - 1)) * (1 + holding.after * (bar.close / fill - 1))
    return growth - 1


def stance(config: AgentConfig, recent_return: float) -> Stance:
    """Return the agent's risk stance. An adaptive stance follows the agent's own recent return."""
    if config.risk == "adaptive":
        return "averse" if recent_return < 0 else "seeking"
    return config.risk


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
    """The stock's usual move from one decision to the next, or None if the run looks for no patterns."""
    until: date | None = None
    """The day of the next decision, in a run that does not decide daily."""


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

    def lesson(self) -> Lesson:
        decision, case = self.decision, None
        if decision.volatility:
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


class Placebo(BaseModel):
    """The control for learning, which tells the agent outcomes that are real, but belong to other days."""

    earlier: list[tuple[Move, float]] = []
    """The move and the excess return of each of the latest true outcomes."""
    told: dict[date, float] = {}
    """The false returns that the agent was told for its last few decisions, by their days."""

    def swap(self, ticker: str, outcome: Outcome) -> Outcome:
        """Replace an outcome's returns with those of a random earlier one. The very first is told no move at all."""
        day = outcome.decision.day
        move, excess = random.Random(f"{ticker} {day}").choice(self.earlier or [(Move(0.0, None), 0.0)])
        self.earlier = [*self.earlier, (outcome.move, outcome.excess)][-PLACEBO_POOL:]
        self.told = dict([*self.told.items(), (day, move.stock)][-STANCE_DAYS:])
        return replace(outcome, move=move, excess=excess)

    def own_return(self, holdings: Sequence[PositionChange]) -> float:
        """Return what the agent believes that its recent positions earned."""
        return math.prod(1 + holding.after * self.told.get(holding.day, 0) for holding in holdings) - 1
