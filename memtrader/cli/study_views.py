"""An audit, an explanation and a sweep in the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from memtrader.report.model_views import usage_in_words
from memtrader.report.statistics_words import points
from memtrader.report.terminal_text import printable

if TYPE_CHECKING:
    from memtrader.runs.findings.audit import Audit
    from memtrader.studies.sweep.summary import Cell, Sweep
    from memtrader.studies.why import Explanation

TEXT_SHOWN = 150


def audit_view(audit: "Audit") -> Iterator[RenderableType]:
    yield Text(audit.headline, style="bold" if audit.passed else "bold red")
    yield printable(audit.reason)
    if found := audit.difference:
        yield printable(f"The first difference is in the {found['what']} of {found['ticker']} on {found['date']}.")
        yield printable(f"  In the journal: {found['journal'] or '(nothing)'}")
        yield printable(f"  Rebuilt:        {found['rebuilt'] or '(nothing)'}")
    if audit.days:
        yield f"Days sampled: {', '.join(map(str, audit.days))}."
    for heading, listed in (("It checked:", audit.checked), ("It cannot see:", audit.cannot_see)):
        if listed:
            yield printable(heading)
            yield from (printable(f"- {point}") for point in listed)


def explanation_view(found: "Explanation") -> Iterator[RenderableType]:
    again = found.asked_again
    chance = (
        f" ({again.probabilities[again.action]:.0%})" if again.probabilities and again.action == found.action else ""
    )
    yield Text(printable(f"{found.ticker}, {found.date}: {found.action}{chance}"), style="bold")
    if not found.memories:
        yield "No memory was recalled that day."
        return
    support = [Column(f"Adds to {again.action}", justify="right")] if again.probabilities else []
    table = Table("Memory", "Cited", "Without it", *support, Column("Text", overflow="fold"), box=box.SIMPLE_HEAD)
    for memory in found.memories:
        without = Text(memory.without.action, style="bold" if memory.changes_action else "")
        shift = ["" if memory.support is None else f"{100 * memory.support:+.1f} pts"] if support else []
        text = memory.text if len(memory.text) <= TEXT_SHOWN else f"{memory.text[:TEXT_SHOWN]}..."
        table.add_row(f"{memory.id} {memory.layer}", "yes" if memory.cited else "", without, *shift, printable(text))
    yield table
    movers, cited = ([str(m.id) for m in found.memories if getattr(m, flag)] for flag in ("changes_action", "cited"))
    moved = f"Leaving out {' or '.join(movers)} changes it" if movers else "No one memory changes the decision"
    if unanswered := [str(memory.id) for memory in found.memories if memory.without.action == "failed"]:
        yield Text(
            f"Without {' or '.join(unanswered)}, the model gave no usable answer, so nothing is known of those.",
            style="red",
        )
        moved = moved if movers else "None of the others changes the decision"
    strongest = max(found.memories, key=lambda memory: memory.support or 0)
    most = f", and {strongest.id} adds most to it" if (strongest.support or 0) > 0 else ""
    yield f"{moved}{most}. The model cited {' and '.join(cited) or 'none'}."
    yield f"This took {usage_in_words(found.usage)}."


def sweep_view(sweep: "Sweep") -> Iterator[RenderableType]:
    for window in dict.fromkeys(cell.window for cell in sweep.table):
        cells = [cell for cell in sweep.table if cell.window == window]
        yield Text(f"{window.capitalize()}: return and Sharpe ratio, mean ± deviation over repeats", style="bold")
        columns = list(dict.fromkeys(cell.tickers for cell in cells))
        table = _table("", *columns, "Failed decisions")
        held = {cell.tickers: cell for cell in cells if cell.buy_and_hold_return is not None}
        for variant in dict.fromkeys(cell.variant for cell in cells):
            own = [cell for cell in cells if cell.variant == variant]
            failed, decided = sum(cell.failed_decisions for cell in own), sum(cell.decisions for cell in own)
            table.add_row(printable(variant), *map(_cell, own), f"{failed / decided:.1%}" if decided else "n/a")
        table.add_row("Buy and hold", *(_held(held.get(tickers)) for tickers in columns), "")
        yield table
    if sweep.differences:
        table = _table("", "Against", "Points a year (95%)")
        for each in sweep.differences:
            table.add_row(printable(each.variant), printable(each.against.replace("_", " ")), points(each.gap))
        yield table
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
    yield printable(f"The runs, runs.csv, table.csv and differences.csv are in {sweep.path}.")


def _table(*headings: str) -> Table:
    columns = (Column(printable(heading), justify="right", overflow="fold") for heading in headings[1:])
    return Table(Column(headings[0], overflow="fold"), *columns, box=box.SIMPLE_HEAD)


def _cell(cell: "Cell") -> str:
    if cell.mean_return is None:
        return "failed"
    ratio = "n/a" if cell.mean_sharpe is None else f"{cell.mean_sharpe:.2f}"
    spreads = [
        "" if spread is None else f" ± {spread:{form}}"
        for spread, form in ((cell.sd_return, ".1%"), (cell.sd_sharpe, ".2f"))
    ]
    lost = f"\n{cell.failed_runs} run(s) failed" if cell.failed_runs else ""
    return f"{cell.mean_return:+.1%}{spreads[0]}\n{ratio}{spreads[1]}{lost}"


def _held(cell: "Cell | None") -> str:
    if cell is None:
        return "n/a"
    return f"{cell.buy_and_hold_return:+.1%}\n" + (
        "n/a" if cell.buy_and_hold_sharpe is None else f"{cell.buy_and_hold_sharpe:.2f}"
    )
