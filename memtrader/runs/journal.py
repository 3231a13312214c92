"""The journal: the truth about a run, in SQLite, written one whole day at a time.

It keeps SQLite's rollback journal rather than WAL, so it is a single file that opens on read-only and network disks.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from memtrader.agent.agent import AgentState, Observation
from memtrader.agent.deciding import Verdict
from memtrader.errors import MemtraderError, RunFolderError
from memtrader.market.prices import Bar
from memtrader.memory.bank import MemoryEvent
from memtrader.memory.layers import Layer, Memory
from memtrader.runs.config import Config

FORMAT = 1
SCHEMA = Path(__file__).with_name("schema.sql")


class Manifest(BaseModel):
    """What holds for the whole run."""

    version: str
    config: Config
    """Resolved: the start, the end and the mode are those that the run really has."""
    templates: dict[str, str]
    models: dict[str, dict[str, str]]
    benchmark: str | None
    periods_per_year: int
    fictional: bool
    warnings: list[str]


@dataclass(frozen=True)
class AgentDay:
    number: int
    made_at: datetime
    inputs: str
    observation: Observation
    verdict: Verdict
    events: list[MemoryEvent]
    state: AgentState


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            # Not read-only: after a kill, the first to open the file rolls back the unfinished day.
            self._db = sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, timeout=60, isolation_level=None)
            self._db.row_factory = sqlite3.Row
            found = self._db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.Error as error:
            raise RunFolderError(f"{path} cannot be read ({error}).") from error
        if found != FORMAT:
            self._db.close()
            cause = f"has format {found}, so it needs a later memtrader" if found > FORMAT else "is not a journal"
            raise RunFolderError(f"{path} {cause}.")

    @classmethod
    def create(cls, path: Path, manifest: Manifest) -> None:
        db = sqlite3.connect(path)
        try:
            db.executescript(f"BEGIN; {SCHEMA.read_text(encoding='utf-8')} PRAGMA user_version = {FORMAT};")
            db.execute("INSERT INTO manifest VALUES (?)", (manifest.model_dump_json(),))
            db.commit()
        finally:
            db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Writes land together or not at all, and reads all see the same last day."""
        try:
            with self._db:
                self._db.execute("BEGIN")
                yield
        except sqlite3.Error as error:
            raise MemtraderError(f"The journal {self._path} cannot be used ({error}).") from error

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise RunFolderError(f"{self._path} cannot be read ({error}).") from error

    def manifest(self) -> Manifest:
        return Manifest.model_validate_json(self.rows("SELECT json FROM manifest")[0]["json"])

    def amend(self, manifest: Manifest) -> None:
        with self.transaction():
            self._db.execute("UPDATE manifest SET json = ?", (manifest.model_dump_json(),))

    def last_day(self) -> date | None:
        (last,) = self.rows("SELECT max(date) FROM days")[0]
        return date.fromisoformat(last) if last else None

    def state(self, ticker: str) -> AgentState:
        rows = self.rows("SELECT state FROM days WHERE ticker = ? ORDER BY date DESC LIMIT 1", ticker)
        return AgentState.model_validate_json(rows[0]["state"]) if rows else AgentState()

    def memories(self, ticker: str) -> list[Memory]:
        """Every memory, as its last change left it."""
        rows = self.rows(
            """SELECT memories.*, change, layer, importance, since FROM memories JOIN (
                   SELECT max(id), memory, change, layer, importance, since FROM memory_events
                   WHERE ticker = ?1 GROUP BY memory
               ) ON memory = memories.id WHERE ticker = ?1 ORDER BY memories.id""",
            ticker,
        )
        return [
            Memory(
                **{key: row[key] for key in ("id", "kind", "text", "sentiment", "born", "importance", "since")},
                layer=Layer(row["layer"]),
                vector=np.frombuffer(row["vector"], dtype="<f4"),
                alive=row["change"] != "forgotten",
            )
            for row in rows
        ]

    def commit_day(self, day: date, scored: bool, bars: dict[str, Bar], agents: dict[str, AgentDay]) -> None:
        with self.transaction():
            self._insert("bars", [(ticker, str(day), bar.open, bar.close) for ticker, bar in bars.items()])
            for ticker, agent in agents.items():
                self._write_decision((str(day), ticker), scored, agent)
                self._write_exchanges((str(day), ticker), agent)
                self._write_memory(str(day), ticker, agent)

    def _write_decision(self, key: tuple[str, str], scored: bool, agent: AgentDay) -> None:
        seen, verdict = agent.observation, agent.verdict
        answer = verdict.answer
        row = (
            *(*key, agent.number, scored, agent.made_at.isoformat(), agent.inputs, _json(asdict(seen.delivery.tally))),
            *(seen.question.stance, seen.question.position, seen.dropped),
            *(_json([asdict(message) for message in verdict.prompt]), answer.exchanges[-1].reply.text),
            *(_json(answer.value.to_dict() if answer.value else None), answer.problem),
            *(_json(verdict.probabilities), _json(asdict(verdict.prior) if verdict.prior else None)),
            agent.state.model_dump_json(),
        )
        self._insert("days", [row])
        recalled = [
            (*key, r.memory.id, r.memory.layer.value, r.age, r.relevance, r.recency, r.importance, r.score, r.reserved)
            for r in seen.question.recalled
        ]
        self._insert("recalled", recalled)

    def _write_exchanges(self, key: tuple[str, str], agent: AgentDay) -> None:
        extended = agent.observation.extended_reflection
        exchanges = (
            *(extended.exchanges if extended else ()),
            *agent.observation.delivery.exchanges,
            *agent.verdict.answer.exchanges,
        )
        rows = [(None, *key, e.purpose, e.cached, _json(asdict(e.request)), _json(asdict(e.reply))) for e in exchanges]
        self._insert("exchanges", rows)

    def _write_memory(self, day: str, ticker: str, agent: AgentDay) -> None:
        born = [event.memory for event in agent.events if event.change == "born"]
        self._insert(
            "memories",
            [(ticker, m.id, m.kind, m.text, m.sentiment, m.born, m.vector.astype("<f4").tobytes()) for m in born],
        )
        changes = [(event.change, event.memory) for event in agent.events]
        self._insert(
            "memory_events",
            [(None, day, ticker, m.id, change, m.layer.value, m.importance, m.since) for change, m in changes],
        )
        settled = agent.observation.settled
        self._insert(
            "outcomes", [(str(o.decision.day), ticker, day, o.change, o.gap, o.right, m.id) for o, m in settled]
        )

    def _insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self._db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False)
