"""Scores a strategy's decisions: trades them, trades the baselines, and gathers the metrics and warnings."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import lru_cache

import numpy as np

from memtrader.backtest.books import Book
from memtrader.backtest.config import BacktestConfig, PortfolioConfig
from memtrader.backtest.conviction import conviction_statistics, judged_calls
from memtrader.backtest.cross_section import FEWEST_TICKERS_TO_RANK, Panel, cross_section
from memtrader.backtest.ledger import Terms
from memtrader.backtest.metrics import Metrics
from memtrader.backtest.portfolio import Instructions
from memtrader.backtest.results import Results
from memtrader.backtest.sessions import Instruction, Market, with_holds
from memtrader.backtest.statistics import Returns, statistics
from memtrader.llm.knowledge import Knowledge
from memtrader.market.exchanges import FUNDS, is_price_index
from memtrader.market.prices import Bar
from memtrader.results import Notice, notices
from memtrader.rules import MOMENTUM_DAYS, Action, Moment, Protocol

BENCHMARK_SLACK = timedelta(days=7)
DEGENERATE_SHARE = 0.9
DEGENERATE_AFTER = 10
# A Sharpe ratio is suspect if it is above both of these: a level that no daily rule on public news sustains, and the
# number of standard errors that luck exceeds once in 160 tries.
UNBELIEVABLE_SHARPE, UNBELIEVABLE_ERRORS = 3.0, 2.5
_shared = lru_cache(maxsize=2**15)(Instruction)
"""Makes a plain instruction, which the tickers of a day then share."""
HINDSIGHT = Notice(
    "survivorship",
    "The dataset has no universe.csv, so these tickers count as chosen with hindsight. Companies that later failed or "
    "left their index are likely missing, which flatters any strategy that buys.",
)


@dataclass(frozen=True)
class ScoringInput:
    """The decisions, prices and context that scoring needs. They come from a journal, or from a file and a dataset."""

    decisions: Instructions
    """Each ticker's decisions. Decisions before the market's start only set the window's opening positions."""
    made_at: Moment
    market: Market
    benchmark: tuple[str, Sequence[Bar]] | None = None
    fictional: bool = False
    notices: Sequence[Notice] = ()
    baselines: Mapping[str, Instructions] = field(default_factory=dict)
    """The decisions that each baseline rule would have made, keyed by the rule's name."""
    training_cutoff: date | None = None
    has_model: bool = True
    """Whether a language model had a part in the decisions, or may have had."""
    is_daily: bool = True
    """Whether a day without a decision counts as a hold. If not, nothing is traded on such a day."""
    knowledge: Knowledge | None = None
    """The model's training cutoff as estimated by a memorisation test, if one was run."""
    currency: str | None = None
    """The currency to which the market's and the benchmark's prices are converted, if they are."""
    assumed_markets: Sequence[str] = ()
    horizon: int = 1
    """The number of trading days over which a decision is judged right or wrong."""

    def until(self, last: date) -> "ScoringInput":
        decisions = {ticker: [each for each in own if each.day <= last] for ticker, own in self.decisions.items()}
        return replace(self, decisions=decisions, market=self.market.until(last))


@dataclass(frozen=True)
class Traded:
    """The accounts of a strategy and its baselines, after they have traded through the window."""

    inputs: ScoringInput
    """What was traded. If the strategy's account was ruined, the window has been cut short on that day."""
    books: dict[str, Book]
    by_formulas: bool
    """Whether the figures come from the FinLLM challenge's formulas, and not from the accounts' equity."""

    def returns(self) -> Returns:
        agent, by_formulas = self.books["agent"], self.by_formulas
        series = {name: book.returns(by_formulas) for name, book in self.books.items()}
        days, interest = agent.market.days[by_formulas:], 0 if by_formulas else agent.terms.interest
        return Returns(days, series, by_formulas, agent.market.periods_per_year, interest)


