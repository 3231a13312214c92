"""The journal: the truth about a run, in SQLite, written one whole day at a time.

It keeps SQLite's rollback journal rather than WAL, so it is a single file that opens on read-only and network disks.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ValidationError

from memtrader.config import Config
from memtrader.errors import MemtraderError, RunFolderError
from memtrader.journal.formats import FORMAT, SCHEMA, open_for_reading, open_for_writing
from memtrader.llm.meter import Spending
from memtrader.market.prices import Bar
from memtrader.memory.layers import Layer, Memory

if TYPE_CHECKING:  # Reading a run loads neither the agent nor NumPy.
    from memtrader.journal.records import AgentCheckpoint, AgentDay
    from memtrader.llm.client import Exchange
    from memtrader.llm.embeddings import Vector
    from memtrader.memory.bank import MemoryEvent

TITLE = 200
"""How many characters of each document's title are kept."""


class Origin(BaseModel):
    """What a run took from its dataset when it began, and keeps however the dataset grows."""

    first_days: dict[str, date]
    """Each ticker warms up on its own bars, so that no ticker's gaps change another's prompts."""
    names: dict[str, str]
    benchmark: str | None
    left_out: list[str] = []
    """The tickers that were asked for, and had no bar in the window."""


class Manifest(BaseModel):
    """What holds for the whole run."""

    version: str
    config: Config
    """Resolved: the start, the end and the mode are those that the run really has."""
    templates: dict[str, str]
    models: dict[str, dict[str, str]]
    origin: Origin
    periods_per_year: int
    fictional: bool
    warnings: list[str]
    """About the dataset, as it was last read."""
    is_forward: bool = False
    """Its end has been moved, so it may decide ahead of the last bar."""


