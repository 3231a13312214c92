"""What scoring yields."""

from dataclasses import asdict, dataclass, field, replace
from datetime import date
from typing import Any

from memtrader.backtest.metrics import Metrics
from memtrader.backtest.sleeve import Sleeve
from memtrader.backtest.statistics import Returns, Statistics
from memtrader.llm.meter import Usage
from memtrader.rules import Protocol

Comparison = dict[str, Metrics]
"""By strategy: `agent`, `buy_and_hold`, and where there is what they need, `benchmark`, `momentum` and `sentiment`."""


@dataclass(frozen=True)
class Results:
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
    warnings: list[str]
    statistics: Statistics
    returns: Returns = field(compare=False, repr=False)
    sleeves: dict[str, dict[str, Sleeve]] = field(compare=False, repr=False)
    """By strategy and ticker. Like the returns, they are not in the JSON."""
    usage: Usage = field(default_factory=Usage)
    unfilled: list[dict[str, Any]] = field(default_factory=list)
    """The decisions that wait for a bar, as `log` has them."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        found = {
            key: value for key, value in asdict(replace(self, sleeves={})).items() if key not in ("sleeves", "returns")
        }
        return found | {"protocol": self.protocol.value, "start": str(self.start), "end": str(self.end)}
