"""What the page's script is given about each ticker, within bounds that keep the page quick to open."""

import base64
import gzip
import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from memtrader.agent.decision import REASON_KEY
from memtrader.backtest.ledger import Sleeve
from memtrader.journal import decisions as logged
from memtrader.journal.database import Journal
from memtrader.journal.decisions import DecisionRecord
from memtrader.journal.memory_history import MemoryRecord, memory_history
from memtrader.journal.records import Manifest
from memtrader.memory.layers import PATTERN
from memtrader.terminal import printable

# For the whole run: about twice what five tickers make in a year.
MOST_DETAILED_DAYS = 2_500
MOST_MEMORIES = 25_000
MOST_LISTED_DAYS = 50_000
RETURNS = ("return", "gap", "earned", "market")
OF_THE_DECISION = "replace(purpose, ' repair', '') IN ('decision', 'action', 'reason', 'ask')"


@dataclass(frozen=True)
class TickerContents:
    days: int
    calls: Counter[tuple[bool, bool]]
    """The scored buys and sells that have settled, by whether they were right and whether the stock rose."""
    documents: dict[str, Counter[str]]
    """By month."""
    outline: dict[str, Any]
    """Its days, prices and trades, which the page reads as it opens."""
    memories: str
    details: str
    """These two are packed, and the page unpacks them when they are wanted."""
    detailed_days: int
    kept_memories: int
    all_memories: int


def contents(journal: Journal, manifest: Manifest, ticker: str, sleeve: Sleeve | None, rest: float) -> TickerContents:
    """`rest` is the starting cash, beyond the sleeve's own, that its gains are measured against."""
    share = len(manifest.config.run.tickers)
    decided = logged.days_of(journal, ticker)
    # Failures first, then the latest.
    wanted = sorted(decided, key=lambda day: (day["decision"] is None, day["date"]), reverse=True)
    details = {day["date"]: _details(journal, day) for day in wanted[: max(1, MOST_DETAILED_DAYS // share)]}
    every = memory_history(journal, manifest.config.memory, ticker)
    shown = {memory["id"] for detail in details.values() for memory in detail["recalled"]}
    shown |= {day["reflection_id"] for day in decided if day["date"] in details}
    by_worth = sorted(every, key=lambda m: (m["id"] in shown, m["times_cited"] > 0, m["id"]), reverse=True)
    kept = sorted(by_worth[: max(len(shown), MOST_MEMORIES // share)], key=lambda memory: memory["id"])
    listed = sorted(wanted[: max(1, MOST_LISTED_DAYS // share)], key=lambda day: day["date"])
    since = decided[-len(listed)]["date"] if len(listed) < len(decided) else ""
    outline = {
        "is_capped": len(kept) < len(every),
        "name": printable(manifest.origin.names[ticker]),
        "days": [_day(day) for day in listed],
        "without_open": [str(bar.day) for bar, _ in journal.bars(ticker) if bar.open is None],
        **_market(journal, ticker, sleeve, rest, since),
    }
    memories = _packed_json([_memory(memory) for memory in kept])
    outcomes = (day["outcome"] for day in decided if day["outcome"] and not day["warmup"])
    calls = Counter((outcome["right"], outcome["return"] > 0) for outcome in outcomes if outcome["right"] is not None)
    parts = (outline, memories, _packed_json(details))
    return TickerContents(len(decided), calls, _documents(decided), *parts, len(details), len(kept), len(every))


def _documents(days: Iterable[DecisionRecord]) -> dict[str, Counter[str]]:
    months: dict[str, Counter[str]] = defaultdict(Counter)
    for day in days:
        months[day["date"][:7]].update(day["intake"])
    for counts in months.values():
        counts["remembered"] = counts["arrived"] - counts["duplicates"] - counts["over_cap"] - counts["empty"]
    return dict(months)


def rounded(values: Iterable[float], digits: int = 5) -> list[float | None]:
    return [round(float(value), digits) if value == value else None for value in values]


def _day(day: DecisionRecord) -> DecisionRecord:
    chances, outcome = day["probabilities"], day["outcome"]
    outline = {
        **{key: day[key] for key in ("date", "warmup", "made_at", "recorded_at", "stance", "reflection_id")},
        "action": logged.action(day),
        "by_code": day["reason_by"] == "code",
        "reason": printable(day["decision"][REASON_KEY] if day["decision"] else day["problem"]),
        "cited": logged.cited(day),
        "position": day["position"],
        **day["signal"],
        "probabilities": chances and dict(zip(chances, rounded(chances.values()), strict=True)),
        "outcome": outcome and outcome | {key: outcome[key] and round(outcome[key], 5) for key in RETURNS},
    }
    return {key: value for key, value in outline.items() if value is not None and value is not False}


def _details(journal: Journal, day: DecisionRecord) -> DecisionRecord:
    parts = ("relevance", "recency", "importance", "score")
    recalled = [
        {key: memory[key] for key in ("id", "layer", "age", "reserved")}
        | {key: round(memory[key], 3) for key in parts}
        | ({"text": printable(memory["text"])} if memory["kind"] == PATTERN else {})  # Its evidence grows.
        for memory in logged.recalled(journal, day)
    ]
    exchanges = [
        {
            "purpose": exchange["purpose"],
            "prompt": [message | {"content": printable(message["content"])} for message in request["prompt"]],
            "text": printable(reply["text"]),
            "truncated": reply["truncated"],
            "scores": dict(
                zip(request.get("continuations") or request["labels"], reply["log_probabilities"], strict=False)
            ),
        }
        for exchange in logged.exchanges(journal, day, OF_THE_DECISION)
        for request, reply in [(exchange["request"], exchange["reply"])]
    ]
    documents = [document | {"title": printable(document["title"])} for document in logged.documents(journal, day)]
    limits = [limit["text"] for limit in logged.limits(journal, day)]
    return {"limits": limits, "recalled": recalled, "exchanges": exchanges, "documents": documents}


def _memory(memory: MemoryRecord) -> MemoryRecord:
    life = [[e["date"], e["event"], e["layer"], round(e["importance"], 2), e["decision"]] for e in memory["life"]]
    return memory | {"text": printable(memory["text"]), "importance": round(memory["importance"], 2), "life": life}


def _market(journal: Journal, ticker: str, sleeve: Sleeve | None, rest: float, since: str) -> dict[str, Any]:
    if sleeve is None:
        return {"prices": [], "trades": []}
    closes = {bar.day: bar.close * scale for bar, scale in journal.bars(ticker)}
    curve = [rest + equity for equity in (sleeve.cash, *sleeve.equity.values())]
    gains = rounded([now / then - 1 if then > 0 else 0 for then, now in pairwise(curve)])
    prices = [
        [str(day), float(f"{closes[day]:.7g}"), held, gain]
        for (day, held), gain in zip(sleeve.positions.items(), gains, strict=True)
        if day in closes and str(day) >= since
    ]
    trades = [
        {"date": str(trade.day), "side": "buy" if trade.shares > 0 else "sell", "position": trade.position}
        | {"price": float(f"{trade.price:.7g}"), "value": round(abs(trade.shares) * trade.price), "cause": trade.cause}
        for trade in sleeve.trades
        if str(trade.day) >= since
    ]
    return {"prices": prices, "trades": trades}


def packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 3, mtime=0)).decode()


def _packed_json(value: object) -> str:
    """A day's prompt mostly repeats the last one's, so this is about a tenth of the size."""
    return packed(json.dumps(value, separators=(",", ":")).encode())
