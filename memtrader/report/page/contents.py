"""Prepares the report's data about each ticker, within limits that keep the page quick to open."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from memtrader.agent.context import THOUGHT_CHARACTERS
from memtrader.agent.decision import REASON_CHARACTERS, REASON_KEY
from memtrader.backtest.limits import Limit
from memtrader.backtest.results import Results
from memtrader.backtest.verdict import Call
from memtrader.journal import decisions as logged
from memtrader.journal.database import Journal
from memtrader.journal.decisions import DecisionRecord
from memtrader.journal.memory_history import MemoryRecord, memory_history
from memtrader.journal.records import Manifest
from memtrader.llm.backend import stored_reply
from memtrader.memory.layers import NOTE, PASSAGE, PATTERN
from memtrader.prompts import stored_prompt
from memtrader.report.page.performance_data import limit_row
from memtrader.report.page.templates import packed_json, rounded
from memtrader.strategy.signal import LONGEST_REASON
from memtrader.terminal import printable
from memtrader.text.sentences import marked_if_cut

# The next two limits are shared among all tickers, and are about twice what five tickers produce in a year.
MOST_DETAILED_DAYS = 2_500
MOST_MEMORIES = 25_000
MOST_LISTED_DAYS = 130_000
"""The most decisions that a report lists, which is about a year of 500 tickers."""
MOST_TOOL_CALLS = 100
"""The most of a program's calls that a day's panel lists."""
RETURNS = ("return", "gap", "earned", "market")
DECISION_PURPOSES = ("decision", "action", "citation", "reason", "ask", "chat")
"""The purposes of the model requests that a day's panel shows. It also shows the repairs of those requests."""
EDITS = ("pinned", "unpinned", "withdrawn")
"""The events in a memory's life that only the user causes."""


@dataclass(frozen=True)
class TickerContents:
    days: int
    parts: dict[str, str]
    """The compressed JSON of the ticker's `outline` (days, prices and trades), `memories` and daily `details`."""
    listed_days: int
    detailed_days: int
    kept_memories: int
    all_memories: int
    edited: list[MemoryRecord]
    """The user's notes, and the memories that the user pinned or withdrew."""