class Trader:
    """Trades one set of decisions under any rules and costs. What does not depend on those is prepared only once."""

    def __init__(self, inputs: ScoringInput) -> None:
        self._inputs, whole = inputs, inputs.market
        self.market = whole.of([t for t in inputs.decisions if whole.within[t] or t in whole.starts])
        self._decisions = self._with_holds(inputs.decisions)
        self._held: dict[Terms, Book] = {}

    def trade(self, protocol: Protocol, account: BacktestConfig, rules: PortfolioConfig) -> Traded:
        inputs = self._inputs
        books = self._books(Terms.of(account, protocol, self.market.periods_per_year), rules)
        # The FinLLM challenge's formulas cannot express partial positions or portfolio rules.
        by_formulas = protocol is Protocol.FINLLM and books["agent"].is_all_in and rules == PortfolioConfig()
        if not by_formulas and (ruin := books["agent"].portfolio.ruined_on) and ruin < self.market.days[-1]:
            return Trader(inputs.until(ruin)).trade(protocol, account, rules)
        return Traded(inputs, books, by_formulas)

    def _with_holds(self, decisions: Instructions) -> Instructions:
        inputs, market = self._inputs, self.market

        def due(ticker: str) -> Collection[date]:
            days = (each.day for each in (market.within[ticker] if inputs.is_daily else inputs.decisions[ticker]))
            return [day for day in days if market.universe.has(ticker, day)]

        return {ticker: with_holds(decisions[ticker], due(ticker)) for ticker in market.bars}

    def _books(self, terms: Terms, rules: PortfolioConfig) -> dict[str, Book]:
        inputs, market = self._inputs, self.market

        def holding(of: Market) -> Book:
            buys = {ticker: [Instruction(day, Action.BUY) for day in of.entries(ticker)] for ticker in of.bars}
            return Book(of.without_rule_changes(), terms, PortfolioConfig(), inputs.made_at, buys)

        if terms not in self._held:
            self._held[terms] = holding(market)
        agent = Book(market, terms, rules, inputs.made_at, self._decisions, in_backtrader=True)
        books = {"agent": agent, "buy_and_hold": self._held[terms]}
        if inputs.benchmark and _spans(index := _on_days(inputs.benchmark[1], market.days), market.days):
            name = inputs.benchmark[0]
            books["benchmark"] = holding(
                Market({name: index}, {}, market.start, market.delistings, market.periods_per_year, market.days)
            )
        for name, decisions in inputs.baselines.items():
            if any(instruction.day >= market.start for own in decisions.values() for instruction in own):
                books[name] = Book(market, terms, rules, inputs.made_at, self._with_holds(decisions))
        # A baseline with identical orders shares the agent's equity, so that rounding cannot make the two differ.
        for name, book in books.items():
            if book is not agent and book.portfolio.ledger.orders == agent.portfolio.ledger.orders:
                books[name] = copy(book)
                books[name].equity = agent.equity
        return books


def score(inputs: ScoringInput, protocol: Protocol, account: BacktestConfig, rules: PortfolioConfig) -> Results:
    traded = Trader(inputs).trade(protocol, account, rules)
    inputs, books, by_formulas, returns = traded.inputs, traded.books, traded.by_formulas, traded.returns()
    agent, held, market = books["agent"], books["buy_and_hold"], books["agent"].market
    tickers, days, periods = list(market.bars), market.days, market.periods_per_year
    metrics = {name: book.metrics(by_formulas) for name, book in books.items()}
    from_equity = {name: book.metrics(False) for name, book in books.items()} if by_formulas else dict(metrics)
    decided = {t: Counter(i.action for i in inputs.decisions[t] if i.day >= market.start) for t in tickers}
    counts = sum(decided.values(), Counter())
    warnings = [*inputs.notices, *_ticker_notices(inputs, agent, decided), *_benchmark_notices(inputs, days)]
    daily = {}
    if len(tickers) >= FEWEST_TICKERS_TO_RANK:
        panel = Panel(agent)
        daily = {name: panel.daily_figures(books[name]) for name in ("agent", *inputs.baselines) if name in books}
        warnings += [] if market.universe.is_known or inputs.fictional else [HINDSIGHT]
    warnings += [*portfolio_notices(agent), *notices("too_good", _too_good(metrics, len(days), periods), "sharpe")]
    calls = judged_calls(inputs.decisions, market, agent.terms.rules, inputs.made_at, inputs.horizon, inputs.is_daily)
    return Results(
        protocol=protocol,
        start=days[0],
        end=days[-1],
        days=len(days),
        decisions={action.value: counts[action] for action in Action} | {"failed": counts[None]},
        metrics_basis="finllm" if by_formulas else "backtrader",
        metrics=metrics,
        backtrader_metrics=from_equity,
        tickers={
            t: {"agent": agent.metrics(by_formulas, t), "buy_and_hold": held.metrics(by_formulas, t)} for t in tickers
        },
        benchmark=next(iter(books["benchmark"].sleeves)) if "benchmark" in books else None,
        fictional=inputs.fictional,
        currency=inputs.currency,
        return_split={name: _split(books[name], from_equity[name]) for name in ("agent", "buy_and_hold")},
        assumed_markets=[ticker for ticker in inputs.assumed_markets if ticker in tickers],
        ruined_on=str(agent.portfolio.ruined_on) if agent.portfolio.ruined_on else None,
        delisted={ticker: str(market.bars[ticker][-1].day) for ticker in sorted(market.delisted)},
        if_worthless={name: _if_worthless(books[name], from_equity[name]) for name in ("agent", "buy_and_hold")},
        notices=warnings,
        statistics=statistics(
            returns,
            books,
            metrics,
            inputs.training_cutoff,
            inputs.fictional,
            inputs.has_model,
            cross_section(daily) if daily else None,
            inputs.knowledge,
            conviction_statistics(list(calls)),
        ),
        portfolio=rules,
        is_pooled=agent.portfolio.is_pooled,
        contributions={t: sum(trip.profit for trip in trips) / account.cash for t, trips in agent.trips.items()},
        interest=sum(sleeve.interest for sleeve in agent.sleeves.values()),
        limits=agent.portfolio.limits,
        round_trips=sorted((t for trips in agent.trips.values() for t in trips), key=lambda trip: trip.entry.day),
        returns=returns,
        sleeves={name: book.sleeves for name, book in books.items()},
        daily_ranking=daily.get("agent"),
    )


