"""Reads the patterns that a run's memory established, and measures how well its forecasts did."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from memtrader.agent.context import Forecast
from memtrader.journal.database import Journal
from memtrader.journal.decisions import Prices, prices_of
from memtrader.journal.writing import read_intakes
from memtrader.memory.layers import ENDINGS, PATTERN
from memtrader.memory.regression import NewsRegression
from memtrader.results import Viewable
from memtrader.stats.bootstrap import FEWEST_DAYS, Interval, rank_correlation, ranks
from memtrader.terminal import printable

PatternRecord = dict[str, Any]
DAYS_SHOWN = 8
WHY_ENDED = {
    "retired": "It was retired because the latest days no longer supported it.",
    "withdrawn": "It was retired because you told the run to forget it.",
    "set_aside": "It was retired because the model's provider refuses any prompt that holds it.",
}


@dataclass(frozen=True)
class ForecastSkill:
    """The rank correlations of memory's forecasts with the moves that followed. Each is None with too few days."""

    forecasts: int
    direction: Interval | None
    size: Interval | None


@dataclass(frozen=True, repr=False)
class Patterns(Viewable):
    patterns: list[PatternRecord]
    """Every pattern, including retired ones. `Run.patterns` describes their keys."""
    record: ForecastSkill
    is_enabled: bool

    @property
    def headline(self) -> str:
        found, alive = len(self.patterns), sum(pattern["alive"] for pattern in self.patterns)
        return f"Memory found {found} pattern{'s' * (found != 1)}: {alive} still in use, and {found - alive} retired."

    def to_dict(self) -> dict[str, Any]:
        return {"patterns": self.patterns, "record": asdict(self.record)}

    def view(self) -> Iterator[RenderableType]:
        if not self.is_enabled:
            yield "This run looked for no patterns. The agent and the memory strategy do, where memory.patterns is on."
            return
        yield Text(self.headline if self.patterns else "Memory has established nothing.", style="bold")
        for pattern in sorted(self.patterns, key=lambda pattern: not pattern["alive"]):
            yield from _pattern_view(pattern)
        yield ""
        yield from record_in_words(self.record)


def read_patterns(journal: Journal, tickers: Sequence[str], is_enabled: bool) -> Patterns:
    prices = prices_of(journal)
    tickers = [ticker for ticker in tickers if journal.rows("SELECT 1 FROM memories WHERE ticker = ? LIMIT 1", ticker)]
    patterns = [pattern for ticker in tickers for pattern in _patterns(journal, prices, ticker)]
    return Patterns(patterns, _record(journal, prices, tickers), is_enabled)


def _patterns(journal: Journal, prices: Prices, ticker: str) -> Iterator[PatternRecord]:
    showings: dict[int, dict[str, PatternRecord]] = {}
    query = "SELECT date, value FROM days, json_each(context, '$.patterns') WHERE ticker = ? ORDER BY date"
    for day, value in journal.rows(query, ticker):
        pattern = json.loads(value)
        showings.setdefault(pattern["id"], {})[day] = pattern
    lives = """SELECT memory, text, outcome, min(date), max(change = 'inherited'),
                      max(CASE WHEN ending.value NOT NULL THEN date END), max(ending.value)
               FROM memory_events AS e JOIN memories AS m ON m.ticker = e.ticker AND m.id = memory
               LEFT JOIN json_each(?) AS ending ON ending.value = change
               WHERE e.ticker = ? AND kind = ? GROUP BY memory ORDER BY memory"""
    rows = journal.rows(lives, json.dumps(ENDINGS), ticker, PATTERN)
    alike = _days_alike(journal, ticker) if rows else {}
    for id_, text, expected, established, inherited, retired, ending in rows:
        shown = showings.get(id_, {})
        # An inherited pattern may never have been shown in this run.
        unshown = {"text": text, "days": None, "expected_return": expected, "expected_size": None, "evidence": []}
        latest = next(reversed(shown.values()), unshown)
        first = [] if inherited else shown.get(established, unshown)["evidence"]
        followed = [{"date": day, "excess": move.excess} for day in shown if (move := prices.move(ticker, day))]
        # A pattern is shown only while its record is good, so the days against it are mostly among these.
        days = (*alike.get(id_, ()), *(day for showing in shown.values() for day in showing["evidence"]))
        since, until = established if inherited else "", retired or "9999"
        similar = {(day["date"], day["ticker"]): day for day in days if since <= day["date"] < until}
        counted = {(day["date"], day.get("ticker", ticker)) for day in (*first, *followed)}
        yield (
            {"ticker": ticker, "id": id_, **{key: latest[key] for key in unshown}}
            | {"established": established, "retired": retired, "ending": ending, "alive": retired is None}
            | {"inherited": bool(inherited), "first_text": text, "first_evidence": first}
            | {"times_shown": len(shown), "afterwards": followed}
            | {"other_days": [similar[key] for key in sorted(similar.keys() - counted)]}
        )


