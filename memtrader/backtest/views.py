"""The results of a run, as tables."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from memtrader.backtest import statistics_views as words
from memtrader.llm.usage_views import usage_in_a_sentence
from memtrader.terminal import STYLES, printable

if TYPE_CHECKING:
    from memtrader.backtest.limits import Limit
    from memtrader.backtest.metrics import Metrics
    from memtrader.backtest.results import Comparison, Results
    from memtrader.backtest.statistics import Part

FICTIONAL = "This market is fictional. The results say nothing about real stocks."
ROWS = {
    "cumulative_return": ("Cumulative return", "{:+.2%}"),
    "annual_return": ("Annual return", "{:+,.2%}"),
    "sharpe_ratio": ("Sharpe ratio", "{:.2f}"),
    "sortino_ratio": ("Sortino ratio", "{:.2f}"),
    "calmar_ratio": ("Calmar ratio", "{:,.2f}"),
    "daily_volatility": ("Daily volatility", "{:.2%}"),
    "annualized_volatility": ("Annualized volatility", "{:.2%}"),
    "max_drawdown": ("Maximum drawdown", "{:.2%}"),
    "exposure": ("Exposure", "{:.0%}"),
    "turnover": ("Turnover", "{:.1f}x"),
    "trades": ("Trades", "{:d}"),
    "round_trips": ("Round trips closed", "{:d}"),
    "win_rate": ("Win rate", "{:.0%}"),
    "profit_factor": ("Profit factor", "{:,.2f}"),
    "costs_paid": ("Costs paid", "{:,.2f}"),
}


def results_view(results: "Results") -> Iterator[RenderableType]:
    tickers = printable(", ".join(results.tickers))
    days = f"{results.days} trading day{'' if results.days == 1 else 's'}"
    yield Text(f"{tickers}, {results.start} to {results.end} ({days}, {results.protocol} protocol)", style="bold")
    if results.fictional:
        yield Text(FICTIONAL, style="yellow")
    if results.metrics_basis == "finllm":
        yield _table("By the FinLLM formulas", results.metrics, results)
        yield _table("In Backtrader", results.backtrader_metrics, results)
    else:
        yield _table("Portfolio" if len(results.tickers) > 1 else "", results.metrics, results)
    if len(results.tickers) > 1:
        yield _tickers_table(results)
    yield from portfolio_in_words(results)
    if parts := words.parts(results):
        yield _parts_table(parts, results)
    grid = Table.grid(padding=(0, 2))
    for label, finding in words.statistics_rows(results):
        grid.add_row(f"  {label}", printable(finding))
    if results.statistics.sharpe_ratio or results.statistics.return_gap:
        yield f"The {words.subject(results)}, with 95% intervals:"
    yield grid
    yield ""
    yield words.detection(results)
    for sentence in words.memorisation(results):
        yield Text(sentence, style="" if results.statistics.memorisation == "after" else "yellow")
    counts = ", ".join(f"{count} {name}" for name, count in results.decisions.items())
    yield Text(f"Decisions: {counts}.", style="bold red" if results.decisions["failed"] else "")
    usage = results.usage
    if usage.calls or usage.cached_calls:
        yield usage_in_a_sentence(usage)
    for line in results.unfilled:
        action, reason = islice(line["decision"].values(), 2) if line["decision"] else ("failed", line["problem"])
        title = Text(printable(f"{line['ticker']}, {line['date']}, which has no bar yet: "), style="bold")
        ending = f". {printable(reason)} (Final; recorded at {line['recorded_at']}.)"
        yield Text.assemble(title, (action, f"bold {STYLES[action]}"), ending)


def portfolio_in_words(results: "Results") -> Iterator[str]:
    chosen = results.portfolio.model_dump(exclude_defaults=True)
    if results.is_pooled and "sizing" not in chosen:
        yield "The decisions name weights, so the tickers share one pot of cash."
    if chosen:
        rules = ", ".join(f"{key} {value}" for key, value in chosen.items())
        yield f"Portfolio rules: {rules}. Buy-and-hold and the benchmark do not follow them."
    if counts := Counter(name for *_, name in {_occasion(limit) for limit in results.limits}):
        yield f"Limits that bit: {', '.join(f'{name} {count:,} time(s)' for name, count in sorted(counts.items()))}."
    if chosen or results.is_pooled or counts:
        yield ""


def _occasion(limit: "Limit") -> tuple[object, ...]:
    """The drawdown limit is journalled for each ticker, and bites once."""
    return limit.day, limit.name == "max_drawdown" or limit.ticker, limit.name


def figure(metrics: "Metrics", name: str) -> str:
    value = getattr(metrics, name)
    return "n/a" if value is None else ROWS[name][1].format(value)


def _parts_table(parts: "list[Part]", results: "Results") -> Table:
    table = _by_strategy("Return (Sharpe ratio)", parts[0].cumulative_return, results)
    for part in parts:
        table.add_row(f"{part.name.capitalize()}, {part.days} day(s)", *words.part_cells(part))
    return table


def _tickers_table(results: "Results") -> Table:
    """In one pot, a ticker has no cash of its own to measure a return by."""
    shown = [] if results.is_pooled else ["cumulative_return", "sharpe_ratio", "max_drawdown"]
    shown += ["exposure", "round_trips", "win_rate"]
    table = Table("Ticker", box=box.SIMPLE_HEAD, collapse_padding=True)
    for heading in ("Contribution", *(ROWS[name][0] for name in shown), "Buy and hold"):
        table.add_column(heading.replace("Cumulative return", "Return").replace(" closed", ""), justify="right")
    for ticker, contribution in sorted(results.contributions.items(), key=lambda pair: -pair[1]):
        own, held = results.tickers[ticker].values()
        cells = (*(figure(own, name) for name in shown), figure(held, "cumulative_return"))
        table.add_row(printable(ticker), f"{contribution:+.2%}", *cells)
    return table


def _table(title: str, comparison: "Comparison", results: "Results") -> Table:
    table = _by_strategy(title, comparison, results)
    for name, (label, _) in ROWS.items():
        table.add_row(label, *(figure(metrics, name) for metrics in comparison.values()))
    return table


def _by_strategy(title: str, strategies: Iterable[str], results: "Results") -> Table:
    table = Table(title, box=box.SIMPLE_HEAD, collapse_padding=True)
    for strategy in strategies:
        table.add_column(printable(results.name_of(strategy)), justify="right", overflow="fold")
    return table
