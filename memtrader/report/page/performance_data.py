"""Prepares the data for the report's charts and tables of performance: equity, weights, round trips and limits."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from typing import Any

import pandas as pd

from memtrader.backtest.ledger import RoundTrip, Trade
from memtrader.backtest.limits import Limit
from memtrader.backtest.results import Results
from memtrader.journal.records import Manifest
from memtrader.report.page.templates import rounded
from memtrader.terminal import printable

MOST_TRIPS = 50_000
MOST_LIMITS = 5_000
MOVERS = 5
NAMED_WEIGHTS = 8


def curve(key: str, name: str, growth: Mapping[date, float]) -> dict[str, Any]:
    values = pd.Series(growth)
    falls = values / values.cummax().clip(lower=1) - 1  # The starting cash is the first peak.
    lines = {"dates": list(map(str, growth)), "gain": rounded(values - 1), "fall": rounded(falls)}
    return {"key": key, "name": printable(name), **lines}


def charts_and_tables(results: Results) -> dict[str, Any]:
    sleeves = results.sleeves["agent"]
    equity = pd.DataFrame({ticker: sleeve.equity for ticker, sleeve in sleeves.items()})
    values = pd.DataFrame({ticker: sleeve.values for ticker, sleeve in sleeves.items()})
    profits = equity - equity.shift().fillna({ticker: sleeve.cash for ticker, sleeve in sleeves.items()})
    total = equity.sum(axis=1)
    return {
        "curves": [curve(key, results.name_of(key), results.growth(key)) for key in results.sleeves],
        "days": {
            str(day): _day(row.tolist(), list(sleeves), worth)
            for (day, worth), row in zip(total.items(), profits.fillna(0).to_numpy(), strict=True)
        },
        "marks": _marks(results),
        "weights": _weights(values.div(total.where(total > 0), axis=0)),
        "tickers": [_ticker(results, ticker) for ticker in results.tickers],
    }


def _marks(results: Results) -> list[dict[str, str]]:
    """Return the days to mark on the equity chart: the forward record's first, and that of each change."""
    marks = [(change["day"], str(n), change["text"]) for n, change in enumerate(results.changes, 1)]
    if results.forward:
        marks.append((results.forward.first_day, "Forward", "The forward record begins."))
    shown = (mark for mark in marks if str(results.start) <= mark[0] <= str(results.end))
    return [{"date": day, "label": label, "text": printable(text)} for day, label, text in shown]


def largest_trips(results: Results) -> list[RoundTrip]:
    return sorted(results.round_trips, key=lambda trip: -abs(trip.profit))[:MOST_TRIPS]


def ends_of_trips(trips: list[RoundTrip]) -> dict[str, list[str]]:
    """Return, for each ticker, the days of the decisions that opened or closed these round trips."""
    ends: dict[str, list[str]] = defaultdict(list)
    for trip in trips:
        ends[trip.ticker] += filter(None, map(_decided_on, (trip.entry, trip.exit)))
    return ends


def trip_row(trip: RoundTrip) -> dict[str, Any]:
    entry, exit_ = trip.entry, trip.exit
    return {
        "ticker": trip.ticker,
        "side": "long" if entry.position > 0 else "short",
        "entry": str(entry.day),
        "exit": exit_ and str(exit_.day),
        "decided": [_decided_on(entry), _decided_on(exit_)],
        "prices": [float(f"{price:.7g}") for price in (entry.quoted_price, trip.exit_price)],
        "days": trip.days_held,
        "invested": round(trip.invested, 2),
        "costs": round(trip.costs, 2),
        "profit": round(trip.profit, 2),
        "gain": round(trip.profit / trip.invested, 5),
        "cause": exit_.cause if exit_ else "open",
    }


def limit_rows(results: Results, manifest: Manifest) -> list[dict[str, str]]:
    """Return table rows for the limits that were hit. If there are too many, stops and later days are kept first."""
    kept = sorted(results.limits, key=lambda limit: (limit.asked is None, limit.day))[-MOST_LIMITS:]
    return [limit_row(limit, manifest) for limit in kept]


def limit_row(limit: Limit, manifest: Manifest) -> dict[str, str]:
    text = limit.in_words(manifest.rules_on(limit.day))
    return {"date": str(limit.day), "ticker": limit.ticker, "name": limit.name, "text": text}


def _decided_on(trade: Trade | None) -> str | None:
    return str(trade.decision.day) if trade and trade.decision else None


def _day(profits: list[float], tickers: list[str], equity: float) -> dict[str, Any]:
    """Return a day's profit and return, and the tickers that contributed most in the same direction."""
    profit = math.fsum(profits)
    movers = heapq.nlargest(MOVERS, zip(tickers, profits, strict=True), key=lambda pair: pair[1] * profit)
    gain = profit / (equity - profit) if equity > profit else 0.0
    named = [[ticker, round(own, 2)] for ticker, own in movers if own * profit > 0]
    return {"profit": round(profit, 2), "gain": round(gain, 5), "movers": named}


def _weights(weights: pd.DataFrame) -> list[tuple[str, list[float | None]]]:
    largest = weights.abs().mean().nlargest(NAMED_WEIGHTS).index
    others = weights.drop(columns=largest)
    rest = {"Other longs": others.clip(lower=0).sum(axis=1), "Other shorts": others.clip(upper=0).sum(axis=1)}
    return [(str(name), rounded(own, 4)) for name, own in (*weights[largest].items(), *rest.items()) if own.any()]


def _ticker(results: Results, ticker: str) -> dict[str, Any]:
    own, held = (results.tickers[ticker][key] for key in ("agent", "buy_and_hold"))
    figures = {"contribution": results.contributions[ticker], "own": own.cumulative_return, "exposure": own.exposure}
    return {"ticker": ticker, **figures, "held": held.cumulative_return, "trips": own.round_trips, "wins": own.win_rate}
