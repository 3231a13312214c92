"""What scoring yields."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from memtrader.backtest.config import PortfolioConfig
from memtrader.backtest.ledger import Sleeve
from memtrader.backtest.limits import Limit
from memtrader.backtest.metrics import Metrics
from memtrader.backtest.plots import equity_figure
from memtrader.backtest.round_trips import RoundTrip
from memtrader.backtest.statistics import Returns, Statistics
from memtrader.backtest.views import results_view
from memtrader.llm.meter import Usage
from memtrader.results import Result
from memtrader.rules import Protocol

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Comparison = dict[str, Metrics]
"""By strategy: `agent`, `buy_and_hold`, and where there is what they need, `benchmark`, `momentum` and `sentiment`."""


@dataclass(frozen=True, repr=False)
class Results(Result):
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

    def growth(self, key: str) -> dict[date, float]:
        """At each close, what one unit of cash has become."""
        sleeves = list(self.sleeves[key].values())
        cash = sum(sleeve.cash for sleeve in sleeves)
        return {day: sum(sleeve.equity[day] for sleeve in sleeves) / cash for day in sleeves[0].equity}

    def plot(self) -> "Figure":
        """The equity and the drawdown, beside the baselines'."""
        return equity_figure({self.name_of(key): self.growth(key) for key in self.sleeves})

    def round_trips_frame(self) -> "pd.DataFrame":
        from memtrader.backtest.frames import round_trips_frame

        return round_trips_frame(self)

    def view(self) -> Iterable[RenderableType]:
        return results_view(self)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        fields = asdict(replace(self, sleeves={}, round_trips=[], limits=[]))
        return {key: value for key, value in fields.items() if key not in ("sleeves", "returns", "round_trips")} | {
            "protocol": self.protocol.value,
            "start": str(self.start),
            "end": str(self.end),
            "portfolio": self.portfolio.model_dump(),
            "limits": dict(Counter(limit.name for limit in self.limits)),
        }
