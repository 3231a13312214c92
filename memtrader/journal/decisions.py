"""Reads decisions from a journal, as the dicts that `--json` prints, and works out their outcomes from its bars."""

import json
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from memtrader.agent.decision import ACTION_KEY, INDEX_KEYS, NONE
from memtrader.config import AGENT, MEMORY
from memtrader.journal.database import Journal, day_of
from memtrader.journal.portfolio import read_bars
from memtrader.journal.timing import Timings
from memtrader.market.outcomes import Move, move_after, overnight_gap, was_right
from memtrader.market.prices import Bar
from memtrader.memory.layers import POST_MORTEM
from memtrader.prompts import as_text, stored_prompt
from memtrader.rules import FAILED, Action, Schedule
from memtrader.text.sentences import marked_if_cut

DecisionRecord = dict[str, Any]
BATCH = 10_000
TITLE_CHARACTERS = 200
"""How many characters of each document's title are kept."""
_indexes = itemgetter(*INDEX_KEYS.values())
LONGEST_CALL = 600
"""The characters of a tool call's arguments that are shown."""


class _Row(NamedTuple):
    """A decision's row of the table `days`, joined with any row that it has in `outcomes`."""

    date: str
    ticker: str
    scored: int
    made_at: str
    recorded_at: str | None
    decision: str | None
    problem: str | None
    probabilities: str | None
    stance: str
    position: int
    intake: str
    dropped: int
    conviction: float | None
    weight: float | None
    settled_on: str
    change: float | None
    gap: float | None
    was_right: int | None
    reflection: int | None


def _rows(journal: Journal, rest: str, *values: object) -> list[_Row]:
    query = f"SELECT {', '.join(_Row._fields)} FROM days LEFT JOIN outcomes USING (date, ticker) {rest}"
    return list(map(_Row._make, journal.each(query, *values)))


class Prices:
    """A run's prices, with each ticker's bars read on first use and adjusted to one continuous series."""

    def __init__(self, journal: Journal, timings: Timings | None = None) -> None:
        manifest = journal.manifest()
        self.timings = timings or Timings(journal)
        self._journal, self.config, self._benchmark = journal, manifest.config, manifest.origin.benchmark
        self.rules, self.earlier_release = manifest.config.rules, manifest.earlier_release
        self.horizon, self._is_daily = self.config.agent.horizon, self.config.run.schedule is Schedule.DAILY
        self._bars: dict[str, list[Bar]] = {}
        self._days: dict[str, list[date]] = {}

    def bars(self, ticker: str) -> list[Bar]:
        if ticker not in self._bars:
            self._bars[ticker] = read_bars(self._journal, ticker)
        return self._bars[ticker]

    def fill(self, ticker: str, day: str) -> int:
        """Return the index of the bar in which that day's decision is filled."""
        if ticker not in self._days:
            self._days[ticker] = [bar.day for bar in self.bars(ticker)]
        return bisect_left(self._days[ticker], day_of(day))

    def span(self, ticker: str, day: str) -> int | None:
        """Return the number of bars from that day's decision to the next, or None while there is no next."""
        if self._is_daily:
            return 1
        ((following,),) = self._journal.rows("SELECT min(date) FROM days WHERE ticker = ? AND date > ?", ticker, day)
        return max(1, self.fill(ticker, following) - self.fill(ticker, day)) if following else None

    def move(self, ticker: str, day: str, horizon: int = 1) -> Move | None:
        """Return the move from that day's fill over the horizon, or up to the next decision's fill if that is later."""
        span = self.span(ticker, day)
        return self.move_from(ticker, self.fill(ticker, day), max(span, horizon)) if span else None

    def move_from(self, ticker: str, filled: int, days: int) -> Move | None:
        index = self.bars(self._benchmark) if self._benchmark and self._benchmark != ticker else []
        return move_after(self.bars(ticker), filled, days, index, self.rules)


def prices_of(journal: Journal) -> Prices:
    return journal.once(Prices, lambda: Prices(journal))


