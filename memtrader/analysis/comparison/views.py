"""Several runs side by side, in the terminal."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from memtrader.backtest.views import ROWS, figure
from memtrader.llm.usage_views import money
from memtrader.terminal import STYLES, printable

if TYPE_CHECKING:
    from memtrader.analysis.comparison.comparing import RunComparison


def comparison_view(comparison: "RunComparison", most_days: int) -> Iterator[RenderableType]:
    names, results = [printable(run) for run in comparison.runs], comparison.results

    def table(*leading: str, after: tuple[str, ...] = ()) -> Table:
        runs = (Column(name, justify="right", overflow="fold") for name in (*names, *after))
        return Table(*(Column(heading, no_wrap=True) for heading in leading), *runs, box=box.SIMPLE_HEAD)

    held = [each.metrics["buy_and_hold"] for each in results]
    is_shared = all(metrics == held[0] for metrics in held)
    figures = table("", after=("Buy and hold",) if is_shared else ())
    figures.add_row("From", *(str(each.start) for each in results))
    figures.add_row("To", *(str(each.end) for each in results))
    for name, (label, _) in ROWS.items():
        shown = [*(each.metrics["agent"] for each in results), *held[:is_shared]]
        figures.add_row(label, *(figure(metrics, name) for metrics in shown))
    if not is_shared:
        figures.add_row("Buy and hold's return", *(figure(metrics, "cumulative_return") for metrics in held))
    figures.add_row("Buy/sell/hold/failed", *("/".join(map(str, each.decisions.values())) for each in results))
    if any(each.usage.cost is not None for each in results):
        figures.add_row("Model cost", *("n/a" if r.usage.cost is None else money(r.usage.cost) for r in results))
    yield figures

    settings = table("Setting")
    for key, values in comparison.differences.items():
        settings.add_row(printable(key), *(_shown(value) for value in values))
    yield settings if comparison.differences else "The runs have the same settings, templates and models."

    count, shared = len(comparison.disagreements), comparison.shared_decisions
    summary = f"They disagree on {count} of the {shared} decisions that they share."
    yield Text(summary if shared else "They share no decision.", style="bold")
    if count:
        for n, name in enumerate(names):
            calls = [day["right"][n] for day in comparison.disagreements]
            yield f"On those days {name} made {calls.count(True)} right call(s) and {calls.count(False)} wrong."
    if count and most_days:
        days = table("Date", "Ticker", after=("The stock then",))
        for day in comparison.disagreements[:most_days]:
            actions = (Text(action, style=STYLES[action]) for action in day["actions"])
            days.add_row(
                day["date"],
                printable(day["ticker"]),
                *actions,
                "" if day["return"] is None else f"{day['return']:+.1%}",
            )
        yield days
    if count > most_days:
        yield f"These are the first {most_days}. For all: --limit {count}"


def _shown(value: object) -> str:
    return "unset" if value is None else printable(value if isinstance(value, str) else json.dumps(value))
