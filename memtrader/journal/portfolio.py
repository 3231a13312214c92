"""Rebuilds a run's account from the bars and decisions in its journal."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime
from functools import cache
from sys import intern

from memtrader.agent.decision import ACTION_KEY, REASON_KEY
from memtrader.backtest.ledger import Terms
from memtrader.backtest.portfolio import Portfolio, Records
from memtrader.backtest.sessions import Hours, Instruction, Market
from memtrader.config import Config
from memtrader.journal.database import Journal, day_of
from memtrader.market.prices import Bar
from memtrader.rules import Action


def read_bars(journal: Journal, ticker: str, end: date = date.max) -> list[Bar]:
    """Return a ticker's stored bars up to `end`, all on one price scale even if the dataset was rescaled midway."""
    return [bar if scale == 1 else bar.scaled(scale) for bar, scale in journal.bars(ticker) if bar.day <= end]


def read_market(journal: Journal, tickers: Iterable[str], start: date | None, end: date | None = None) -> Market:
    """Return the run's market, with its prices in the account's currency."""
    return read_quoted_market(journal, tickers, start, end).converted(journal.rates())


def read_quoted_market(journal: Journal, tickers: Iterable[str], start: date | None, end: date | None = None) -> Market:
    bars, hours, last = {}, dict[str, dict[date, Hours]](), dict[date, Hours]()
    session = cache(lambda opens, closes: (datetime.fromisoformat(opens), datetime.fromisoformat(closes)))
    for ticker in tickers:
        earlier = journal.rows("SELECT date, close FROM earlier_closes WHERE ticker = ? ORDER BY date", ticker)
        bars[ticker] = [Bar(date.fromisoformat(day), None, close) for day, close in earlier]
        bars[ticker] += read_bars(journal, ticker, end or date.max)
        timed = journal.each(
            "SELECT date, opens_at, closes_at FROM bars WHERE ticker = ? AND opens_at NOT NULL", ticker
        )
        own = {day_of(day): session(opens, closes) for day, opens, closes in timed}
        hours[ticker] = last = last if own == last else own  # Most tickers have the same sessions, and share them.
    manifest = journal.manifest()
    market = Market(bars, hours, start or date.min, journal.delistings(), manifest.periods_per_year)
    return replace(market, universe=manifest.universe, starts=manifest.origin.starts, turns=manifest.turns)


def read_instructions(
    journal: Journal, tickers: Iterable[str], end: date | None = None, with_warmup: bool = False
) -> dict[str, list[Instruction]]:
    query = f"""SELECT ticker, date, json_extract(decision, '$.{ACTION_KEY}'), conviction, weight, volatility,
                       coalesce(json_extract(decision, '$.{REASON_KEY}'), problem)
                FROM days WHERE date <= ? AND (scored OR ?) ORDER BY date"""
    actions, values = {action.value: action for action in Action}, (str(end or date.max), with_warmup)

    def read() -> dict[str, list[Instruction]]:
        found = defaultdict(list)
        for ticker, day, action, conviction, weight, volatility, reason in journal.each(query, *values):
            signal = (actions.get(action), conviction, weight, volatility, intern(reason or ""))
            found[ticker].append(Instruction(day_of(day), *signal))
        return found

    every = journal.once((query, values), read)
    return {ticker: list(every.get(ticker, ())) for ticker in tickers}


def portfolio_of(config: Config, market: Market, records: Records = Records.NONE) -> Portfolio:
    """Return an empty portfolio that trades in `market` under the config's rules."""
    terms = Terms.of(config.backtest, config.run.protocol, market.periods_per_year)
    return Portfolio(market, terms, config.portfolio, config.run.protocol.moment, records=records)


def read_portfolio(journal: Journal) -> Portfolio:
    """Return the run's portfolio after all the decisions that it has made so far."""
    config = journal.manifest().config
    market = read_market(journal, config.run.tickers, config.run.start)
    return portfolio_of(config, market, Records.WEIGHTS).follow(read_instructions(journal, config.run.tickers))
