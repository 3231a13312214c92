"""What scoring yields."""

from dataclasses import asdict, dataclass, field
from datetime import date
from typing import Any

from memtrader.backtest.metrics import Metrics
from memtrader.llm.meter import Usage
from memtrader.rules import Protocol

Comparison = dict[str, Metrics]
"""By strategy: `agent`, `buy_and_hold` and, for a portfolio whose dataset names one, `benchmark`."""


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
    usage: Usage = field(default_factory=Usage)
    unfilled: list[dict[str, Any]] = field(default_factory=list)
    """The decisions that wait for a bar, as `log` has them."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self) | {"protocol": self.protocol.value, "start": str(self.start), "end": str(self.end)}
