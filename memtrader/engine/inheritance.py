"""Starts agents from another run's memory, which is read from that run's journal."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path

from memtrader.agent.agent import AgentState
from memtrader.config import Config, RunConfig
from memtrader.engine.plan import Plan, make_plan
from memtrader.errors import ConfigError
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.journal.records import AgentCheckpoint
from memtrader.llm.config import difference
from memtrader.market.dataset import Dataset
from memtrader.market.view import Past
from memtrader.memory.layers import Memory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _InheritedMemory:
    """What one of the other run's agents left."""

    standing: AgentCheckpoint
    last_day: date
    last_number: int
    seen_until: datetime


class Inheritance:
    def __init__(self, path: Path, tickers: tuple[str, ...]) -> None:
        self._path = path
        self._estates = {}
        with RunFolder(path).journal() as journal, journal.transaction():
            manifest = journal.manifest()
            for ticker in tickers:
                query = "SELECT date, number, made_at FROM days WHERE ticker = ? ORDER BY date DESC LIMIT 1"
                for day, number, made_at in journal.rows(query, ticker):
                    standing = standing_in(journal, ticker, [m for m in journal.memories(ticker) if m.alive])
                    self._estates[ticker] = _InheritedMemory(
                        standing, date.fromisoformat(day), number, datetime.fromisoformat(made_at)
                    )
        self.is_masked = manifest.config.agent.mask
        self._embedder = manifest.models["embeddings"]
        if not self._estates:
            raise ConfigError(
                f"{path} has no day of {' or '.join(tickers)} to take memories from. "
                f"Its tickers are {', '.join(manifest.config.run.tickers)}."
            )

    def plan(self, run: RunConfig) -> Plan:
        """Unless a start is given, the run begins where the other ended. No memory may know its future."""
        last = max(estate.last_day for estate in self._estates.values())
        plan = make_plan(run, after=last)
        self._estates = {ticker: estate for ticker, estate in self._estates.items() if ticker in plan.histories}
        for ticker, estate in self._estates.items():
            first = plan.first_days[ticker]
            if estate.seen_until > plan.histories[ticker].calendar.decision_time(first, run.protocol.moment):
                is_warmup = estate.last_day < plan.start
                raise ConfigError(
                    f"The memory of {self._path} knows the future: it saw {ticker} up to {estate.last_day}, and this "
                    f"run's first decision is on {first}{', in its warm-up' if is_warmup else ''}. "
                    + ("Lower --warmup, or leave it out." if is_warmup else f"Start after {last}.")
                )
        for ticker in (ticker for ticker in plan.histories if ticker not in self._estates):
            log.warning("%s has no memory of %s, so that agent starts with none.", self._path, ticker)
        return plan

    def standings(self, plan: Plan, data: Path, embedder: dict[str, str]) -> dict[str, AgentCheckpoint]:
        """The live memories with their ids, importance and true age. Positions and priors start afresh."""
        if change := difference(self._embedder, embedder):
            raise ConfigError(
                f"The memories of {self._path} were made by another embedder, so they cannot be compared with new "
                f"ones: {change}. Give this run the same [embeddings]."
            )
        standings, dataset = {}, Dataset(data)
        for ticker, estate in self._estates.items():
            calendar, left = dataset.calendar(ticker, since=estate.last_day), estate.standing
            shift = estate.last_number + calendar.number(plan.first_days[ticker]) - calendar.number(estate.last_day)
            memories = [replace(m, born=m.born - shift, since=m.since - shift) for m in left.memories]
            standings[ticker] = AgentCheckpoint(
                memories, max((m.id for m in memories), default=0) + 1, Past(read=left.past.read)
            )
        return standings


def begin(config: Config) -> tuple[Plan, Inheritance | None]:
    """The plan of a new run, and what it inherits."""
    run = config.run
    if run.memory_from is None or not run.tickers:
        return make_plan(run), None
    inheritance = Inheritance(run.memory_from, run.tickers)
    if config.agent.mask and not inheritance.is_masked:
        raise ConfigError(f"The memories of {run.memory_from} are not masked, so they would undo agent.mask.")
    return inheritance.plan(run), inheritance


def standing_in(journal: Journal, ticker: str, live: Sequence[Memory]) -> AgentCheckpoint:
    """Where a run left its agent, for itself or an heir to go on from."""
    read = frozenset(row[0] for row in journal.rows("SELECT fingerprint FROM documents WHERE ticker = ?", ticker))
    (last_id,) = journal.rows("SELECT coalesce(max(id), 0) FROM memories WHERE ticker = ?", ticker)[0]
    for day, state in journal.rows("SELECT date, state FROM days WHERE ticker = ? ORDER BY date DESC LIMIT 1", ticker):
        return AgentCheckpoint(
            live, last_id + 1, Past(date.fromisoformat(day), read), AgentState.model_validate_json(state)
        )
    return AgentCheckpoint(live, last_id + 1, Past(None, read))
