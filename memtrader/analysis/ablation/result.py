"""What an ablation found: in the terminal, and as a page with a plot."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.text import Text

from memtrader.backtest.metrics import Metrics
from memtrader.backtest.plots import equity_figure
from memtrader.backtest.statistics_views import points
from memtrader.backtest.views import FICTIONAL, figure
from memtrader.files import replace_file
from memtrader.journal.run import Run
from memtrader.results import Result
from memtrader.stats.bootstrap import Interval
from memtrader.terminal import figures_table, printable

if TYPE_CHECKING:
    from plotly.graph_objects import Figure
PAGE = "ablation.html"
LABELS = {
    "full": "Full memory",
    "today_only": "Today's documents only",
    "no_short": "No short layer",
    "no_middle": "No middle layer",
    "no_long": "No long layer",
    "no_reflection": "No reflections",
    "placebo": "Placebo outcomes",
}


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


def ablation_view(ablation: Ablation) -> Iterator[RenderableType]:
    yield Text(printable(_title(ablation)), style="bold")
    if ablation.fictional:
        yield Text(FICTIONAL, style="yellow")
    yield figures_table(_headings(ablation), _rows(ablation))
    yield from _verdict(ablation)
    yield printable(f"The plot is in {Path(ablation.path, PAGE)}.")


def write_ablation(ablation: Ablation, folder: Path) -> None:
    from memtrader.report.page.templates import template

    gains = {LABELS[arm.name]: arm.gain_of_full for arm in ablation.arms[1:]}
    reach = max((max(-gain.low, gain.high) for gain in gains.values() if gain), default=1.0)
    step = next(m * 10.0**power for power in range(-6, 9) for m in (1, 2, 5) if reach <= 3 * m * 10.0**power)
    page = template(Path(__file__).with_name("ablation.html.j2")).render(
        ablation=ablation,
        title=_title(ablation),
        fictional=FICTIONAL,
        verdict=list(_verdict(ablation)),
        headings=_headings(ablation),
        rows=_rows(ablation),
        gains=gains,
        step=step,
    )
    replace_file(folder / PAGE, page)
    replace_file(folder / "ablation.json", json.dumps(ablation.to_dict(), indent=1) + "\n")


def _title(ablation: Ablation) -> str:
    return f"{', '.join(ablation.tickers)}, {ablation.start} to {ablation.end} ({ablation.days} trading days)"


def _headings(ablation: Ablation) -> list[str]:
    planted = ["Planted side"] if ablation.arms[0].planted else []
    return ["", "Return", "Sharpe ratio", "Decisions changed", *planted, "Full memory's lead, points a year (95%)"]


def _rows(ablation: Ablation) -> list[list[str]]:
    rows = []
    for arm in ablation.arms:
        is_full, total = arm is ablation.arms[0], sum(arm.decisions.values())
        planted = [f"{arm.planted.right / arm.planted.days:.0%} of {arm.planted.days}"] if arm.planted else []
        label = LABELS[arm.name] + (f" ({arm.decisions['failed']} failed)" if arm.decisions["failed"] else "")
        changed, lead = ("", "") if is_full else (f"{arm.differing} of {total}", points(arm.gain_of_full))
        figures = [figure(arm.metrics, name) for name in ("cumulative_return", "sharpe_ratio")]
        rows.append([label, *figures, changed, *planted, lead])
    held = [figure(ablation.buy_and_hold, name) for name in ("cumulative_return", "sharpe_ratio")]
    return [*rows, ["Buy and hold", *held, *[""] * (len(rows[0]) - 3)]]


def _verdict(ablation: Ablation) -> Iterator[str]:
    def named(arms: list[Arm]) -> str:
        return ", ".join(f'"{LABELS[arm.name].lower()}"' for arm in arms)

    others = ablation.arms[1:]
    gains = [(arm, arm.gain_of_full) for arm in others if arm.gain_of_full]
    if not gains:
        cause = "No arm traded differently from full memory" if ablation.days >= 20 else "The window is too short"
        yield f"{cause}, so nothing shows whether memory helped." if others else "There is no arm to compare with."
        return
    beaten, better = [arm for arm, gain in gains if gain.low > 0], [arm for arm, gain in gains if gain.high < 0]
    if beaten:
        yield f"Full memory did better than {named(beaten)}, by more than luck would explain."
    if better:
        yield f"Full memory did worse than {named(better)}, by more than luck would explain."
    if not beaten and not better:
        yield "These days do not show that memory helped, or that it hurt: luck could explain every difference."
    if unclear := sorted({round(100 * gain.detectable) for _, gain in gains if not gain.excludes_zero}):
        needed = (
            f"{unclear[0]:,} to {unclear[-1]:,} points a year, by the arm"
            if unclear[1:]
            else f"{unclear[0]:,} points a year"
        )
        yield f"Where an interval includes zero, these days could detect only a lead of {needed}, and no smaller one."
    if len(others) > 1:
        yield f"The intervals are widened to hold for all {len(others)} comparisons at once."