def _split(book: Book, metrics: Metrics) -> dict[str, float]:
    currency = sum(sleeve.currency_gain for sleeve in book.sleeves.values()) / book.terms.cash
    return {"stock": metrics.cumulative_return - currency, "currency": currency}


def _if_worthless(book: Book, metrics: Metrics) -> float:
    """Return the cumulative return, had the positions that were closed at a delisting fetched nothing."""
    last = (sleeve.trades[-1] for sleeve in book.sleeves.values() if sleeve.trades)
    return (
        metrics.cumulative_return
        + sum(t.shares * t.price + t.fee for t in last if t.cause == "delisting") / book.terms.cash
    )


def _on_days(bars: Sequence[Bar], days: Sequence[date]) -> list[Bar]:
    known = set(days)
    return [bar for bar in bars if bar.day in known]


def _spans(bars: Sequence[Bar], days: Sequence[date]) -> bool:
    """Tell whether a benchmark's bars reach both ends of the window, apart from a holiday or a late download."""
    return bool(bars) and max(bars[0].day - days[0], days[-1] - bars[-1].day) <= BENCHMARK_SLACK


def _benchmark_notices(inputs: ScoringInput, days: Sequence[date]) -> Iterator[Notice]:
    if not inputs.benchmark:
        return
    name, bars = inputs.benchmark[0], _on_days(inputs.benchmark[1], days)
    if len(bars) < len(days):
        fate = "" if _spans(bars, days) else ", so it is left out"
        yield Notice(
            "benchmark", f"The benchmark {name} has prices on {len(bars)} of the {len(days)} days{fate}.", "gaps"
        )
    if is_price_index(name) and _spans(bars, days):
        fund = f"such as {FUNDS[name]}" if name in FUNDS else "of the same market"
        lacks = f"The benchmark {name} leaves out dividends, so no alpha is given. For one, use a fund {fund}."
        yield Notice("benchmark", lacks, "no_dividends")


def _ticker_notices(
    inputs: ScoringInput, agent: Book, decided: Mapping[str, Counter[Action | None]]
) -> Iterator[Notice]:
    market, is_pooled = agent.market, agent.portfolio.is_pooled
    usual_lag = int(market.universe.live_since < date.max)  # In a live run, one market may be a day ahead of another.
    for ticker in (ticker for ticker in inputs.decisions if ticker not in market.bars):
        yield Notice("left_out", f"{ticker} has no price in this window, so it is left out.", "scored_window", ticker)
    for ticker, bars in ((ticker, bars) for ticker, bars in market.within.items() if bars):
        last, is_weighed = bars[-1].day, any(instruction.weight for instruction in inputs.decisions[ticker])
        for notice in _decision_notices(decided[ticker], inputs.has_model and not is_weighed):
            yield notice.with_subject(ticker)
        if not is_pooled and (day := agent.sleeves[ticker].ruined_on) and day != agent.portfolio.ruined_on:
            ruin = f"{ticker}: a short lost all of this ticker's cash by {day}, and it trades no more."
            yield Notice("ruined", ruin, "sleeve", ticker)
        if not (agent.portfolio.ledger.holdings[ticker].shares or market.universe.has(ticker, last)) and market.turns:
            continue
        if ticker in market.delisted:
            part = "position" if is_pooled else "sleeve"
            yield Notice(
                "delisted", f"{ticker}: its prices end on {last}, so its {part} closes out then.", part, ticker
            )
        elif np.busday_count(last + timedelta(days=1), market.days[-1] + timedelta(days=1)) > usual_lag:
            yield Notice("stale", f"{ticker} has no bar after {last}, so it is valued at that close.", "no_bar", ticker)


