"""What an ablation found."""

from dataclasses import asdict, dataclass
from typing import Any

from memtrader.backtest.metrics import Metrics
from memtrader.stats.bootstrap import Interval


@dataclass(frozen=True)
class Planted:
    """The fictional market's days with a hidden effect, and how many of them got its side or the other."""

    days: int
    right: int
    wrong: int


@dataclass(frozen=True)
class Arm:
    name: str
    decisions: dict[str, int]
    metrics: Metrics
    differing: int
    """Decisions that are not those of full memory."""
    gain_of_full: Interval | None
    """Full memory's yearly return less this arm's. The intervals of all the arms hold at once."""
    planted: Planted | None


@dataclass(frozen=True)
class Ablation:
    path: str
    model: str
    tickers: list[str]
    start: str
    end: str
    days: int
    fictional: bool
    arms: list[Arm]
    """Full memory comes first."""
    buy_and_hold: Metrics
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, **asdict(self)}
