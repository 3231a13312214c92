"""Replays a journal's memory events, to reconstruct each memory and its history as of any day."""

from datetime import date
from typing import Any

from memtrader.journal import decisions as logged
from memtrader.journal.database import Journal
from memtrader.memory.layers import ENDINGS, MAX_IMPORTANCE, Layer, MemoryConfig

MemoryRecord = dict[str, Any]
FEEDBACK = ("rewarded", "penalized", "moved")


def memory_history(journal: Journal, config: MemoryConfig, ticker: str, until: date = date.max) -> list[MemoryRecord]:
    """Return a ticker's memories in order of id, as they stood after the last decision up to `until`.

    Importance runs from 0 to 1, as it does in a recall's score.
    """
    key = (ticker, str(until))
    if not journal.rows("SELECT 1 FROM memories WHERE ticker = ? LIMIT 1", ticker):
        return []
    facts = "json_extract(lesson, '$.facts')"
    with journal.snapshot():
        decided = {day["date"]: day for day in logged.days_of(journal, ticker, "date <= ?", key[1])}
        numbers = dict(map(tuple, journal.rows("SELECT date, number FROM days WHERE ticker = ? AND date <= ?", *key)))
        texts = journal.rows(f"SELECT id, kind, text, sentiment, born, {facts} FROM memories WHERE ticker = ?", ticker)
        changes = journal.rows("SELECT * FROM memory_events WHERE ticker = ? AND date <= ? ORDER BY id", *key)
        recalls = journal.rows("SELECT * FROM recalled WHERE ticker = ? AND date <= ? ORDER BY date", *key)
        origins = journal.rows("SELECT memory, published_at, fate FROM documents WHERE ticker = ?", ticker)
    sources = {memory: {"published_at": moment, "summarized": fate == "summarized"} for memory, moment, fate in origins}
    today = max(numbers.values(), default=0)
    settled = {day["outcome"]["settled_on"]: day["date"] for day in decided.values() if day["reflection_id"]}
    lessons = {day["reflection_id"]: day["date"] for day in decided.values()}
    decay = {layer.value: config.layer(layer).decay for layer in Layer}

    def importance(change: Any, day_number: int) -> float:
        return float(change["importance"] * decay[change["layer"]] ** (day_number - change["since"]) / MAX_IMPORTANCE)

    events: dict[int, list[MemoryRecord]] = {}
    latest = {}
    for change in changes:
        id_, day, what = change["memory"], change["date"], change["change"]
        cause = settled.get(day) if what in FEEDBACK else lessons.get(id_) if what == "born" else None
        event = _event(day, what, change["layer"], importance(change, numbers.get(day, 0)), cause)
        events.setdefault(id_, []).append(event)
        latest[id_] = change
    for row in recalls:
        what = "cited" if row["memory"] in logged.cited(decided[row["date"]]) else "recalled"
        events[row["memory"]].append(_event(row["date"], what, row["layer"], row["importance"], row["date"]))

    records = []
    for id_, kind, text, sentiment, born, lesson in (row for row in texts if row["id"] in events):
        # The sort is stable, and a day's recall comes after its changes.
        life = sorted(events[id_], key=lambda event: event["date"])
        alive, happened = latest[id_]["change"] not in ENDINGS, [event["event"] for event in life]
        records.append(
            {"ticker": ticker, "id": id_, "layer": latest[id_]["layer"], "kind": kind, "text": text}
            | {"facts": lesson, "sentiment": sentiment, "date": life[0]["date"], "age": today - born, "alive": alive}
            | {"pinned": alive and happened.count("pinned") > happened.count("unpinned")}
            | sources.get(id_, {"published_at": None, "summarized": False})
            | {"importance": importance(latest[id_], today) if alive else life[-1]["importance"]}
            | {"times_recalled": happened.count("recalled") + happened.count("cited")}
            | {"times_cited": happened.count("cited"), "life": life}
        )
    return sorted(records, key=lambda memory: memory["id"])


def _event(day: str, what: str, layer: str, importance: float, decision: str | None) -> MemoryRecord:
    return {"date": day, "event": what, "layer": layer, "importance": importance, "decision": decision}