def _days_alike(journal: Journal, ticker: str) -> dict[int, list[PatternRecord]]:
    """Return all of a ticker's settled days with news of each pattern's kind, by the pattern's id."""
    memories = journal.memories(ticker)
    vectors = {text: vector for intake in read_intakes(journal, ticker) for text, vector in intake.vectors.items()}
    every = (memory.lesson.case for memory in memories if memory.lesson and memory.lesson.case)
    # The days of an earlier release have no stored vectors.
    if not (cases := [case for case in every if case.news and vectors.keys() >= set(case.news)]):
        return {}
    news = [[vectors[topic] for topic in case.news] for case in cases]
    regression = NewsRegression(news, [case.excess / case.volatility for case in cases])
    days = [{"ticker": ticker, "date": case.day, "excess": case.excess} for case in cases]
    return {m.id: [days[n] for n in regression.similar_days(m.vector, 0)] for m in memories if m.kind == PATTERN}


def _record(journal: Journal, prices: Prices, tickers: Sequence[str]) -> ForecastSkill:
    query = "SELECT date, json_extract(context, '$.forecast') AS f FROM days WHERE ticker = ? AND scored AND f NOT NULL"
    days: list[str] = []
    directions: list[float] = []
    moves: list[float] = []
    expected_sizes: list[float] = []
    sizes: list[float] = []
    for ticker in tickers:
        rows = [
            (day, Forecast.model_validate_json(forecast), move.excess)
            for day, forecast in journal.rows(query, ticker)
            if (move := prices.move(ticker, day))
        ]
        own_moves = [excess / forecast.volatility for _, forecast, excess in rows]
        days += [day for day, *_ in rows]
        directions += [forecast.direction for _, forecast, _ in rows]
        moves += own_moves
        # Some stocks always move more than others, which even shuffled outcomes would predict. So sizes are taken
        # relative to the stock's usual move, and are ranked only among that stock's own days.
        expected_sizes += _percentiles([forecast.relative_size for _, forecast, _ in rows])
        sizes += _percentiles(list(map(abs, own_moves)))
    return ForecastSkill(
        len(days), rank_correlation(days, directions, moves), rank_correlation(days, expected_sizes, sizes)
    )


def _percentiles(values: Sequence[float]) -> list[float]:
    return [rank / (len(values) + 1) for rank in ranks(values).tolist()]


def _pattern_view(pattern: PatternRecord) -> Iterator[RenderableType]:
    life = f"{'inherited' if pattern['inherited'] else 'established'} {pattern['established']}" + (
        f", retired {pattern['retired']}" if pattern["retired"] else ""
    )
    title = printable(f"{pattern['ticker']}, pattern {pattern['id']}: {life}")
    yield Text(f"\n{title}", style="bold" if pattern["alive"] else "dim")
    lines = [pattern["first_text"]]
    if evidence := pattern["first_evidence"]:
        whose = {day["ticker"]: f"{day['ticker']} " for day in evidence} | {pattern["ticker"]: ""}
        days = ", ".join(f"{whose[day['ticker']]}{day['date']} {day['excess']:+.1%}" for day in evidence[-DAYS_SHOWN:])
        lines.append(f"{'Those days were' if len(evidence) <= DAYS_SHOWN else 'The latest of those days were'} {days}.")
    lines += history_in_words(pattern)
    if pattern["evidence"]:
        lines.append(
            f"When it was last used, it expected {pattern['expected_return']:+.1%} against the market, and a move of "
            f"about {pattern['expected_size']:.1%} either way."
        )
    yield Padding(Text("\n".join(map(printable, lines))), (0, 0, 0, 2), expand=False)


def history_in_words(pattern: PatternRecord) -> Iterator[str]:
    """Tell what became of a pattern after its first text was written. No day is counted twice."""

    def record(days: Sequence[PatternRecord]) -> str:
        right = sum(day["excess"] * pattern["expected_return"] > 0 for day in days)
        mean = fmean(day["excess"] for day in days)
        return f"right on {right} of {len(days)}, and the stock averaged {mean:+.1%} against the market"

    if pattern["inherited"]:
        yield "Those days belong to the earlier run from which this run took its memory."
    if after := pattern["afterwards"]:
        yield f"On the later days on which it was used, it was {record(after)}."
    elif pattern["times_shown"]:
        yield "No day on which it was used has an outcome yet."
    else:
        yield "This run has not used it."
    if others := pattern["other_days"]:
        yield f"On the other days with similar news, it would have been {record(others)}."
    if cause := WHY_ENDED.get(pattern["ending"]):
        yield cause


def record_in_words(record: ForecastSkill) -> Iterator[str]:
    if not record.direction and not record.size:
        yield (
            f"Memory also forecasts each day's move from the news. Judging those forecasts takes {FEWEST_DAYS} scored "
            f"days, and it has made {record.forecasts} so far."
        )
        return
    yield (
        f"Memory also made {record.forecasts:,} daily forecasts from the news. This is their rank correlation with "
        "what followed, where 0 is no skill and 1 is perfect, with its 95% interval."
    )
    for name, figure in (("direction", record.direction), ("size", record.size)):
        if figure:
            verdict = (
                "is more than luck" if figure.low > 0 else "is worse than luck" if figure.high < 0 else "could be luck"
            )
            interval = f"{figure.estimate:+.2f} ({figure.low:+.2f} to {figure.high:+.2f})"
            yield f"  For the {name} of the move it is {interval}, which {verdict}."
