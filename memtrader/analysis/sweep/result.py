"""Holds a sweep's result, and shows it in the terminal."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.text import Text

from memtrader.analysis.paper_table import FILES
from memtrader.backtest.cross_section import Ranking
from memtrader.backtest.statistics import Span
from memtrader.backtest.statistics_views import RANKING_HEADINGS, detectable_gap, detectable_lead, ranking_cells
from memtrader.backtest.views import equity_figure
from memtrader.journal.run import Run
from memtrader.results import Result
from memtrader.stats.bootstrap import Interval
from memtrader.terminal import figures_table, printable, tickers_in_words

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

RUNS = "runs"


@dataclass(frozen=True)
class RunSummary:
    """The figures of one run in a sweep, or the error that ended it."""

    name: str
    variant: str
    tickers: str
    window: str
    repeat: int
    error: str | None
    decisions: int = 0
    failed_decisions: int = 0
    cumulative_return: float | None = None
    sharpe_ratio: float | None = None
    annualized_volatility: float | None = None
    max_drawdown: float | None = None
    deflated_sharpe: float | None = None
    memorisation: str | None = None


@dataclass(frozen=True)
class VariantSummary:
    """Summarizes the repeats of one variant on the same tickers and window. The means leave out failed runs."""

    variant: str
    tickers: str
    window: str
    runs: int
    failed_runs: int
    decisions: int
    failed_decisions: int
    failure_rate: float | None
    mean_return: float | None
    sd_return: float | None
    mean_sharpe: float | None
    sd_sharpe: float | None
    mean_volatility: float | None
    sd_volatility: float | None
    mean_drawdown: float | None
    sd_drawdown: float | None
    buy_and_hold_return: float | None
    buy_and_hold_sharpe: float | None


@dataclass(frozen=True)
class PairedDifference:
    variant: str
    against: str
    """The name of what the variant is compared with: `buy_and_hold`, or the grid's first variant."""
    gap: Interval | None
    cross_section: Ranking | None
    """The difference in cross-sectional figures, if the runs have enough tickers. Buy-and-hold counts as zero."""
    days: int
    days_a_year: int


@dataclass(frozen=True, repr=False)
class Sweep(Result):
    path: str
    trials: int
    """The number of runs that the Sharpe ratio is deflated for: the grid's, and any others in the sweep's folder."""
    runs: list[RunSummary]
    table: list[VariantSummary]
    differences: list[PairedDifference]

    def view(self) -> Iterator[RenderableType]:
        return _sweep_view(self)

    def plot(self) -> "Figure":
        """Plot each finished run's equity and drawdown."""
        runs = {f"{r.variant} ({r.name[-8:]})": Run(Path(self.path, RUNS, r.name)) for r in self.runs if not r.error}
        return equity_figure({name: run.results().growth("agent") for name, run in runs.items()})

    @property
    def best(self) -> RunSummary | None:
        rated = (run for run in self.runs if run.deflated_sharpe is not None and run.sharpe_ratio is not None)
        return max(rated, key=lambda run: run.sharpe_ratio or 0, default=None)

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, **asdict(self)}


def _sweep_view(sweep: Sweep) -> Iterator[RenderableType]:
    for window in dict.fromkeys(cell.window for cell in sweep.table):
        cells = [cell for cell in sweep.table if cell.window == window]
        yield Text(f"{window.capitalize()}: return and Sharpe ratio, mean ± deviation over repeats", style="bold")
        columns = list(dict.fromkeys(cell.tickers for cell in cells))
        rows = []
        held = {cell.tickers: cell for cell in cells if cell.buy_and_hold_return is not None}
        for variant in dict.fromkeys(cell.variant for cell in cells):
            own = [cell for cell in cells if cell.variant == variant]
            failed, decided = sum(cell.failed_decisions for cell in own), sum(cell.decisions for cell in own)
            rows.append([variant, *map(_cell, own), f"{failed / decided:.1%}" if decided else "n/a"])
        rows.append(["Buy and hold", *(_held(held.get(tickers)) for tickers in columns), ""])
        yield figures_table(
            ["", *(tickers_in_words(c.split("+")).replace(", ", "+") for c in columns), "Failed decisions"], rows
        )
    if sweep.differences:
        spanned = [(pair, Span(pair.days, pair.days_a_year)) for pair in sweep.differences]
        gaps = [(pair.variant, pair.against.replace("_", " "), span.points(pair.gap)) for pair, span in spanned]
        yield figures_table(["", "Against", "Return (95%)"], gaps)
        ranked = [
            [pair.variant, pair.against.replace("buy_and_hold", "zero"), *ranking_cells(pair.cross_section, span)]
            for pair, span in spanned
            if pair.cross_section
        ]
        if ranked:
            yield figures_table(["Across tickers", "Against", *RANKING_HEADINGS], ranked)
        yield from detectable_gap((pair.gap, span) for pair, span in spanned)
        yield from detectable_lead(pair.cross_section for pair in sweep.differences)
        yield f"These pair the same tickers and dates, and the intervals hold for all {len(sweep.differences)} at once."
    if (best := sweep.best) and best.deflated_sharpe is not None:
        chance = "over 99%" if best.deflated_sharpe > 0.99 else f"{best.deflated_sharpe:.0%}"
        yield printable(
            f"The best run is {best.name}, with a Sharpe ratio of {best.sharpe_ratio:.2f}. Deflated for {sweep.trials} "
            f"trial(s), the chance that its true ratio is above zero is {chance}, where 95% is the usual bar. A rising "
            "stock can pass that bar too, so see the gaps to buy-and-hold."
        )
    for run in (run for run in sweep.runs if run.error):
        yield Text(printable(f"{run.name} failed: {run.error}"), style="red")
    yield printable(f"The runs, runs.csv, table.csv and differences.csv are in {sweep.path}, with {', '.join(FILES)}.")


def _cell(cell: VariantSummary) -> str:
    if cell.mean_return is None:
        return "failed"
    ratio = "n/a" if cell.mean_sharpe is None else f"{cell.mean_sharpe:.2f}"
    spreads = [
        "" if spread is None else f" ± {spread:{form}}"
        for spread, form in ((cell.sd_return, ".1%"), (cell.sd_sharpe, ".2f"))
    ]
    lost = f"\n{cell.failed_runs} run(s) failed" if cell.failed_runs else ""
    return f"{cell.mean_return:+.1%}{spreads[0]}\n{ratio}{spreads[1]}{lost}"


def _held(cell: VariantSummary | None) -> str:
    if cell is None:
        return "n/a"
    ratio = "n/a" if cell.buy_and_hold_sharpe is None else f"{cell.buy_and_hold_sharpe:.2f}"
    return f"{cell.buy_and_hold_return:+.1%}\n{ratio}"
