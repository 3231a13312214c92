"""A sweep in the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from memtrader.analysis.paper_table import FILES
from memtrader.backtest.statistics_views import RANKING_HEADINGS, Span, detectable_gap, detectable_lead, ranking_cells
from memtrader.terminal import figures_table, printable, tickers_in_words

if TYPE_CHECKING:
    from memtrader.analysis.sweep.summary import Sweep, VariantSummary


def sweep_view(sweep: "Sweep") -> Iterator[RenderableType]:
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


def _cell(cell: "VariantSummary") -> str:
    if cell.mean_return is None:
        return "failed"
    ratio = "n/a" if cell.mean_sharpe is None else f"{cell.mean_sharpe:.2f}"
    spreads = [
        "" if spread is None else f" ± {spread:{form}}"
        for spread, form in ((cell.sd_return, ".1%"), (cell.sd_sharpe, ".2f"))
    ]
    lost = f"\n{cell.failed_runs} run(s) failed" if cell.failed_runs else ""
    return f"{cell.mean_return:+.1%}{spreads[0]}\n{ratio}{spreads[1]}{lost}"


def _held(cell: "VariantSummary | None") -> str:
    if cell is None:
        return "n/a"
    return f"{cell.buy_and_hold_return:+.1%}\n" + (
        "n/a" if cell.buy_and_hold_sharpe is None else f"{cell.buy_and_hold_sharpe:.2f}"
    )