def contents(
    journal: Journal,
    manifest: Manifest,
    ticker: str,
    results: Results | None,
    ends: Sequence[str],
    limits: Sequence[Limit],
    calls: Counter[Call],
) -> TickerContents:
    """Select and compress what the report holds about one ticker.

    `ends` lists the days of the decisions that opened and closed its round trips, the largest profit or loss first.
    Those days are the first to get details, after any failed decisions. The ticker's judged decisions are added to
    `calls`.
    """
    share = len(manifest.config.run.tickers)
    decided = logged.days_of(journal, ticker)
    room = max(1, MOST_DETAILED_DAYS // share)
    latest = sorted(decided, key=lambda day: (day["decision"] is None, day["date"]), reverse=True)
    listed = sorted(latest[: max(1, MOST_LISTED_DAYS // share)], key=lambda day: day["date"])
    notable = set(ends[: room // 2])
    wanted = sorted(listed, key=lambda day: (not day["decision"], day["date"] in notable, day["date"]), reverse=True)
    history = memory_history(journal, manifest.config.memory, ticker)
    edited = {m["id"]: _edited(m) for m in history if any(event["event"] in EDITS for event in m["life"])}
    every = [m for m in history if m["times_recalled"] or m["id"] in edited or not m["kind"].endswith(PASSAGE)]
    ever_shown = {memory["id"] for memory in every if memory["times_recalled"]}
    details = {d["date"]: _details(journal, d, ever_shown) | {"cut": d["cut"]} for d in wanted[:room]}
    shown = {memory["id"] for detail in details.values() for memory in detail["recalled"]} | edited.keys()
    shown |= {day["reflection_id"] for day in decided if day["date"] in details}
    shown |= {detail["post_mortem"] for detail in details.values() if "post_mortem" in detail}
    by_worth = sorted(every, key=lambda m: (m["id"] in shown, m["times_cited"] > 0, m["id"]), reverse=True)
    kept = sorted(by_worth[: max(len(shown), MOST_MEMORIES // share)], key=lambda memory: memory["id"])
    since = decided[-len(listed)]["date"] if len(listed) < len(decided) else ""
    outline = {
        "is_capped": len(kept) < len(history),
        "documents": _documents(decided),
        "days": [_day(day, details.get(day["date"], {})) for day in listed],
        "limits": [limit_row(limit, manifest) for limit in limits if str(limit.day) >= since],
        "without_open": [str(bar.day) for bar, _ in journal.bars(ticker) if bar.open is None],
        **_market(journal, ticker, results, since),
    }
    outcomes = ((day["date"], day["outcome"]) for day in decided if day["outcome"] and not day["warmup"])
    calls.update(Call(day, each["right"], each["return"] > 0) for day, each in outcomes if each["right"] is not None)
    parts = {"outline": outline, "memories": list(map(_memory, kept)), "details": details}
    packs = {name: packed_json(part) for name, part in parts.items()}
    counts = (len(listed), len(details), len(kept), len(every))
    return TickerContents(len(decided), packs, *counts, list(edited.values()))


def _edited(memory: MemoryRecord) -> MemoryRecord:
    edits = [[event["date"], event["event"]] for event in memory["life"] if event["event"] in EDITS]
    facts = {key: memory[key] for key in ("ticker", "id", "times_recalled", "times_cited")}
    return facts | {"text": printable(memory["text"]), "is_note": _is_note(memory), "edits": edits}


def _is_note(memory: MemoryRecord) -> bool:
    """Tell whether the user wrote a memory. What a strategy remembers has the same kind, but is not born pinned."""
    first_day = (event["event"] for event in memory["life"] if event["date"] == memory["date"])
    return memory["kind"] == NOTE and "pinned" in first_day


def _documents(days: Iterable[DecisionRecord]) -> dict[str, Counter[str]]:
    months: dict[str, Counter[str]] = defaultdict(Counter)
    for day in days:
        months[day["date"][:7]].update(day["intake"])
    for counts in months.values():
        counts["remembered"] = counts["arrived"] - counts["duplicates"] - counts["over_cap"] - counts["empty"]
    return dict(months)


def _day(day: DecisionRecord, detail: DecisionRecord) -> DecisionRecord:
    chances, outcome = day["probabilities"], day["outcome"]
    reason = day["decision"][REASON_KEY] if day["decision"] else day["problem"]
    outline = {
        **{key: day[key] for key in ("date", "warmup", "made_at", "recorded_at", "stance", "reflection_id")},
        "action": logged.action(day),
        "timing": day["timing"] != "backtest" and day["timing"],
        "by_code": day["reason_by"] == "code",
        "reason": printable(
            marked_if_cut(reason, REASON_CHARACTERS if day["reason_by"] == "model" else LONGEST_REASON)
        ),
        "has_links": bool(detail.get("links")),
        "post_mortem": detail.get("post_mortem"),
        "cited": logged.cited(day),
        "position": day["position"],
        **day["signal"],
        "probabilities": chances and dict(zip(chances, rounded(chances.values()), strict=True)),
        "outcome": outcome and outcome | {key: outcome[key] and round(outcome[key], 5) for key in RETURNS},
    }
    return {key: value for key, value in outline.items() if value is not None and value is not False}


def _details(journal: Journal, day: DecisionRecord, ever_shown: Container[int]) -> DecisionRecord:
    parts = ("relevance", "recency", "importance", "score")
    recalled = [
        {key: memory[key] for key in ("id", "layer", "age", "reserved")}
        | ({"first_told": memory["first_told"]} if memory["first_told"] else {})
        | {key: round(memory[key], 3) for key in parts}
        | ({"text": printable(memory["text"])} if memory["kind"] == PATTERN else {})  # Its text changes by day.
        for memory in logged.recalled(journal, day)
    ]
    exchanges = [
        {
            "purpose": exchange["purpose"],
            "prompt": [{"role": m.role, "content": printable(m.text)} for m in stored_prompt(request["prompt"])],
            "text": printable(stored_reply(json.dumps(reply)).message.text),
            "truncated": reply["truncated"],
            "scores": dict(
                zip(request.get("continuations") or request["labels"], reply["log_probabilities"], strict=False)
            ),
        }
        for exchange in logged.conversations(logged.exchanges(journal, day))
        if exchange["purpose"].removesuffix(" repair") in DECISION_PURPOSES
        for request, reply in [(exchange["request"], exchange["reply"])]
    ]
    documents = [
        document | {"title": printable(document["title"]), "was_shown": document["memory"] in ever_shown}
        for document in logged.documents(journal, day)
    ]
    listed: dict[str, Any] = {"recalled": recalled, "exchanges": exchanges, "documents": documents}
    if uses := logged.tool_calls(journal, day):
        listed["tool_calls"] = [
            {
                "call": printable(logged.call_in_words(use)),
                "answer": printable(use["answer"]),
                "is_error": use["is_error"],
            }
            for use in uses[:MOST_TOOL_CALLS]
        ]
        listed["calls_left_out"] = len(uses[MOST_TOOL_CALLS:])
    links = [
        {"source": link["source"], "earlier": link["earlier"]}
        | {key: printable(marked_if_cut(value, THOUGHT_CHARACTERS)) for key, value in (link["reading"] or {}).items()}
        for link in logged.links(journal, day)
    ]
    review = {"post_mortem": written["id"]} if (written := logged.post_mortem(journal, day)) else {}
    return listed | review | {"links": links, "copies": logged.exact_copies(day, documents)}


def _memory(memory: MemoryRecord) -> MemoryRecord:
    life = [[e["date"], e["event"], e["layer"], round(e["importance"], 2), e["decision"]] for e in memory["life"]]
    texts = {key: memory[key] and printable(memory[key]) for key in ("text", "facts")}
    kind = "your_note" if _is_note(memory) else memory["kind"]
    return memory | texts | {"kind": kind, "importance": round(memory["importance"], 2), "life": life}


def _market(journal: Journal, ticker: str, results: Results | None, since: str) -> dict[str, Any]:
    if not results or not (sleeve := results.sleeves["agent"].get(ticker)):
        return {"prices": [], "trades": []}
    closes = {bar.day: bar.close * scale for bar, scale in journal.bars(ticker)}
    profits = rounded((now - then for then, now in pairwise([sleeve.cash, *sleeve.equity.values()])), 2)
    prices = [
        [str(day), float(f"{closes[day]:.7g}"), held, profit]
        for (day, held), profit in zip(sleeve.positions.items(), profits, strict=True)
        if day in closes and str(day) >= since
    ]
    trades = [
        {"date": str(trade.day), "side": "buy" if trade.shares > 0 else "sell", "position": trade.position}
        | {
            "price": float(f"{trade.quoted_price:.7g}"),
            "value": round(abs(trade.shares) * trade.price, 2),
            "before": before,
            "cause": trade.cause,
        }
        for before, trade in zip([0, *(each.position for each in sleeve.trades)], sleeve.trades, strict=False)
        if str(trade.day) >= since
    ]
    return {"prices": prices, "trades": trades}
