"""Holds an ablation's result, and shows it in the terminal and as an HTML page."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.text import Text

from memtrader.analysis.paper_table import FILES, PaperTable, differences_of, figures_of, stated_settings
from memtrader.backtest.cross_section import CrossSection, Ranking
from memtrader.backtest.metrics import Metrics
from memtrader.backtest.statistics import Span
from memtrader.backtest.statistics_views import RANKING_HEADINGS, detectable_gap, detectable_lead, ranking_cells
from memtrader.backtest.views import FICTIONAL, equity_figure, figure
from memtrader.config import Config
from memtrader.files import replace_file
from memtrader.journal.run import Run
from memtrader.results import Result
from memtrader.stats.bootstrap import FEWEST_DAYS, Interval
from memtrader.terminal import figures_table, printable, tickers_in_words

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
    "no_links": "No links",
    "no_patterns": "No patterns",
    "placebo": "Placebo outcomes",
    "classic": "The classic agent",
}


@dataclass(frozen=True)
class Planted:
    """Counts the days with a planted effect in the fictional market, and how many an arm called right or wrong."""

    days: int
    right: int
    wrong: int


@dataclass(frozen=True)
class Arm:
    name: str
    decisions: dict[str, int]
    metrics: Metrics
    differing: int
    """The number of this arm's decisions that differ from those of the full-memory arm."""
    gain_of_full: Interval | None
    """The full-memory arm's annualized return minus this arm's. The interval is corrected for the number of arms."""
    planted: Planted | None
    cross_section: CrossSection | None
    cross_section_gain: Ranking | None
    """The full-memory arm's cross-sectional figures minus this arm's, paired by date."""


@dataclass(frozen=True, repr=False)
class Ablation(Result):
    path: str
    model: str
    tickers: list[str]
    start: str
    end: str
    days: int
    days_a_year: int
    fictional: bool
    arms: list[Arm]
    """The variants of the agent that were run, beginning with the one that has its full memory."""
    buy_and_hold: Metrics

    @property
    def span(self) -> Span:
        return Span(self.days, self.days_a_year)

    def view(self) -> Iterator[RenderableType]:
        yield Text(printable(_title(self)), style="bold")
        yield from _verdict(self)
        if self.fictional:
            yield Text(FICTIONAL, style="yellow")
        yield figures_table(_headings(self), _rows(self))
        if self.arms[0].planted:
            yield "Planted side is how often the agent took the side that this fictional market's hidden rules reward."
        for table in _ranking_tables(self):
            yield figures_table(table[0], table[1:])
        yield printable(f"The plot is in {Path(self.path, PAGE)}, beside the tables {', '.join(FILES)}.")

    def plot(self) -> "Figure":
        """Plot each arm's equity and drawdown."""
        return equity_figure(
            {LABELS[a.name]: Run(Path(self.path, a.name)).results().growth("agent") for a in self.arms}
        )

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, **asdict(self)}


def paper_table(ablation: Ablation, configs: Mapping[str, Config]) -> PaperTable:
    rows = {LABELS[arm.name]: figures_of(arm.metrics, ranking=arm.cross_section) for arm in ablation.arms}
    leads = {
        f"Full memory less {LABELS[arm.name].lower()}": differences_of(arm.gain_of_full, arm.cross_section_gain)
        for arm in ablation.arms[1:]
    }
    settings = {LABELS[name]: stated_settings(config) for name, config in configs.items()}
    return PaperTable(
        f"{_title(ablation)}.", rows | {"Buy and hold": figures_of(ablation.buy_and_hold)}, leads, settings
    )


def write_ablation(ablation: Ablation, folder: Path) -> None:
    from memtrader.report.page.templates import template

    gains = {LABELS[arm.name]: arm.gain_of_full for arm in ablation.arms[1:]}
    reach = max((ablation.span.scale * max(-gain.low, gain.high) for gain in gains.values() if gain), default=1.0)
    step = next(m * 10.0**power for power in range(-6, 9) for m in (1, 2, 5) if reach <= 3 * m * 10.0**power)
    page = template(Path(__file__).with_name("ablation.html.j2")).render(
        ablation=ablation,
        title=_title(ablation),
        fictional=FICTIONAL,
        verdict=list(_verdict(ablation)),
        headings=_headings(ablation),
        rows=_rows(ablation),
        rankings=list(_ranking_tables(ablation)),
        gains=gains,
        step=step,
    )
    replace_file(folder / PAGE, page)
    replace_file(folder / "ablation.json", json.dumps(ablation.to_dict(), indent=1) + "\n")