class Journal:
    def __init__(self, path: Path, writable: bool = False) -> None:
        self._path = path
        try:
            self._db, found = (open_for_writing if writable else open_for_reading)(path)
        except (sqlite3.Error, OSError) as error:
            raise RunFolderError(f"{path} cannot be {'written' if writable else 'read'} ({error}).") from error
        self._db.row_factory = sqlite3.Row
        self.is_old = found < FORMAT

    @classmethod
    def create(cls, path: Path, manifest: Manifest) -> None:
        db = sqlite3.connect(path)
        try:
            db.execute("PRAGMA page_size = 1024")  # A day touches many tables, and rewrites their last pages twice.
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
            is_disk = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
            advice = " Check that its disk has room. The days so far are kept." if is_disk else ""
            raise MemtraderError(f"The journal {self._path} cannot be used ({error}).{advice}") from error

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise RunFolderError(f"{self._path} cannot be read ({error}).") from error

    def manifest(self) -> Manifest:
        try:
            return Manifest.model_validate_json(self.rows("SELECT json FROM manifest")[0]["json"])
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise RunFolderError(
                f"{self._path} is damaged, or needs a later memtrader: {where or 'its manifest'} cannot be read."
            ) from error

    def delistings(self) -> dict[str, date]:
        return {ticker: date.fromisoformat(day) for ticker, day in self.rows("SELECT ticker, date FROM delistings")}

    def last_day(self) -> date | None:
        (last,) = self.rows("SELECT max(date) FROM days")[0]
        return date.fromisoformat(last) if last else None

    def bars(self, ticker: str) -> list[tuple[Bar, float]]:
        """Each as it was read, with its scale."""
        rows = self.rows("SELECT date, open, close, scale FROM bars WHERE ticker = ? ORDER BY date", ticker)
        return [(Bar(date.fromisoformat(day), opening, close), scale) for day, opening, close, scale in rows]

    def spending(self) -> list[Spending]:
        return [Spending(*row) for row in self.rows("SELECT * FROM spending ORDER BY job, purpose")]

    def memories(self, ticker: str, inherited: bool = False) -> list[Memory]:
        """Every memory, as its last change left it. Or those that were `inherited`, as they came."""
        import numpy as np

        rows = self.rows(
            """SELECT memories.*, change, layer, importance, since FROM memories JOIN (
                   SELECT max(id), memory, change, layer, importance, since FROM memory_events
                   WHERE ticker = ?1 AND (change = 'inherited' OR NOT ?2) GROUP BY memory
               ) ON memory = memories.id WHERE ticker = ?1 ORDER BY memories.id""",
            ticker,
            inherited,
        )
        return [
            Memory(
                **{key: row[key] for key in ("id", "kind", "text", "sentiment", "born", "importance", "since")},
                layer=Layer(row["layer"]),
                vector=np.frombuffer(row["vector"], dtype="<f4"),
                alive=row["change"] != "forgotten",
                outcome=row["outcome"],
            )
            for row in rows
        ]

    # What follows writes, and is called within a transaction.

    def set_manifest(self, manifest: Manifest) -> None:
        self._db.execute("UPDATE manifest SET json = ?", (manifest.model_dump_json(),))

    def set_delistings(self, days: Mapping[str, date]) -> None:
        self._insert("delistings", [(ticker, str(day)) for ticker, day in days.items()], "OR REPLACE")

    def set_spending(self, spending: Iterable[Spending]) -> None:
        self._insert("spending", map(astuple, spending), "OR REPLACE")

    def add_bars(self, bars: Iterable[tuple[str, Bar]], scales: Mapping[str, float]) -> None:
        # The benchmark's may be there already, from when another ticker lived the day.
        self._insert("bars", [(t, str(bar.day), bar.open, bar.close, scales[t]) for t, bar in bars], "OR IGNORE")

    def add_inheritance(self, day: date, ticker: str, standing: "AgentCheckpoint") -> None:
        from memtrader.memory.bank import MemoryEvent

        self._write_memories(str(day), ticker, [MemoryEvent("inherited", memory) for memory in standing.memories])
        self._insert("documents", [(ticker, fingerprint, *[None] * 6) for fingerprint in sorted(standing.past.read)])

    def add_day(self, day: date, scored: bool, agents: Mapping[str, "AgentDay"]) -> None:
        for ticker, agent in agents.items():
            key, settled = (str(day), ticker), agent.observation.settled
            self._write_decision(key, scored, agent)
            self._write_memories(*key, agent.events)
            self._write_documents(*key, agent)
            self._write_exchanges(key, agent.exchanges)
            self._insert(
                "outcomes",
                [(str(o.decision.day), ticker, str(day), o.change, o.gap, o.right, m.id) for o, m in settled],
            )

    def _write_decision(self, key: tuple[str, str], scored: bool, agent: "AgentDay") -> None:
        seen, verdict = agent.observation, agent.verdict
        answer = verdict.answer
        row = (
            *(
                *key,
                agent.number,
                scored,
                agent.made_at.isoformat(),
                agent.recorded_at and agent.recorded_at.isoformat(),
            ),
            *(as_json(seen.intake.counts), seen.briefing.stance, seen.briefing.position),
            *(as_json(seen.briefing.returns), seen.dropped),
            *(as_json(verdict.prompt), answer.exchanges[-1].reply.text),
            *(as_json(answer.value.to_dict() if answer.value else None), answer.problem),
            *(as_json(verdict.probabilities), as_json(verdict.prior)),
            agent.state.model_dump_json(),
        )
        self._insert("days", [row])
        recalled = [
            (*key, r.memory.id, r.memory.layer.value, r.age, r.relevance, r.recency, r.importance, r.score, r.reserved)
            for r in seen.briefing.recalled
        ]
        self._insert("recalled", recalled)

    def _write_exchanges(self, key: tuple[str, str], exchanges: Sequence["Exchange"]) -> None:
        openings, rows = {}, []
        for exchange in exchanges:
            opening, mark, rest = (as_json(exchange.request) or "").rpartition('{"role"')
            hash_ = int.from_bytes(hashlib.sha256(opening.encode()).digest()[:8], signed=True)
            openings[hash_] = opening
            rows.append((None, *key, exchange.purpose, exchange.cached, hash_, mark + rest, as_json(exchange.reply)))
        self._insert("openings", openings.items(), "OR IGNORE")
        self._insert("short_exchanges", rows)

    def _write_documents(self, day: str, ticker: str, agent: "AgentDay") -> None:
        fates, remembered = agent.observation.intake.fates, agent.observation.remembered
        for key, document in {document.fingerprint: document for document in agent.documents}.items():
            about = (document.published.isoformat(), document.kind.value, (document.title or document.text)[:TITLE])
            self._insert("documents", [(ticker, key, day, *about, fates.get(key, "too_old"), remembered.get(key))])

    def _write_memories(self, day: str, ticker: str, events: Sequence["MemoryEvent"]) -> None:
        born = [event.memory for event in events if event.change in ("born", "inherited")]
        self._insert(
            "memories",
            [(ticker, m.id, m.kind, m.text, m.sentiment, m.born, m.outcome, _bytes(m.vector)) for m in born],
        )
        changes = [(event.change, event.memory) for event in events]
        self._insert(
            "memory_events",
            [(None, day, ticker, m.id, change, m.layer.value, m.importance, m.since) for change, m in changes],
        )

    def _insert(self, table: str, rows: Iterable[Sequence[object]], if_present: str = "") -> None:
        for row in rows:
            self._db.execute(f"INSERT {if_present} INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _bytes(vector: "Vector") -> bytes:
    return vector.astype("<f4").tobytes()


def as_json(value: Any) -> str | None:
    """A dataclass becomes an object, in a tenth of the time that `asdict` takes."""
    return None if value is None else json.dumps(value, ensure_ascii=False, default=vars)
