"""The agent's risk stance, which follows its own recent returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from memtrader.agent.config import AgentConfig, Stance
from memtrader.market.view import MarketView
from memtrader.rules import Rules

DAYS = 3


@dataclass(frozen=True)
class PositionChange:
    """The positions before and after one day's fill."""

    day: date
    before: int
    after: int


def own_return(holdings: Sequence[PositionChange], market: MarketView, rules: Rules) -> float:
    """Return the gross return of the agent's positions over the last three complete days."""
    by_day, growth = {holding.day: holding for holding in holdings}, 1.0
    for previous, bar in pairwise(market.recent_bars(DAYS + 1)):
        # A decision at the close sees today's bar before today's holding exists.
        carried = next((holding.after for holding in reversed(holdings) if holding.day <= previous.day), 0)
        holding = by_day.get(bar.day, PositionChange(bar.day, carried, carried))
        fill = rules.fill_price(bar.open, bar.close)
        growth *= (1 + holding.before * (fill / previous.close - 1)) * (1 + holding.after * (bar.close / fill - 1))
    return growth - 1


def stance(config: AgentConfig, recent_return: float) -> Stance:
    if config.risk == "adaptive":
        return "averse" if recent_return < 0 else "seeking"
    return config.risk