def lines(journal: Journal, condition: str = "true", *values: object) -> list[DecisionRecord]:
    """Return the scored decisions by date and then ticker. Only this package may pass an SQL `condition`."""
    rows = _rows(journal, f"WHERE scored AND {condition} ORDER BY date, ticker", *values)
    return _lines(prices_of(journal), rows)


def batches(journal: Journal, first: str, last: str, ticker: str | None) -> Iterator[list[DecisionRecord]]:
    """Yield the scored decisions between two dates, in batches of whole days."""
    prices = prices_of(journal)
    days = [
        day
        for (day,) in journal.rows("SELECT DISTINCT date FROM days WHERE date BETWEEN ? AND ? ORDER BY 1", first, last)
    ]
    size = max(1, BATCH // (1 if ticker else len(prices.config.run.tickers)))
    query = "WHERE scored AND date BETWEEN ? AND ? AND ticker = coalesce(?, ticker) ORDER BY date, ticker"
    for start in range(0, len(days), size):
        yield _lines(prices, _rows(journal, query, days[start], days[start : start + size][-1], ticker))


def days_of(
    journal: Journal, ticker: str, condition: str = "true", *values: object, prices: Prices | None = None
) -> list[DecisionRecord]:
    """Return a ticker's decisions, warm-up included, each with the agent's state and the id of its lesson."""
    rows = _rows(journal, f"WHERE ticker = ? AND {condition} ORDER BY date", ticker, *values)
    return [
        line
        | {"warmup": not row.scored, "stance": row.stance or None, "position": row.position}
        | {"intake": _parsed(row.intake).copy(), "cut": row.dropped, "reflection_id": row.reflection}
        for line, row in zip(_lines(prices or prices_of(journal), rows), rows, strict=True)
    ]


def verdicts(journal: Journal, prices: Prices, wanted: Collection[tuple[str, str]]) -> list[bool | None]:
    """Tell whether each valid decision among these tickers and days was right. It is None where that is not judged."""
    rows = _rows(journal, "WHERE date >= ? AND decision NOT NULL", min((day for _, day in wanted), default="9"))

    def verdict(row: _Row) -> bool | None:
        if row.change is not None and not prices.earlier_release:  # The agent's own verdict needs no bars.
            return None if row.was_right is None else bool(row.was_right)
        outcome = _outcome(row, prices)
        return outcome["right"] if outcome else None

    return [verdict(row) for row in rows if (row.ticker, row.date) in wanted]


def in_full(journal: Journal, day: DecisionRecord) -> DecisionRecord:
    (row,) = journal.day_rows(day["ticker"], day["date"])
    lesson = journal.rows("SELECT text FROM memories WHERE ticker = ? AND id = ?", day["ticker"], day["reflection_id"])
    return day | {
        "reflection": lesson[0]["text"] if lesson else None,
        "post_mortem": post_mortem(journal, day),
        "prompt": as_text(stored_prompt(json.loads(row["prompt"]))),
        "reply": row["reply"],
        "limits": limits(journal, day),
        "patterns": patterns(journal, day),
        "links": links(journal, day),
        "recalled": recalled(journal, day),
        "documents": documents(journal, day),
        "exchanges": exchanges(journal, day),
        "tool_calls": tool_calls(journal, day),
    }


def limits(journal: Journal, day: DecisionRecord) -> list[DecisionRecord]:
    """Return the portfolio limits that were hit from this decision up to the ticker's next."""
    following = "SELECT coalesce(min(date), '9999') FROM days WHERE ticker = ?1 AND date > ?2"
    hit = journal.limits(f"ticker = ?1 AND date >= ?2 AND date < ({following})", day["ticker"], day["date"])
    return [limit.to_dict() | {"text": limit.in_words(journal.manifest().rules_on(limit.day))} for limit in hit]


def recalled(journal: Journal, day: DecisionRecord) -> list[DecisionRecord]:
    rows = journal.rows(
        """SELECT id, layer, kind, text, sentiment, age, relevance, recency, importance, score, reserved
           FROM recalled JOIN memories ON memories.ticker = recalled.ticker AND id = memory
           WHERE date = ? AND recalled.ticker = ? ORDER BY score DESC, id""",
        day["date"],
        day["ticker"],
    )
    as_shown = {pattern["id"]: {"text": pattern["text"]} for pattern in patterns(journal, day)}
    first_told = _in_context(journal, day, "first_told") or {}
    return [
        dict(row)
        | {"reserved": bool(row["reserved"]), "cited": row["id"] in cited(day)}
        | {"first_told": first_told.get(str(row["id"]))}
        | as_shown.get(row["id"], {})
        for row in rows
    ]


def patterns(journal: Journal, day: DecisionRecord) -> list[DecisionRecord]:
    """Return the patterns that a day's prompt showed, with the evidence that they had on that day."""
    return _in_context(journal, day, "patterns") or []


def links(journal: Journal, day: DecisionRecord) -> list[DecisionRecord]:
    """Return the links that a day's prompt showed, each with the model's reading of it if there was one."""
    return [{"reading": None} | link for link in _in_context(journal, day, "links") or []]


def post_mortem(journal: Journal, day: DecisionRecord) -> DecisionRecord | None:
    """Return the `id` and the `text` of what the model wrote once a decision's outcome had surprised it."""
    if not day["reflection_id"] or not journal.manifest().config.agent.post_mortems:
        return None
    query = """SELECT id, text FROM memories
               WHERE ticker = ? AND id > ? AND kind = ? AND json_extract(lesson, '$.decided') = ? LIMIT 1"""
    found = journal.rows(query, day["ticker"], day["reflection_id"], POST_MORTEM, day["date"])
    return dict(found[0]) if found else None


def documents(journal: Journal, day: DecisionRecord) -> list[DecisionRecord]:
    """Return the documents that arrived on a day. Each is listed once, however many exact copies came."""
    query = """SELECT published_at, kind, title, fate, memory FROM documents
               WHERE date = ? AND ticker = ? ORDER BY published_at, title"""
    rows = journal.rows(query, day["date"], day["ticker"])
    return [dict(row) | {"title": marked_if_cut(row["title"], TITLE_CHARACTERS)} for row in rows]


def exact_copies(day: DecisionRecord, listed: Sequence[DecisionRecord]) -> int:
    """Count the exact copies among a day's documents, which intake counted but the journal does not list."""
    return max(0, int(day["intake"].get("arrived", 0)) - sum(document["fate"] != "too_old" for document in listed))


def exchanges(journal: Journal, day: DecisionRecord) -> list[DecisionRecord]:
    query = "SELECT purpose, request, reply FROM exchanges WHERE date = ? AND ticker IN (?, '') ORDER BY id"
    return [
        {"purpose": purpose, "request": json.loads(request), "reply": json.loads(reply)}
        for purpose, request, reply in journal.rows(query, day["date"], day["ticker"])
    ]


def conversations(exchanges: Sequence[DecisionRecord]) -> list[DecisionRecord]:
    """Leave out each of a program's requests that a later one repeats and continues."""
    prompts = [exchange["request"]["prompt"] for exchange in exchanges]
    return [
        exchange
        for n, (exchange, own) in enumerate(zip(exchanges, prompts, strict=True))
        if exchange["purpose"] != "chat" or not any(later[: len(own)] == own for later in prompts[n + 1 :])
    ]


def tool_calls(journal: Journal, day: DecisionRecord) -> list[DecisionRecord]:
    query = "SELECT * FROM tool_calls WHERE date = ? AND made_at = ? AND ticker IN (?, '') ORDER BY id"
    return [
        {
            "tool": row["tool"],
            "arguments": json.loads(row["arguments"], parse_constant=str),
            "answer": row["answer"],
            "is_error": bool(row["is_error"]),
        }
        for row in journal.rows(query, day["date"], day["made_at"], day["ticker"])
    ]


def call_in_words(use: DecisionRecord) -> str:
    arguments = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in use["arguments"].items())
    return f"{use['tool']}({arguments[:LONGEST_CALL]}{'...' * (len(arguments) > LONGEST_CALL)})".encode(
        errors="replace"
    ).decode()


