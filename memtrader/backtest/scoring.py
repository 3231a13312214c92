"""Turns decisions into positions, and those into results beside the baselines."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import pairwise

import numpy as np

from memtrader.backtest.config import BacktestConfig
from memtrader.backtest.metrics import Metrics, by_finllm_formulas, from_equity
from memtrader.backtest.results import Results
from memtrader.backtest.sleeve import Sleeve, Terms, trade
from memtrader.backtest.statistics import Accounts, Returns, statistics
from memtrader.market.prices import Bar
from memtrader.results import Notice, notices
from memtrader.rules import Action, Moment, Protocol, Rules
from memtrader.stats.bootstrap import Series

Actions = Mapping[date, Action | None]
"""By the day for which each was made. None is a failed decision."""
DEGENERATE_SHARE = 0.9
DEGENERATE_AFTER = 10
# No daily rule on public news keeps up such a Sharpe ratio, and luck is so many standard errors out once in 160 tries.
UNBELIEVABLE_SHARPE, UNBELIEVABLE_ERRORS = 3.0, 2.5


@dataclass(frozen=True)
class ScoringInput:
    """All that scoring needs, up to the window's end. It comes from a journal, or from a file and a dataset."""

    actions: Mapping[str, Actions]
    made_at: Moment
    bars: Mapping[str, Sequence[Bar]]
    """Of the traded tickers and the benchmark."""
    benchmark: str | None
    periods_per_year: int
    fictional: bool
    notices: Sequence[Notice]
    baselines: Mapping[str, Mapping[str, Actions]] = field(default_factory=dict)
    """What simple rules would have decided, by rule and ticker."""
    training_cutoff: date | None = None
    start: date = date.min
    """Of the window. Earlier decisions only set the positions that it opens with."""
    delistings: Mapping[str, date] = field(default_factory=dict)
    """For the tickers whose prices end for good, the first trading day that has no bar."""
    weights: Mapping[str, Mapping[date, float]] = field(default_factory=dict)
    """Those that the signals asked for. So far only 0 counts."""
    has_model: bool = True
    """Whether a language model had a part in the decisions, or may have had."""


@dataclass(frozen=True)
class _Book:
    """One strategy on one ticker."""

    sleeve: Sleeve
    targets: dict[date, int]
    log_returns: dict[date, float]


def targets(
    actions: Actions,
    bars: Sequence[Bar],
    made_at: Moment,
    rules: Rules,
    start: date = date.min,
    weights: Mapping[date, float] | None = None,
) -> dict[date, int]:
    """The position after each day's fill. No fill precedes its decision."""
    days = [bar.day for bar in bars]
    if rules.protocol is Protocol.FINLLM:
        fills = {day: day for day in days[:-1]}  # The last close has no day after it to hold for.
    elif made_at is Moment.CLOSE:
        fills = dict(pairwise(days))
    else:
        # A decision made ahead of a day that then had no bar takes the next one.
        decided = sorted(day for day in {*days, *actions} if days and start <= day <= days[-1])
        fills = {day: days[bisect_left(days, day)] for day in decided}
    position, wanted, weights = 0, {}, weights or {}
    if rules.protocol is Protocol.REALISTIC:
        for day in sorted(day for day in actions if day < start):
            position = rules.position_after(position, actions[day], weights.get(day))
        wanted = dict.fromkeys(days[:1], position) if position else {}
    for day, filled in fills.items():
        position = wanted[filled] = rules.position_after(position, actions.get(day), weights.get(day))
    return wanted


