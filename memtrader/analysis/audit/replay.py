"""Runs a run's days again, with its journal in place of the models, and finds the first thing that differs."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from typing import Any

from memtrader.agent.strategy import AgentSignal
from memtrader.analysis.audit.recorded_models import Difference, RecordedModels, UnaskedError, first_unlike
from memtrader.config import Config
from memtrader.engine.loop import Engine
from memtrader.engine.plan import Plan
from memtrader.journal.database import Journal
from memtrader.journal.recorder import first_start
from memtrader.journal.records import Start, StepRecord
from memtrader.journal.writing import day_row
from memtrader.llm.session import ModelSession
from memtrader.market.dataset import History
from memtrader.market.view import Past
from memtrader.prompts import Message, as_text
from memtrader.rules import Schedule
from memtrader.strategy.day import Strategy

SIGNAL = ("conviction", "weight", "volatility")


class Replay:
    """It reads all that it needs of the journal when it is made, so the run may go on meanwhile."""

    def __init__(
        self, journal: Journal, config: Config, models: RecordedModels, new_strategy: Callable[[ModelSession], Strategy]
    ) -> None:
        tickers = config.run.tickers
        self._config, self._models, self._new_strategy = config, models, partial(new_strategy, models)
        self._rows = {(ticker, row["date"]): row for ticker in tickers for row in journal.day_rows(ticker)}
        self.decided = {ticker: journal.decided_days(ticker) for ticker in tickers}
        self._days = {
            ticker: sorted({decided.day for decided in days} | {bar.day for bar, _ in journal.bars(ticker)})
            for ticker, days in self.decided.items()
        }
        self._changes: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for ticker in tickers:
            for day, *change in journal.memory_changes(ticker):
                self._changes[ticker, day].append(change)
        self._outcomes: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for ticker, day, *outcome in journal.rows("SELECT ticker, settled_on, date, change, was_right FROM outcomes"):
            self._outcomes[ticker, day].append(outcome)
        self._arrivals = {ticker: journal.arrivals(ticker) for ticker in tickers}
        self._start = first_start(journal, config)

    def as_it_was(self, history: History) -> History:
        """Without the documents that have been added to its past since the run last read it."""
        if not (decided := self.decided[history.ticker]):
            return history
        read, moment, last = self._arrivals[history.ticker], self._config.run.protocol.moment, decided[-1].made_at
        kept = (d for d in history.documents if d.fingerprint in read or d.known_by(history.calendar, moment) > last)
        return replace(history, documents=list(kept))

    def first_difference(self, plan: Plan, until: datetime) -> Difference | None:
        strategy = self._new_strategy()
        banks = {ticker: bank.inherited(self._config.memory, 0) for ticker, bank in self._start.banks.items()}
        start = Start(banks, dict(self._start.pasts))
        lived, moment = {}, self._config.run.protocol.moment
        for ticker, days in self._days.items():
            lived[ticker] = [day for day in days if plan.histories[ticker].calendar.decision_time(day, moment) <= until]
        # A run that was resumed found late documents on that day, so the replay stops and goes on there too.
        late = sorted({day for (_, day), row in self._rows.items() if json.loads(row["intake"])["late"]})
        for n, end in enumerate(map(date.fromisoformat, (*late, str(date.max)))):
            histories = {
                t: replace(
                    h, documents=[d for d in h.documents if self._arrivals[t].get(d.fingerprint) not in late[n:]]
                )
                for t, h in plan.histories.items()
            }
            days_of = {ticker: [day for day in days if day < end] for ticker, days in lived.items()}
            part = replace(plan, histories=histories, days_of=days_of)
            if difference := self._compare(Engine(part, self._config, strategy, self._models, start), start):
                return difference
        return None

    def _compare(self, engine: Engine, start: Start) -> Difference | None:
        """Leaves `start` as the engine's days leave the run."""
        for step in engine.steps:
            self._models.replies.today = str(step.day)
            try:
                record = engine.run(step)
            except UnaskedError as unasked:
                return self._models.replies.nearest(str(unasked))
            for ticker in step.tickers:
                if difference := self._difference(record, ticker):
                    return difference
                arrivals = record.decisions[ticker].arrivals if ticker in record.decisions else []
                if ticker in record.decisions or self._config.run.schedule is Schedule.NEWS:
                    read = {arrival.document.fingerprint for arrival in arrivals}
                    start.pasts[ticker] = Past(step.day, start.pasts[ticker].read | read)
        return None

    def _difference(self, record: StepRecord, ticker: str) -> Difference | None:
        key = (ticker, str(record.day))
        if not all(decided := (key in self._rows, ticker in record.decisions)):
            return Difference(*key, "schedule", *("a decision" * each for each in decided)) if any(decided) else None
        memories = ((event.change, event.memory) for event in record.activity.events[ticker])
        changes = [(memory.id, change, memory.layer, memory.importance, memory.text) for change, memory in memories]
        signal = record.decisions[ticker].signal
        settled = signal.observation.settled if isinstance(signal, AgentSignal) else []
        outcomes = [(str(outcome.decision.day), outcome.change, outcome.right) for outcome, _ in settled]
        stored = _as_text(self._rows[key], self._changes[key], self._outcomes[key])
        rebuilt = _as_text(day_row(record, ticker), changes, outcomes)
        for what in stored:
            if stored[what] != rebuilt[what]:
                return Difference(*key, what, *first_unlike(stored[what], rebuilt[what]))
        return None


def _as_text(row: Mapping[str, Any] | Any, changes: Iterable[Any], outcomes: Iterable[Any]) -> dict[str, str]:
    prior = json.loads(row["prior"] or "null")
    return {
        "memories": "\n".join("[{}] {} {} {:.6f} {}".format(*change) for change in changes),
        "prompt": as_text(tuple(Message(**message) for message in json.loads(row["prompt"]))),
        "prior": ", ".join(f"{mean:.9f}" for mean in (prior["means"] if prior else ())),
        "decision": str(json.loads(row["decision"] or "null")),
        "signal": ", ".join(f"{key} {row[key]:.6g}" for key in SIGNAL if row[key] is not None),
        "position": str(row["position"]),
        "outcomes": "\n".join(sorted(f"{day} {change:.4f} {(right and 1) or 0}" for day, change, right in outcomes)),
    }