def portfolio_notices(agent: Book) -> Iterator[Notice]:
    portfolio = agent.portfolio
    if day := portfolio.ruined_on:
        yield Notice("ruined", f"The account had lost everything by {day}, and trades no more.", "account")
    named = {ticker for ticker, own in agent.instructions.items() if any(instruction.weight for instruction in own)}
    cuts = [limit for limit in portfolio.limits if limit.ticker in named and limit.asked is not None]
    for name, count in Counter(limit.name for limit in cuts).items():
        first, key = next(c for c in cuts if c.name == name), "backtest" if name == "allow_short" else "portfolio"
        yield Notice(
            "weights_cut",
            f"{key}.{name} cut {count} weight(s) that the decisions named, first {first.ticker}'s on {first.day}, from "
            f"{first.asked:.2%} to {first.allowed:.2%}.",
            name,
        )
    if unscaled := sorted(set(portfolio.unscaled)):
        yield Notice(
            "short_history",
            f"On {len(unscaled)} day(s), first {unscaled[0]}, there were too few earlier prices to estimate "
            "volatility, so portfolio.target_volatility was not applied.",
            "unscaled",
        )
    calls = [each for own in agent.instructions.values() for each in own if each.action in (Action.BUY, Action.SELL)]
    if agent.config.sizing == "conviction" and calls and all(each.conviction is None for each in calls):
        yield Notice("no_conviction", "No decision has a conviction, so conviction sizing gives equal weights.")
    if agent.config.has_stops and (bare := agent.market.lacking_ranges):
        yield Notice(
            "no_range",
            f"{len(bare)} ticker(s), first {bare[0]}, have bars without an open, a high or a low. There, stops see "
            "only the open and the close, and fill at those prices.",
            "stops",
        )


def _too_good(metrics: Mapping[str, Metrics], days: int, periods: int) -> list[str]:
    own, held = metrics["agent"].sharpe_ratio or 0, metrics["buy_and_hold"].sharpe_ratio or 0
    if own < max(UNBELIEVABLE_SHARPE, UNBELIEVABLE_ERRORS * math.sqrt(periods / days), held + 1) or days < 10:
        return []
    return [
        f"A Sharpe ratio of {own:.1f} over {days} days is too good to be true, unless the effect was planted. Look for "
        "a leak: documents stamped before they appeared or revised later, a wrong time zone or calendar, a model that "
        "was trained on these days, or code that reads later prices elsewhere. The audit cannot detect these."
    ]


def _decision_notices(counts: Counter[Action | None], has_model: bool) -> Iterator[Notice]:
    if counts[None]:
        yield Notice("failed", f"{counts[None]} of {counts.total()} decisions failed.", "scored", count=counts[None])
    # A fixed rule may give one answer for months, but a model that does so is probably not reading its prompt.
    for action in Action if has_model and counts.total() >= DEGENERATE_AFTER else ():
        if counts[action] >= DEGENERATE_SHARE * counts.total():
            says = f"It says {action} on {counts[action]} of {counts.total()} days."
            yield Notice("degenerate", f"the policy is degenerate. {says}", action.value)


def follow(signals: Mapping[date, float]) -> list[Instruction]:
    """Buy on a positive signal, sell on a negative one, and otherwise hold."""
    return [_shared(day, Action.following(signal)) for day, signal in sorted(signals.items())]


def trends(bars: Sequence[Bar], made_at: Moment) -> dict[date, float]:
    """Return the 20-day price return known when each day's decision is made, for days with enough history."""
    lag = 0 if made_at is Moment.CLOSE else 1
    return {
        bars[n + lag].day: bars[n].close / bars[n - MOMENTUM_DAYS].close - 1
        for n in range(MOMENTUM_DAYS, len(bars) - lag)
    }
