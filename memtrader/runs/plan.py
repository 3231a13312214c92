"""Checks a config against its dataset, and works out which days a run covers."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from memtrader.errors import ConfigError, DataError
from memtrader.market.dataset import Dataset, History
from memtrader.market.documents import Kind
from memtrader.market.prices import Bar, price_warnings
from memtrader.rules import Protocol
from memtrader.runs.config import RunConfig


@dataclass(frozen=True)
class Plan:
    histories: dict[str, History]
    days: list[date]
    """Warm-up included."""
    first_days: dict[str, date]
    """Each ticker warms up on its own bars, so that no ticker's gaps change another's prompts."""
    start: date
    benchmark: str | None
    bars: dict[str, dict[date, Bar]]
    """Of the tickers and the benchmark."""
    periods_per_year: int
    fictional: bool
    warnings: list[str]


def make_plan(run: RunConfig) -> Plan:
    if not run.tickers:
        raise ConfigError("No ticker was given. Name one, as in: memtrader backtest NFLX --data DIR")
    if run.data is None:
        raise ConfigError("No dataset was given. Pass --data DIR, or try the fictional market: memtrader demo")
    dataset = Dataset(run.data)
    histories = {ticker: dataset.history(ticker) for ticker in run.tickers}
    known = sorted({bar.day for history in histories.values() for bar in history.bars})
    days = [day for day in known if day <= (run.end or date.max)]
    first_scored = bisect_left(days, run.start) if run.start else run.warmup
    if days and not run.start and first_scored >= len(days):
        raise DataError(f"A warm-up of {run.warmup} days leaves none of the {len(days)} to score. Lower --warmup.")
    scored = days[first_scored:]
    first_days, short_warmups = {}, []
    for ticker, history in histories.items():
        if not scored or not any(scored[0] <= bar.day <= scored[-1] for bar in history.bars):
            raise DataError(
                f"{ticker} has no price from {run.start or 'the start'} to {run.end or 'the end'}. "
                f"Its prices run from {history.bars[0].day} to {history.bars[-1].day}."
            )
        earlier = sum(bar.day < scored[0] for bar in history.bars)
        first_days[ticker] = history.bars[max(0, earlier - run.warmup)].day
        if earlier < run.warmup:
            short_warmups.append(f"{ticker}: the prices allow {earlier} of the {run.warmup} warm-up days.")
    own_bars = {t: [b for b in h.bars if first_days[t] <= b.day <= scored[-1]] for t, h in histories.items()}
    days = sorted({bar.day for bars in own_bars.values() for bar in bars})
    benchmark = dataset.benchmark()
    bars = {ticker: {bar.day: bar for bar in dataset.bars(ticker)} for ticker in (*run.tickers, benchmark) if ticker}
    warnings = [*dataset.warnings, *_coverage(run, histories[run.tickers[0]], known), *short_warmups]
    if benchmark and benchmark not in histories:
        warnings += price_warnings(benchmark, [bars[benchmark][day] for day in scored if day in bars[benchmark]])
    for ticker, history in histories.items():
        warnings += price_warnings(ticker, own_bars[ticker], history.calendar.days)
        warnings += _documents(history, run.protocol, first_days[ticker], days[-1])
    periods, fictional = dataset.periods_per_year(list(run.tickers)), dataset.settings.fictional
    return Plan(histories, days, first_days, scored[0], benchmark, bars, periods, fictional, warnings)


def _coverage(run: RunConfig, history: History, known: list[date]) -> list[str]:
    def has_trading(after: date, before: date) -> bool:
        # The calendar reaches only a little beyond the prices.
        return (before - after).days > 10 or any(after <= day <= before for day in history.calendar.days)

    warnings = []
    if run.start and has_trading(run.start, known[0] - timedelta(days=1)):
        warnings.append(f"The prices begin on {known[0]}, so the run starts then and not on {run.start}.")
    if run.end and has_trading(known[-1] + timedelta(days=1), run.end):
        warnings.append(f"The prices end on {known[-1]}, so the run ends then and not on {run.end}.")
    return warnings


def _documents(history: History, protocol: Protocol, first: date, last: date) -> list[str]:
    within = [document for document in history.documents if first <= document.day <= last]
    warnings = []
    if not any(document.kind is Kind.NEWS for document in within):
        warnings.append(f"{history.ticker} has no news from {first} to {last}.")
    untimed = sum(not isinstance(document.published, datetime) for document in within)
    if untimed and protocol is Protocol.FINLLM:
        warnings.append(
            f"{history.ticker}: {untimed} document(s) have a date but no time. The finllm protocol shows them at that "
            "day's close, though they may be after-hours news."
        )
    return warnings
