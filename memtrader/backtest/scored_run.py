"""The figures that scoring computes, apart from how they are shown."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pandas as pd

from memtrader.backtest.config import PortfolioConfig
from memtrader.backtest.ledger import Sleeve
from memtrader.backtest.limits import Limit
from memtrader.backtest.metrics import Metrics
from memtrader.backtest.round_trips import RoundTrip
from memtrader.backtest.statistics import Returns, Span, Statistics
from memtrader.llm.meter import Usage
from memtrader.results import Result
from memtrader.rules import Protocol

Comparison = dict[str, Metrics]
"""By strategy: `agent`, `buy_and_hold`, and where there is what they need, `benchmark`, `momentum` and `sentiment`."""


@dataclass(frozen=True, repr=False)
class ScoredRun(Result):
    """The data of a scored run, which the views read. `Results` adds the ways to show it, and documents the fields."""

    protocol: Protocol
    start: date
    end: date
    days: int
    decisions: dict[str, int]
    metrics_basis: str
    """`backtrader` or `finllm`."""
    metrics: Comparison
    backtrader_metrics: Comparison
    tickers: dict[str, Comparison]
    benchmark: str | None
    fictional: bool
    statistics: Statistics
    portfolio: PortfolioConfig
    is_pooled: bool
    """Whether the tickers shared one pot of cash."""
    contributions: dict[str, float]
    """Each ticker's profit after costs, over the starting cash."""
    interest: float
    """Earned on cash, less that paid on a loan."""
    limits: list[Limit] = field(repr=False)
    """Those that bit. The JSON counts them by name."""
    round_trips: list[RoundTrip] = field(compare=False, repr=False)
    returns: Returns = field(compare=False, repr=False)
    sleeves: dict[str, dict[str, Sleeve]] = field(compare=False, repr=False)
    """By strategy and ticker. Like the returns and the round trips, they are not in the JSON."""
    daily_ranking: pd.DataFrame | None = field(compare=False, repr=False)
    """The cross-section's figures on each date, from which runs are paired."""
    usage: Usage = field(default_factory=Usage)
    unfilled: list[dict[str, Any]] = field(default_factory=list)
    """The decisions that wait for a bar, as `log` has them."""
    strategy: str = "agent"
    """The name of what decided. Its figures stand under the key `agent`, whatever it is."""

    def name_of(self, key: str) -> str:
        """The heading for a key of `metrics`."""
        if key == "agent" and self.strategy != "agent":
            return f"Strategy ({self.strategy})"
        return f"Benchmark ({self.benchmark})" if key == "benchmark" else key.replace("_", " ").capitalize()

    @property
    def span(self) -> Span:
        return Span(len(self.returns.days), self.returns.periods)

    @property
    def is_short(self) -> bool:
        return self.span.is_short
