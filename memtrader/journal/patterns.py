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
from memtrader.journal.decisions import Prices
from memtrader.memory.layers import PATTERN
from memtrader.results import Viewable
from memtrader.stats.bootstrap import FEWEST_DAYS, Interval, rank_correlation, ranks
from memtrader.terminal import printable

PatternRecord = dict[str, Any]
DAYS_SHOWN = 8


@dataclass(frozen=True)
class ForecastSkill:
    """The rank correlations of memory's forecasts with the moves that followed. Each is None with too few days."""

    forecasts: int
    direction: Interval | None
    size: Interval | None


@dataclass(frozen=True, repr=False)
class Patterns(Viewable):
    patterns: list[PatternRecord]
    """Every pattern, including retired ones, as it stood when it was last shown to the strategy."""
    record: ForecastSkill
    is_enabled: bool

    def to_dict(self) -> dict[str, Any]:
        return {"patterns": self.patterns, "record": asdict(self.record)}

    def view(self) -> Iterator[RenderableType]:
        if not self.is_enabled:
            yield "This run looked for no patterns. The agent and the memory strategy do, where memory.patterns is on."
            return
        alive = sum(pattern["alive"] for pattern in self.patterns)
        count = f"{alive} pattern(s) stand, and {len(self.patterns) - alive} were retired."
        yield Text(count if self.patterns else "Memory has established nothing.", style="bold")
        for pattern in sorted(self.patterns, key=lambda pattern: not pattern["alive"]):
            yield from _pattern_view(pattern)
        yield ""
        yield from record_in_words(self.record)


def read_patterns(journal: Journal, tickers: Sequence[str], is_enabled: bool) -> Patterns:
    prices = Prices(journal)
    tickers = [ticker for ticker in tickers if journal.rows("SELECT 1 FROM memories WHERE ticker = ? LIMIT 1", ticker)]
    patterns = [pattern for ticker in tickers for pattern in _patterns(journal, prices, ticker)]
    return Patterns(patterns, _record(journal, prices, tickers), is_enabled)


def _patterns(journal: Journal, prices: Prices, ticker: str) -> Iterator[PatternRecord]:
    showings: dict[int, dict[str, PatternRecord]] = {}
    query = "SELECT date, value FROM days, json_each(context, '$.patterns') WHERE ticker = ? ORDER BY date"
    for day, value in journal.rows(query, ticker):
        pattern = json.loads(value)
        showings.setdefault(pattern["id"], {})[day] = pattern
    lives = """SELECT memory, text, outcome, min(date), max(CASE change WHEN 'retired' THEN date END),
                      max(change = 'inherited')
               FROM memory_events AS e JOIN memories AS m ON m.ticker = e.ticker AND m.id = memory
               WHERE e.ticker = ? AND kind = ? GROUP BY memory ORDER BY memory"""
    for id_, text, expected, established, retired, inherited in journal.rows(lives, ticker, PATTERN):
        shown = showings.get(id_, {})
        # An inherited pattern may never have been shown in this run.
        unshown = {"text": text, "days": None, "expected_return": expected, "expected_size": None, "evidence": []}
        latest = next(reversed(shown.values()), unshown)
        followed = [{"date": day, "excess": move.excess} for day in shown if (move := prices.move(ticker, day))]
        yield (
            {"ticker": ticker, "id": id_, **{key: latest[key] for key in unshown}}
            | {"established": established, "retired": retired, "alive": retired is None}
            | {"inherited": bool(inherited)}
            | {"times_shown": len(shown), "afterwards": followed}
        )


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
    expected, lines = pattern["expected_return"], [pattern["text"]]
    if not pattern["evidence"]:
        lines.append("It has not been shown in this run, so this is its text as it was first established.")
    if evidence := pattern["evidence"]:
        lines.append(
            f"It expects {expected:+.1%} against the market, and a move of about {pattern['expected_size']:.1%}."
        )
        whose = {day["ticker"]: f"{day['ticker']} " for day in evidence} | {pattern["ticker"]: ""}
        days = ", ".join(f"{whose[day['ticker']]}{day['date']} {day['excess']:+.1%}" for day in evidence[-DAYS_SHOWN:])
        lines.append(f"{'Its' if len(evidence) <= DAYS_SHOWN else 'The latest of its'} days: {days}.")
    if after := [day["excess"] for day in pattern["afterwards"]]:
        right = sum(excess * expected > 0 for excess in after)
        lines.append(
            f"When it was shown, it was right on {right} of {len(after)} day(s), and the stock did {fmean(after):+.1%} "
            "against the market on average."
        )
    yield Padding(Text("\n".join(map(printable, lines))), (0, 0, 0, 2), expand=False)


def record_in_words(record: ForecastSkill) -> Iterator[str]:
    if not record.direction and not record.size:
        yield f"Its record needs forecasts on {FEWEST_DAYS} scored days. It has made {record.forecasts} so far."
        return
    yield f"Rank correlation of its {record.forecasts:,} daily forecasts with what followed (95% interval):"
    for name, figure in (("Direction", record.direction), ("Size", record.size)):
        if figure:
            verdict = "more than luck" if figure.low > 0 else "the wrong way" if figure.high < 0 else "could be luck"
            yield f"  {name}: {figure.estimate:+.2f} ({figure.low:+.2f} to {figure.high:+.2f}), {verdict}."
