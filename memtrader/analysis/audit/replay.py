"""Lives a run's days again, with its journal in place of the models, and finds the first thing that differs."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from memtrader.agent.agent import AgentState
from memtrader.analysis.audit.recorded_models import (
    Difference,
    RecordedModels,
    UnaskedError,
    first_unlike,
)
from memtrader.config import Config
from memtrader.config.strategies import agent_services
from memtrader.engine.plan import Plan
from memtrader.engine.steps import Engine
from memtrader.journal.database import Journal
from memtrader.journal.records import AgentCheckpoint, AgentDay
from memtrader.llm.cache import Cache
from memtrader.market.dataset import History
from memtrader.market.view import Past
from memtrader.prompts import Message, as_text

_ARRIVALS = "SELECT fingerprint, date FROM documents WHERE ticker = ?"


class Replay:
    """It reads all that it needs of the journal when it is made, so the run may go on meanwhile."""

    def __init__(self, journal: Journal, config: Config, cache: Cache) -> None:
        rows = journal.rows(
            "SELECT date, ticker, made_at, prompt, prior, decision, intake FROM days ORDER BY date, ticker"
        )
        self._days = {(row["ticker"], date.fromisoformat(row["date"])): row for row in rows}
        self._events: dict[tuple[str, str], list[tuple[Any, ...]]] = defaultdict(list)
        for ticker, day, *event in journal.rows(
            """SELECT e.ticker, date, memory, change, layer, importance, text FROM memory_events AS e
               JOIN memories AS m ON m.ticker = e.ticker AND m.id = memory WHERE change != 'inherited' ORDER BY e.id"""
        ):
            self._events[ticker, day].append(_event(*event))
        self._arrivals = {t: dict(map(tuple, journal.rows(_ARRIVALS, t))) for t in config.run.tickers}
        self._inherited = {ticker: _inheritance(journal, ticker) for ticker in config.run.tickers}
        self._config, models = config, RecordedModels(journal, config, cache)
        self._replies, self._agent = models.replies, agent_services(config, models)

    def days_of(self, ticker: str) -> list[date]:
        return [day for each, day in self._days if each == ticker]

    def made_at(self, ticker: str, day: date) -> datetime | None:
        """Of the ticker's last decision up to that day."""
        last = max((each for each in self.days_of(ticker) if each <= day), default=None)
        return datetime.fromisoformat(self._days[ticker, last]["made_at"]) if last else None

    def as_it_was(self, history: History) -> History:
        """Without the documents that have been added to its past since the run last read it."""
        days, read, moment = (
            self.days_of(history.ticker),
            self._arrivals[history.ticker],
            self._config.run.protocol.moment,
        )
        if not days or not (last := self.made_at(history.ticker, days[-1])):
            return history
        kept = (d for d in history.documents if d.fingerprint in read or d.known_by(history.calendar, moment) > last)
        return replace(history, documents=list(kept))

    def first_difference(self, plan: Plan, until: date) -> Difference | None:
        # A run that was resumed found late documents on that day, so the replay stops and goes on there too.
        late = sorted({day for (_, day), row in self._days.items() if json.loads(row["intake"])["late"]})
        standings = {ticker: replace(own, state=AgentState()) for ticker, own in self._inherited.items()}
        for end in (*(day for day in late if day <= until), date.max):
            withheld = {str(day) for day in late if day >= end or day > until}
            histories = {
                ticker: replace(
                    h, documents=[d for d in h.documents if self._arrivals[ticker].get(d.fingerprint) not in withheld]
                )
                for ticker, h in plan.histories.items()
            }
            days_of = {t: [day for day in self.days_of(t) if day < end and day <= until] for t in histories}
            desk = Engine(self._config, replace(plan, histories=histories, days_of=days_of), self._agent, standings)
            if difference := self._compare(desk, standings):
                return difference
        return None

    def _compare(self, desk: Engine, standings: dict[str, AgentCheckpoint]) -> Difference | None:
        """Leaves `standings` as the desk's days leave the agents."""
        lived = desk.live()
        for day in desk.waiting:
            self._replies.today = str(day)
            try:
                _, records = next(lived)
            except UnaskedError as unasked:
                return self._replies.nearest(str(unasked))
            for ticker, record in records.items():
                if difference := self._difference(ticker, day, record):
                    return difference
                standings[ticker] = _after(standings[ticker], day, record)
        return None

    def _difference(self, ticker: str, day: date, record: AgentDay) -> Difference | None:
        row, verdict = self._days[ticker, day], record.verdict
        events = [
            (e.memory.id, e.change, e.memory.layer.value, e.memory.importance, e.memory.text) for e in record.events
        ]
        prior, decision = json.loads(row["prior"] or "null"), verdict.answer.value
        pairs = {
            "memories": (_lines(self._events[ticker, str(day)]), _lines([_event(*event) for event in events])),
            "prompt": (as_text(tuple(Message(**m) for m in json.loads(row["prompt"]))), as_text(verdict.prompt)),
            "prior": (_rounded(prior and prior["means"]), _rounded(verdict.prior.means if verdict.prior else None)),
            "decision": (str(json.loads(row["decision"] or "null")), str(decision.to_dict() if decision else None)),
        }
        for what, (then, now) in pairs.items():
            if then != now:
                return Difference(ticker, str(day), what, *first_unlike(then, now))
        return None


def _inheritance(journal: Journal, ticker: str) -> AgentCheckpoint:
    memories = journal.memories(ticker, inherited=True)
    read = frozenset(row[0] for row in journal.rows(f"{_ARRIVALS} AND date IS NULL", ticker))
    return AgentCheckpoint(memories, max((memory.id for memory in memories), default=0) + 1, Past(read=read))


def _after(standing: AgentCheckpoint, day: date, record: AgentDay) -> AgentCheckpoint:
    memories = {memory.id: memory for memory in (*standing.memories, *(event.memory for event in record.events))}
    read = standing.past.read | {document.fingerprint for document in record.documents}
    next_id = max(standing.next_id, max(memories, default=0) + 1)
    return AgentCheckpoint([m for m in memories.values() if m.alive], next_id, Past(day, read), record.state)


def _event(id_: int, change: str, layer: str, importance: float, text: str) -> tuple[Any, ...]:
    return f"[{id_}]", change, layer, f"{importance:.6f}", text


def _lines(events: Sequence[tuple[Any, ...]]) -> str:
    return "\n".join(" ".join(event) for event in events)


def _rounded(means: Sequence[float] | None) -> str:
    return ", ".join(f"{mean:.9f}" for mean in means or ())