def action(line: Mapping[str, Any]) -> str:
    """Return a logged decision's action: buy, sell, hold or failed."""
    return str(line["decision"][ACTION_KEY]) if line["decision"] else FAILED


def cited(line: Mapping[str, Any]) -> list[int]:
    return [index for index in _indexes(line["decision"]) if index != NONE] if line["decision"] else []


def _in_context(journal: Journal, day: DecisionRecord, key: str) -> Any:
    query = "SELECT json_extract(context, ?) FROM days WHERE date = ? AND ticker = ?"
    return json.loads(journal.rows(query, f"$.{key}", day["date"], day["ticker"])[0][0] or "null")


def _lines(prices: Prices, rows: Sequence[_Row]) -> list[DecisionRecord]:
    timing, is_strategy = prices.timings.of, prices.config.run.strategy not in (AGENT, MEMORY)
    return [
        {
            "date": row.date,
            "ticker": row.ticker,
            "status": "ok" if row.decision else FAILED,
            "decision": _parsed(row.decision).copy() if row.decision else None,
            "problem": row.problem,
            "made_at": row.made_at,
            "recorded_at": row.recorded_at,
            "signal": {"conviction": row.conviction, "weight": row.weight},
            "probabilities": row.probabilities and json.loads(row.probabilities),
            "timing": timing(row.ticker, row.date),
            "reason_by": row.decision and ("strategy" if is_strategy else _author_of_reason(row, prices)),
            "outcome": _outcome(row, prices),
        }
        for row in rows
    ]


