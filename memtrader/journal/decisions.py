"""Reads decisions from a journal, as the dicts that `--json` prints."""

import json
import sqlite3
from bisect import bisect_left
from collections.abc import Mapping
from datetime import date
from typing import Any

from memtrader.agent.decision import ACTION_KEY, INDEX_KEYS, NONE
from memtrader.journal.database import Journal
from memtrader.market.outcomes import move_from, was_right
from memtrader.market.prices import Bar
from memtrader.prompts import Message, as_text
from memtrader.rules import FAILED, Action

DecisionRecord = dict[str, Any]
_DAYS = """SELECT date, ticker, scored, made_at, recorded_at, decision, problem, probabilities, stance, position,
                  intake, conviction, weight, settled_on, change, gap, was_right, reflection
           FROM days LEFT JOIN outcomes USING (date, ticker)"""


def lines(journal: Journal, condition: str = "true", *values: object) -> list[DecisionRecord]:
    """The scored decisions that meet an SQL condition, by date and then ticker."""
    rows = journal.rows(f"{_DAYS} WHERE scored AND {condition} ORDER BY date, ticker", *values)
    return _with_outcomes(journal, list(map(_line, rows)))


def days_of(journal: Journal, ticker: str, condition: str = "true", *values: object) -> list[DecisionRecord]:
    """Lines with the agent's state and the id of the lesson drawn, warm-up included."""
    records = [
        _line(row)
        | {"warmup": not row["scored"], "stance": row["stance"] or None, "position": row["position"]}
        | {"intake": json.loads(row["intake"]), "reflection_id": row["reflection"]}
        for row in journal.rows(f"{_DAYS} WHERE ticker = ? AND {condition} ORDER BY date", ticker, *values)
    ]
    return _with_outcomes(journal, records)


def in_full(journal: Journal, day: DecisionRecord) -> DecisionRecord:
    key = (day["date"], day["ticker"])
    ((prompt, reply),) = journal.rows("SELECT prompt, reply FROM days WHERE date = ? AND ticker = ?", *key)
    lesson = journal.rows("SELECT text FROM memories WHERE ticker = ? AND id = ?", key[1], day["reflection_id"])
    return day | {
        "reflection": lesson[0]["text"] if lesson else None,
        "prompt": as_text(tuple(Message(**message) for message in json.loads(prompt))),
        "reply": reply,
        "recalled": recalled(journal, day),
        "documents": documents(journal, day),
        "exchanges": exchanges(journal, day),
    }


def recalled(journal: Journal, day: DecisionRecord) -> list[DecisionRecord]:
    rows = journal.rows(
        """SELECT id, layer, kind, text, sentiment, age, relevance, recency, importance, score, reserved
           FROM recalled JOIN memories ON memories.ticker = recalled.ticker AND id = memory
           WHERE date = ? AND recalled.ticker = ? ORDER BY score DESC, id""",
        day["date"],
        day["ticker"],
    )
    return [dict(row) | {"reserved": bool(row["reserved"]), "cited": row["id"] in cited(day)} for row in rows]


def documents(journal: Journal, day: DecisionRecord) -> list[DecisionRecord]:
    query = """SELECT published_at, kind, title, fate, memory FROM documents INDEXED BY documents_by_day
               WHERE date = ? AND ticker = ? ORDER BY published_at, title"""
    return [dict(row) for row in journal.rows(query, day["date"], day["ticker"])]


def exchanges(journal: Journal, day: DecisionRecord, condition: str = "true") -> list[DecisionRecord]:
    query = f"""SELECT purpose, request, reply FROM exchanges
                WHERE date = ? AND ticker IN (?, '') AND {condition} ORDER BY id"""
    return [
        {"purpose": purpose, "request": json.loads(request), "reply": json.loads(reply)}
        for purpose, request, reply in journal.rows(query, day["date"], day["ticker"])
    ]


def action(line: Mapping[str, Any]) -> str:
    """Buy, sell, hold or failed."""
    return str(line["decision"][ACTION_KEY]) if line["decision"] else FAILED


def cited(line: Mapping[str, Any]) -> list[int]:
    indexes = (line["decision"][key] for key in INDEX_KEYS.values()) if line["decision"] else ()
    return [index for index in indexes if index != NONE]


def _with_outcomes(journal: Journal, records: list[DecisionRecord]) -> list[DecisionRecord]:
    """Adds those that the agent has not lived to see: at the run's end, and where the decision's day got no bar."""
    if not (unsettled := [line for line in records if line["decision"] and not line["outcome"]]):
        return records
    config = journal.manifest().config
    bars = {
        ticker: [Bar(b.day, b.open and b.open * scale, b.close * scale) for b, scale in journal.bars(ticker)]
        for ticker in {line["ticker"] for line in unsettled}
    }
    for line in unsettled:
        own = bars[line["ticker"]]
        filled = bisect_left(own, date.fromisoformat(line["date"]), key=lambda bar: bar.day)
        if filled < len(own) and (move := move_from(own, filled, config.rules, config.agent.horizon)):
            right = was_right(Action(action(line)), move.change)
            line["outcome"] = {"return": move.change, "right": right, "gap": move.gap, "settled_on": str(move.last_day)}
    return records


def _line(row: sqlite3.Row) -> DecisionRecord:
    right = None if row["was_right"] is None else bool(row["was_right"])
    outcome = {"return": row["change"], "right": right, "gap": row["gap"], "settled_on": row["settled_on"]}
    return {
        "date": row["date"],
        "ticker": row["ticker"],
        "status": "ok" if row["decision"] else FAILED,
        "decision": json.loads(row["decision"] or "null"),
        "problem": row["problem"],
        "made_at": row["made_at"],
        "recorded_at": row["recorded_at"],
        "signal": {"conviction": row["conviction"], "weight": row["weight"]},
        "probabilities": json.loads(row["probabilities"] or "null"),
        "outcome": None if row["change"] is None else outcome,
    }
