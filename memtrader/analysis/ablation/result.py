"""What an ablation found."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from memtrader.analysis.ablation.views import LABELS, ablation_view
from memtrader.backtest.metrics import Metrics
from memtrader.backtest.plots import equity_figure
from memtrader.journal.run import Run
from memtrader.results import Result
from memtrader.stats.bootstrap import Interval

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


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


@dataclass(frozen=True, repr=False)
class Ablation(Result):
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

    def view(self) -> Iterator[RenderableType]:
        return ablation_view(self)

    def plot(self) -> "Figure":
        """Each arm's equity and drawdown."""
        return equity_figure(
            {LABELS[a.name]: Run(Path(self.path, a.name)).results().growth("agent") for a in self.arms}
        )

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, **asdict(self)}