def _author_of_reason(row: _Row, prices: Prices) -> str:
    config, earlier = prices.config, prices.earlier_release
    settings = earlier if earlier and earlier.decided(row.ticker, row.date) else config.agent
    is_written = config.run.strategy == AGENT and (config.agent.mode != "calibrated" or settings.write_reason)
    return "model" if is_written else "code"


def _outcome(row: _Row, prices: Prices) -> DecisionRecord | None:
    """Return a decision's outcome: the one that the agent learned from, or else the one that the bars give."""
    if not row.decision:
        return None
    ticker, day, earlier, rules = row.ticker, row.date, prices.earlier_release, prices.rules
    bars, filled, span = prices.bars(ticker), prices.fill(ticker, day), prices.span(ticker, day)
    decided, days = _action_in(row.decision), max(span or 1, prices.horizon)
    position = rules.position_after(row.position, decided, row.weight)
    # Releases 0.1 and 0.2 judged only buys and sells, and only up to a close. Their days keep those figures.
    is_to_close = bool(earlier and earlier.decided(ticker, day))
    move = prices.move_from(ticker, filled, span if is_to_close else days) if span else None
    if row.change is not None and is_to_close == bool(earlier and earlier.decided(ticker, row.settled_on)):
        change, gap, settled_on = row.change, row.gap, row.settled_on
        right = None if row.was_right is None else bool(row.was_right)
    elif span and filled < len(bars):
        last = filled + days - (is_to_close and rules.fills_at_open(bars[filled].open))
        if last >= len(bars):
            return None
        if move and not is_to_close:
            change = move.stock
        else:
            change = bars[last].close / rules.fill_price(bars[filled].open, bars[filled].close) - 1
        right = was_right(decided, 0 if is_to_close else position, change)
        gap, settled_on = overnight_gap(bars, filled), bars[last].day.isoformat()
    else:
        return None
    return {
        "return": change,
        "right": right,
        "gap": gap,
        "settled_on": settled_on,
        "days": None if is_to_close else days,
        "earned": move and position * move.stock + 0.0,
        "market": move and move.market,
    }


@lru_cache(maxsize=4096)
def _parsed(stored: str) -> dict[str, Any]:
    """Parse a stored object, which is then shared. A rule's decisions repeat a few texts many times."""
    return dict(json.loads(stored))


@lru_cache(maxsize=4096)
def _action_in(stored: str) -> Action:
    return Action(_parsed(stored)[ACTION_KEY])