def score(evidence: ScoringInput, protocol: Protocol, config: BacktestConfig) -> Results:
    tickers, periods = [ticker for ticker in evidence.actions if evidence.bars[ticker]], evidence.periods_per_year
    decided = {t: Counter(a for day, a in evidence.actions[t].items() if day >= evidence.start) for t in tickers}
    days = sorted({bar.day for ticker in tickers for bar in evidence.bars[ticker]})
    rules, by_formulas = Rules(protocol, config.allow_short), protocol is Protocol.FINLLM
    terms = Terms(rules, config.fee(protocol), config.borrow(protocol), config.risk_free_rate / periods)
    known = set(days)
    within = {ticker: [bar for bar in bars if bar.day in known] for ticker, bars in evidence.bars.items()}
    delisted = {ticker for ticker, day in evidence.delistings.items() if day <= days[-1]}

    def book(ticker: str, actions: Actions | None, cash: float, weights: Mapping[date, float] | None = None) -> _Book:
        bars = within[ticker]
        always_buy = dict.fromkeys((bar.day for bar in bars), Action.BUY)
        wanted = targets(
            always_buy if actions is None else actions, bars, evidence.made_at, rules, evidence.start, weights
        )
        log_returns = {b.day: wanted.get(a.day, 0) * math.log(b.close / a.close) for a, b in pairwise(bars)}
        return _Book(trade(days, bars, wanted, cash, terms, ticker in delisted), wanted, log_returns)

    def account(books: Sequence[_Book]) -> Metrics:
        return from_equity([book.sleeve for book in books], periods, terms.interest)

    def daily(books: Sequence[_Book]) -> Series:
        if by_formulas:
            return np.array([sum(book.log_returns.get(day, 0.0) for book in books) / len(books) for day in days[1:]])
        equity = np.sum([[book.sleeve.cash, *book.sleeve.equity.values()] for book in books], axis=0)
        return np.asarray(np.diff(equity) / np.where(equity[:-1] > 0, equity[:-1], np.inf))

    def measure(books: Sequence[_Book]) -> Metrics:
        return by_finllm_formulas(account(books), daily(books).tolist(), periods) if by_formulas else account(books)

    share = config.cash / len(tickers)
    agent = {ticker: book(ticker, evidence.actions[ticker], share, evidence.weights.get(ticker)) for ticker in tickers}
    held = {ticker: book(ticker, None, share) for ticker in tickers}
    strategies = {"agent": agent, "buy_and_hold": held}
    warnings = [*evidence.notices, *_unused_weights(evidence.weights)]
    left_out = (ticker for ticker in evidence.actions if ticker not in agent)
    warnings += notices("left_out", (f"{t} has no price in this window, so it is left out." for t in left_out))
    for ticker in tickers:
        last = within[ticker][-1].day
        warnings += [n.about(ticker) for n in _notices(decided[ticker], agent[ticker].sleeve, evidence.has_model)]
        if ticker in delisted:
            warnings.append(Notice("delisted", f"{ticker}: its prices end on {last}, so its sleeve closes out then."))
        elif np.busday_count(last + timedelta(days=1), days[-1] + timedelta(days=1)):
            warnings.append(Notice("stale", f"{ticker} has no bar after {last}, so it is valued at that close."))
    benchmark = evidence.benchmark
    if benchmark:
        covered = len({bar.day for bar in evidence.bars.get(benchmark, ())} & set(days))
        if covered < len(days):
            partly = f"The benchmark {benchmark} has prices on {covered} of the {len(days)} days."
            warnings.append(Notice("benchmark", partly))
        if covered:
            strategies["benchmark"] = {benchmark: book(benchmark, None, config.cash)}
    for name, actions in evidence.baselines.items():
        if any(day >= evidence.start for own in actions.values() for day in own):
            strategies[name] = {ticker: book(ticker, actions[ticker], share) for ticker in tickers}
    metrics = {name: measure(list(books.values())) for name, books in strategies.items()}
    series = {name: daily(list(books.values())) for name, books in strategies.items()}
    returns = Returns(days[by_formulas:], series, by_formulas, periods, 0 if by_formulas else terms.interest)
    wanted = {name: {ticker: book.targets for ticker, book in books.items()} for name, books in strategies.items()}
    accounts = Accounts(days, within, wanted, terms, delisted)
    counts = sum(decided.values(), Counter())
    warnings += notices("too_good", _too_good(metrics, len(days), periods))
    return Results(
        protocol=protocol,
        start=days[0],
        end=days[-1],
        days=len(days),
        decisions={action.value: counts[action] for action in Action} | {"failed": counts[None]},
        metrics_basis="finllm" if by_formulas else "backtrader",
        metrics=metrics,
        backtrader_metrics={name: account(list(books.values())) for name, books in strategies.items()},
        tickers={t: {"agent": measure([agent[t]]), "buy_and_hold": measure([held[t]])} for t in tickers},
        benchmark=benchmark if "benchmark" in strategies else None,
        fictional=evidence.fictional,
        notices=warnings,
        statistics=statistics(
            returns, accounts, metrics, evidence.training_cutoff, evidence.fictional, evidence.has_model
        ),
        returns=returns,
        sleeves={name: {ticker: book.sleeve for ticker, book in books.items()} for name, books in strategies.items()},
    )


def _too_good(metrics: Mapping[str, Metrics], days: int, periods: int) -> list[str]:
    own, held = metrics["agent"].sharpe_ratio or 0, metrics["buy_and_hold"].sharpe_ratio or 0
    if own < max(UNBELIEVABLE_SHARPE, UNBELIEVABLE_ERRORS * math.sqrt(periods / days), held + 1) or days < 10:
        return []
    return [
        f"A Sharpe ratio of {own:.1f} over {days} days is too good to be true, unless the effect was planted. Look for "
        "a leak: documents stamped before they appeared or revised later, a wrong time zone or calendar, a model that "
        "was trained on these days, or code that reads later prices by itself. An audit can see none of these."
    ]


def _unused_weights(weights: Mapping[str, Mapping[date, float]]) -> Iterator[Notice]:
    if count := sum(weight != 0 for by_day in weights.values() for weight in by_day.values()):
        yield Notice(
            "unused_weights",
            f"{count} signal(s) have a weight, which is journalled but not used: each ticker has an equal share of "
            "the cash, and a decision trades all of it.",
        )


def _notices(counts: Counter[Action | None], sleeve: Sleeve, has_model: bool) -> Iterator[Notice]:
    if counts[None]:
        yield Notice("failed", f"{counts[None]} of {counts.total()} decisions failed.")
    # A rule may well give one answer for months. From a model, that suggests it is not reading its prompt.
    for action in Action if has_model and counts.total() >= DEGENERATE_AFTER else ():
        if counts[action] >= DEGENERATE_SHARE * counts.total():
            says = f"It says {action} on {counts[action]} of {counts.total()} days."
            yield Notice("degenerate", f"the policy is degenerate. {says}")
    if sleeve.ruined_on:
        yield Notice("ruined", f"a short lost the whole sleeve by {sleeve.ruined_on}, and it trades no more.")