def _title(ablation: Ablation) -> str:
    return f"{tickers_in_words(ablation.tickers)}, {ablation.start} to {ablation.end} ({ablation.days} trading days)"


def _headings(ablation: Ablation) -> list[str]:
    planted = ["Planted side"] if ablation.arms[0].planted else []
    return ["", "Return", "Sharpe ratio", "Decisions changed", *planted, "Full memory's lead (95%)"]


def _rows(ablation: Ablation) -> list[list[str]]:
    rows = []
    for arm in ablation.arms:
        is_full, total = arm is ablation.arms[0], sum(arm.decisions.values())
        planted = [f"{arm.planted.right / arm.planted.days:.0%} of {arm.planted.days}"] if arm.planted else []
        label = LABELS[arm.name] + (f" ({arm.decisions['failed']} failed)" if arm.decisions["failed"] else "")
        gain = ablation.span.points(arm.gain_of_full) if arm.differing else "none"
        changed, lead = ("", "") if is_full else (f"{arm.differing} of {total}", gain)
        figures = [figure(arm.metrics, name) for name in ("cumulative_return", "sharpe_ratio")]
        rows.append([label, *figures, changed, *planted, lead])
    held = [figure(ablation.buy_and_hold, name) for name in ("cumulative_return", "sharpe_ratio")]
    return [*rows, ["Buy and hold", *held, *[""] * (len(rows[0]) - 3)]]


def _ranking_tables(ablation: Ablation) -> Iterator[list[list[str]]]:
    """Yield the tables of the arms' cross-sectional figures and of full memory's lead, each with its headings first."""
    for corner, rankings in (
        ("Across tickers", {arm.name: arm.cross_section for arm in ablation.arms}),
        ("Full memory's lead over", {arm.name: arm.cross_section_gain for arm in ablation.arms}),
    ):
        if rows := [[LABELS[name], *ranking_cells(r, ablation.span)] for name, r in rankings.items() if r]:
            yield [[corner, *RANKING_HEADINGS], *rows]


def _verdict(ablation: Ablation) -> Iterator[str]:
    def named(arms: list[Arm]) -> str:
        return ", ".join(f'"{LABELS[arm.name].lower()}"' for arm in arms)

    others = ablation.arms[1:]
    ranked = [(arm, gap) for arm in others if arm.cross_section_gain and (gap := arm.cross_section_gain.rank_ic)]
    for side, arms in (
        ("better", [a for a, g in ranked if g.low > 0]),
        ("worse", [a for a, g in ranked if g.high < 0]),
    ):
        if arms:
            yield f"Full memory ranked the tickers {side} than {named(arms)}, by more than luck would explain."
    if ranked and not any(gap.excludes_zero for _, gap in ranked):
        yield "Full memory ranked the tickers no better and no worse than any arm, as far as these days can show."
    yield from detectable_lead(arm.cross_section_gain for arm in others)
    gains = [(arm, arm.gain_of_full) for arm in others if arm.gain_of_full]
    if not gains:
        cause = (
            "No arm traded differently from full memory" if ablation.days >= FEWEST_DAYS else "The window is too short"
        )
        yield f"{cause}, so nothing shows whether memory helped." if others else "There is no arm to compare with."
        return
    beaten, better = [arm for arm, gain in gains if gain.low > 0], [arm for arm, gain in gains if gain.high < 0]
    if beaten:
        yield f"Full memory did better than {named(beaten)}, by more than luck would explain."
    if better:
        yield f"Full memory did worse than {named(better)}, by more than luck would explain."
    if not beaten and not better:
        yield "These days do not show that memory helped, or that it hurt: luck could explain every gap in return."
    yield from detectable_gap((gain, ablation.span) for _, gain in gains if not gain.excludes_zero)
    if len(others) > 1:
        yield f"The intervals are widened to hold for the {len(others)} comparisons together."
