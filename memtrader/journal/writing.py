"""Turns a step's record into the journal's rows, and reads its intake back. Every write needs an open transaction."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter

from memtrader.agent.decision import Decision
from memtrader.agent.intake_records import IntakeItem
from memtrader.agent.trader import AgentSignal
from memtrader.errors import RunFolderError
from memtrader.journal.chain import next_link
from memtrader.journal.database import Journal, as_json
from memtrader.journal.decisions import TITLE_CHARACTERS
from memtrader.journal.records import Start, StepRecord
from memtrader.journal.vectors import packed, unpacked
from memtrader.llm.client import Exchange
from memtrader.llm.embeddings import Vector
from memtrader.market.prices import Bar
from memtrader.market.view import Arrival, MarketView, Timeline
from memtrader.memory.bank import MemoryEvent, Recalled
from memtrader.rules import Action
from memtrader.strategy.services import ASK

NO_REASON = "No reason was given."
UNLISTED = "{}"
"""The `intake` of a day whose documents are not listed, because the strategy has never asked for any."""


class StoredIntake(NamedTuple):
    day: str | None
    ticker: str
    items: list[IntakeItem]
    vectors: dict[str, Vector]


def add_intake(
    journal: Journal, day: str | None, ticker: str, items: Sequence[IntakeItem], vectors: Mapping[str, Vector]
) -> None:
    written = zlib.compress((as_json({"items": items, "texts": list(vectors)}) or "").encode(), level=1)
    journal.insert("intakes", [(day, ticker, written, *packed(list(vectors.values())))])


def read_intakes(journal: Journal, only: str | None = None) -> Iterator[StoredIntake]:
    items = TypeAdapter(list[IntakeItem])
    for day, ticker, written, stored, bits in journal.rows(
        "SELECT * FROM intakes WHERE ticker = coalesce(?, ticker)", only
    ):
        try:
            fields = json.loads(zlib.decompress(written))
            vectors = list(unpacked(stored, bits).reshape(len(fields["texts"]), -1)) if stored else []
            by_text = dict(zip(fields["texts"], vectors, strict=True))
            yield StoredIntake(day, ticker, items.validate_python(fields["items"]), by_text)
        except (zlib.error, ValueError, LookupError, TypeError) as error:
            raise RunFolderError(f"The journal's record of {ticker}'s intake on {day} is damaged.") from error


def add_inheritance(journal: Journal, first_days: dict[str, date], start: Start) -> None:
    for ticker, past in start.pasts.items():
        events = [MemoryEvent("inherited", memory) for memory in start.banks[ticker].live]
        _add_memories(journal, str(first_days[ticker]), ticker, events)
        journal.insert("documents", [(ticker, fingerprint, *[None] * 6) for fingerprint in sorted(past.read)])
        if vectors := start.vectors.get(ticker):
            add_intake(journal, None, ticker, [], vectors)


def add_earlier_closes(journal: Journal, bars: Mapping[str, Sequence[Bar]]) -> None:
    journal.insert("earlier_closes", [(t, str(bar.day), bar.close) for t, own in bars.items() for bar in own])


def add_step(journal: Journal, step: StepRecord) -> None:
    day, activity, rows = str(step.day), step.activity, list[tuple[object, ...]]()
    for ticker, timeline in step.unlisted.items():
        _list_earlier_documents(journal, ticker, timeline)
    for ticker, record in step.decisions.items():
        row, hash_ = day_row(step, ticker), None
        if record.recorded_at:  # The link follows from the rows before it.
            journal.insert("days", rows)
            rows = []
        link = record.recorded_at and next_link(journal, row)
        if row["prompt"] != "[]":
            hash_, row["prompt"] = _without_opening(journal, row["prompt"])
        rows.append((*row.values(), link, hash_))
        if events := activity.events[ticker]:
            _add_memories(journal, day, ticker, events)
        if step.lists_documents and record.arrivals:
            _add_documents(journal, step, ticker)
        if isinstance(signal := record.signal, AgentSignal):
            _add_recalled(journal, day, ticker, signal.briefing.recalled)
            add_intake(journal, day, ticker, signal.intake.items, signal.vectors)
            outcomes = [
                (str(o.decision.day), ticker, day, o.move.stock, o.gap, o.right, m.id) for o, m in signal.lessons
            ]
            journal.insert("outcomes", outcomes)
    journal.insert("days", rows)
    if activity.tool_uses:
        first, record = next(iter(step.decisions.items()))
        journal.insert(
            "tool_calls", [(None, day, record.market.now.isoformat(), first, *use) for use in activity.tool_uses]
        )
    for ticker, recalled in activity.recalled.items():
        _add_recalled(journal, day, ticker, list(recalled.values()))
    for ticker, exchanges in exchanges_of(step).items():
        _add_exchanges(journal, day, ticker, exchanges)


def exchanges_of(step: StepRecord) -> dict[str, Sequence[Exchange]]:
    """Return a step's requests to models with their replies, by ticker."""
    signals = {ticker: record.signal for ticker, record in step.decisions.items()}
    return {**step.activity.exchanges, **{t: s.exchanges for t, s in signals.items() if isinstance(s, AgentSignal)}}


