"""Reads in bulk the decisions whose outcomes are known, with their headlines and the reflections on them."""

import json
from collections.abc import Collection, Iterator
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

from memtrader.agent.decision import ACTION_KEY, INDEX_KEYS, NONE, REASON_KEY
from memtrader.journal.database import Journal, day_of
from memtrader.journal.decisions import TITLE_CHARACTERS, Prices
from memtrader.journal.writing import unlisted_arrivals
from memtrader.market.view import Timeline
from memtrader.memory.layers import POST_MORTEM, Layer
from memtrader.rules import Action

LONG_WEEKEND = 4


class JudgedDecision(NamedTuple):
    ticker: str
    day: date
    action: Action
    position: int
    """The position that the decision led to: 1 for long, 0 for flat and -1 for short."""
    fill: int
    """The index of the ticker's bar in which the decision was filled."""
    days: int
    """The number of bars over which the decision is judged."""
    conviction: float | None = None
    cited: tuple[Layer, ...] = ()
    reason: str = ""


class Headline(NamedTuple):
    day: date
    """The day of the decision that the document reached."""
    kind: str
    title: str


class Reflections(NamedTuple):
    lesson: str | None = None
    post_mortem: str | None = None


def judged_decisions(journal: Journal, prices: Prices, ticker: str) -> Iterator[JudgedDecision]:
    """Yield a ticker's valid scored decisions whose last bar is in. Each covers the days that `log` gives it."""
    query = """SELECT date, decision, position, conviction, weight FROM days
               WHERE ticker = ? AND scored AND decision NOT NULL ORDER BY date"""
    bars, earlier = len(prices.bars(ticker)), prices.earlier_release
    for day, stored, before, conviction, weight in journal.each(query, ticker):
        horizon = 1 if earlier and earlier.decided(ticker, day) else prices.horizon
        fill, span = prices.fill(ticker, day), prices.span(ticker, day)
        if span and fill + (days := max(span, horizon)) < bars:
            action, cited, reason = _parts(stored)
            position = prices.rules.position_after(before, action, weight)
            yield JudgedDecision(ticker, day_of(day), action, position, fill, days, conviction, cited, reason)


@lru_cache(maxsize=4096)
def _parts(stored: str) -> tuple[Action, tuple[Layer, ...], str]:
    decision = json.loads(stored)
    cited = tuple(layer for layer, key in INDEX_KEYS.items() if decision[key] != NONE)
    return Action(decision[ACTION_KEY]), cited, decision[REASON_KEY]


def latest_opens(journal: Journal) -> list[datetime]:
    """Return the time at which each traded ticker's latest session opened."""
    query = "SELECT opens_at, max(date) FROM bars WHERE opens_at NOT NULL GROUP BY ticker"
    return [datetime.fromisoformat(opens) for opens, _ in journal.rows(query)]


def headlines(journal: Journal, ticker: str, timeline: Timeline | None) -> list[Headline]:
    """Return the recent documents that reached a ticker's decisions, warm-up included, in date order.

    What the agent dropped unread is left out, and so are the old filings that a run's first day brings. Those that
    the journal does not list are read from the `timeline`, if there is one.
    """
    query = """SELECT date, kind, title FROM documents
               WHERE ticker = ? AND fate NOT IN ('too_old', 'empty', 'duplicate', 'over_cap', 'refused')
                     AND julianday(date) - julianday(substr(published_at, 1, 10)) <= ? ORDER BY date"""
    oldest = journal.manifest().config.run.schedule.days * 7 // 5 + LONG_WEEKEND
    found = [Headline(day_of(day), kind, title or "") for day, kind, title in journal.rows(query, ticker, oldest)]
    for day, arrivals in unlisted_arrivals(journal, ticker, timeline) if timeline else ():
        recent = (a.document for a in arrivals if (day_of(day) - a.document.day).days <= oldest)
        found += [Headline(day_of(day), d.kind, (d.title or d.text)[:TITLE_CHARACTERS]) for d in recent]
    return found


def reflections(journal: Journal, wanted: Collection[tuple[str, str]]) -> dict[tuple[str, str], Reflections]:
    """Return what the agent wrote about the outcomes of these tickers and days."""
    lesson = """SELECT text FROM outcomes AS o JOIN memories AS m ON m.ticker = o.ticker AND id = reflection
                WHERE o.ticker = ? AND date = ?"""
    lessons = {key: text for key in wanted for (text,) in journal.rows(lesson, *key)}
    written = "SELECT ticker, json_extract(lesson, '$.decided'), text FROM memories WHERE kind = ?"
    has_any = lessons and journal.manifest().config.agent.post_mortems
    post_mortems = {(ticker, day): text for ticker, day, text in journal.rows(written, POST_MORTEM)} if has_any else {}
    return {key: Reflections(text, post_mortems.get(key)) for key, text in lessons.items()}