def day_row(step: StepRecord, ticker: str) -> dict[str, Any]:
    """Return a decision's row for the `days` table, in column order and without `link` and `hash`."""
    record = step.decisions[ticker]
    market, signal = record.market, record.signal
    asked = [exchange for exchange in step.activity.exchanges.get(ticker, ()) if exchange.purpose.startswith(ASK)]
    is_counted = step.lists_documents and not isinstance(signal, AgentSignal)
    row = {
        "date": str(step.day),
        "ticker": ticker,
        "number": market.day_number,
        "scored": step.is_scored,
        "made_at": market.now.isoformat(),
        "recorded_at": record.recorded_at and record.recorded_at.isoformat(),
        "intake": _counts(record.arrivals) if is_counted else UNLISTED,
        "stance": "",
        "position": record.position,
        "returns": orjson.dumps(market.recent_returns(), option=orjson.OPT_NON_STR_KEYS).decode(),
        "dropped": 0,
        "prompt": as_json(asked[-1].request.prompt) if asked else "[]",
        "reply": asked[-1].reply.text if asked else "",
        "decision": signal.decided and _uncited(signal.decided, signal.reason or NO_REASON),
        "problem": None if signal.decided else signal.reason or NO_REASON,
        "probabilities": None,
        "prior": None,
        "conviction": signal.conviction,
        "weight": signal.weight,
        "context": None,
        "volatility": signal.volatility,
    }
    if not isinstance(signal, AgentSignal):
        return row
    result, answer = signal.result, signal.result.answer
    return row | {
        "intake": as_json(signal.intake.counts),
        "stance": signal.briefing.stance,
        "dropped": signal.dropped,
        "prompt": as_json(result.prompt),
        "reply": answer.exchanges[-1].reply.text if answer.exchanges else "",
        "decision": as_json(answer.value and answer.value.to_dict()),
        "probabilities": as_json(result.probabilities),
        "prior": as_json(result.prior),
        "context": signal.briefing.context.model_dump_json(exclude_defaults=True),
    }


@lru_cache(maxsize=4096)
def _uncited(action: Action, reason: str) -> str | None:
    return as_json(Decision(action, reason, {}).to_dict())


def _counts(arrivals: Sequence[Arrival]) -> str:
    return f'{{"arrived": {len(arrivals)}, "late": {sum(arrival.is_late for arrival in arrivals)}}}'


def unlisted_arrivals(journal: Journal, ticker: str, timeline: Timeline) -> Iterator[tuple[str, list[Arrival]]]:
    """Yield each day whose documents the journal does not list, with those that the dataset has for it."""
    listed = journal.fingerprints(ticker)
    query = "SELECT date, made_at FROM days WHERE ticker = ? AND intake = ? ORDER BY date"
    for day, made_at in journal.rows(query, ticker, UNLISTED):
        arrivals = MarketView(timeline, datetime.fromisoformat(made_at)).new_documents()
        yield day, [arrival for arrival in arrivals if arrival.document.fingerprint not in listed]


def _list_earlier_documents(journal: Journal, ticker: str, timeline: Timeline) -> None:
    for day, arrivals in unlisted_arrivals(journal, ticker, timeline):
        journal.insert("documents", [(ticker, key, day, *about, "unread", None) for key, about in _described(arrivals)])
        journal.set_intake(ticker, day, _counts(arrivals))


def _described(arrivals: Sequence[Arrival]) -> Iterator[tuple[str, tuple[str, str, str]]]:
    """Yield the fingerprint of each distinct document, with its time, its kind and its title."""
    for key, document in {a.document.fingerprint: a.document for a in arrivals}.items():
        title = (document.title or document.text)[:TITLE_CHARACTERS]
        yield key, (document.published.isoformat(), document.kind.value, title)


def _add_recalled(journal: Journal, day: str, ticker: str, recalled: Sequence[Recalled]) -> None:
    scores = [
        (r.id, r.memory.layer.value, r.age, r.relevance, r.recency, r.importance, r.score, r.reserved) for r in recalled
    ]
    journal.insert("recalled", [(day, ticker, *row) for row in scores])


def _add_exchanges(journal: Journal, day: str, ticker: str, exchanges: Sequence[Exchange]) -> None:
    rows = []
    for exchange in exchanges:
        request, reply = _without_opening(journal, as_json(exchange.request) or ""), as_json(exchange.reply.stored())
        rows.append((None, day, ticker, exchange.purpose, exchange.cached, *request, reply))
    journal.insert("short_exchanges", rows)


def _without_opening(journal: Journal, messages: str) -> tuple[int, str]:
    """Store the messages before a prompt's last one, once, and return their hash and the last message."""
    opening, mark, rest = messages.rpartition('{"role"')
    hash_ = int.from_bytes(hashlib.sha256(opening.encode()).digest()[:8], signed=True)
    journal.insert("openings", [(hash_, opening)], "OR IGNORE")
    return hash_, mark + rest


def _add_documents(journal: Journal, step: StepRecord, ticker: str) -> None:
    record = step.decisions[ticker]
    fates, remembered, otherwise = {}, {}, "read" if ticker in step.activity.read else "unread"
    if isinstance(signal := record.signal, AgentSignal):
        fates, remembered, otherwise = signal.intake.fates, signal.remembered, "too_old"
    rows = [
        (ticker, key, str(step.day), *about, fates.get(key, otherwise), remembered.get(key))
        for key, about in _described(record.arrivals)
    ]
    journal.insert("documents", rows)


def _add_memories(journal: Journal, day: str, ticker: str, events: Sequence[MemoryEvent]) -> None:
    born, changes = [], []
    for change, m in ((event.change, event.memory) for event in events):
        if change in ("born", "inherited"):
            (vector, bits), lesson = packed([m.vector]), as_json(m.lesson)
            born.append((ticker, m.id, m.kind, m.text, m.sentiment, m.born, m.outcome, vector, lesson, bits))
        changes.append((None, day, ticker, m.id, change, m.layer.value, m.importance, m.since))
    journal.insert("memories", born)
    journal.insert("memory_events", changes)
