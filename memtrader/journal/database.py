"""The journal is the SQLite file that records everything about a run. It is written one whole day at a time.

It keeps SQLite's rollback journal rather than WAL, so it is a single file that opens on read-only and network disks.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from datetime import date, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from pydantic import ValidationError

from memtrader.backtest.limits import Limit
from memtrader.errors import MemtraderError, RunFolderError
from memtrader.journal.formats import FORMAT, SCHEMA, open_for_reading, open_for_writing
from memtrader.journal.records import Checkpoint, DecidedDay, Manifest, SessionBar
from memtrader.llm.meter import SPENDING_FILE, Spending, saved_spending
from memtrader.market.prices import Bar
from memtrader.memory.layers import ENDINGS, Layer, Lesson, Memory

day_of = cache(date.fromisoformat)
"""Parses an ISO date. It is cached, so that the tickers of a day share one object."""
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=vars)
_manifest = lru_cache(maxsize=1)(Manifest.model_validate_json)
T = TypeVar("T")
CACHE_KILOBYTES = 64_000
"""SQLite's own 2,000 are too few to hold the ends of the indexes, of which each ticker has its own."""
_INDEX_FOR_RESUMING = re.compile(r"CREATE INDEX IF NOT EXISTS [^;]+;")


class Journal:
    def __init__(self, path: Path, writable: bool = False) -> None:
        self.path = path
        self._kept: dict[Hashable, Any] | None = None
        self._last_kept: tuple[object, dict[Hashable, Any]] = (None, {})
        try:
            self._db = (open_for_writing if writable else open_for_reading)(path)
            self._db.execute(f"PRAGMA cache_size = -{CACHE_KILOBYTES}")
            if writable:
                self._db.executescript("".join(_INDEX_FOR_RESUMING.findall(SCHEMA.read_text(encoding="utf-8"))))
        except (sqlite3.Error, OSError, ValueError, LookupError, TypeError) as error:
            raise RunFolderError(f"{path} cannot be {'written' if writable else 'read'} ({error}).") from error
        self._db.row_factory = sqlite3.Row

    @classmethod
    def create(cls, path: Path, manifest: Manifest) -> None:
        db = sqlite3.connect(path)
        try:
            db.execute("PRAGMA page_size = 1024")  # A day touches many tables, and rewrites their last pages twice.
            db.executescript(f"BEGIN; {SCHEMA.read_text(encoding='utf-8')} PRAGMA user_version = {FORMAT};")
            db.execute("INSERT INTO manifest VALUES (?)", (manifest.model_dump_json(),))
            db.execute("INSERT INTO checkpoint VALUES ('{}')")
            db.commit()
        finally:
            db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._last_kept = (None, {})
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a transaction, in which writes succeed or fail together and all reads see the same last day."""
        try:
            with self._db:
                self._db.execute("BEGIN")
                yield
        except sqlite3.Error as error:
            is_disk = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
            advice = " Check that its disk has room. The days so far are kept." if is_disk else ""
            raise MemtraderError(f"The journal {self.path} cannot be used ({error}).{advice}") from error

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Open a transaction for reading only, in which the bars and the decisions are read once for all who ask.

        A later snapshot shares them too, unless another connection has written to the journal in between.
        """
        if self._kept is not None:
            yield
            return
        with self.transaction():
            ((version,),) = self.rows("PRAGMA data_version")
            if self._last_kept[0] != (state := (version, self._db.total_changes)):
                self._last_kept = (state, {})
            self._kept = self._last_kept[1]
            try:
                yield
            finally:
                self._kept = None

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        """Return what `read` gives, which within a snapshot is shared, and so must not be changed."""
        if self._kept is None:
            return read()
        if key not in self._kept:
            self._kept[key] = read()
        return cast(T, self._kept[key])

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._explaining():
            return self._db.execute(query, values).fetchall()

    def each(self, query: str, *values: object) -> Iterator[tuple[Any, ...]]:
        """Yield a query's rows as plain tuples, which for a whole table is quicker and takes less memory."""
        with self._explaining():
            cursor = self._db.cursor()
            cursor.row_factory = None
            yield from cursor.execute(query, values)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RunFolderError(f"{self.path} cannot be read ({error}).") from error

    def manifest(self) -> Manifest:
        try:
            manifest = _manifest(self.rows("SELECT json FROM manifest")[0]["json"])
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise RunFolderError(
                f"{self.path} is damaged, or needs a later memtrader: {where or 'its manifest'} cannot be read."
            ) from error
        manifest.config.received()
        return manifest

    def checkpoint(self) -> Checkpoint:
        return Checkpoint.model_validate_json(self.rows("SELECT json FROM checkpoint")[0]["json"])

    def lists_documents(self) -> bool:
        return self.checkpoint().lists_documents(self.manifest().config.run)

    def decided_days(self, ticker: str) -> list[DecidedDay]:
        rows = self.rows("SELECT date, number, made_at FROM days WHERE ticker = ? ORDER BY date", ticker)
        return [DecidedDay(date.fromisoformat(day), number, datetime.fromisoformat(at)) for day, number, at in rows]

    def day_rows(self, ticker: str, day: str | None = None) -> list[dict[str, Any]]:
        """Return a ticker's rows of the `days` table with their whole prompts, for one day or for all."""
        query = (
            "SELECT * FROM days LEFT JOIN openings USING (hash) WHERE ticker = ? AND date BETWEEN ? AND ? ORDER BY date"
        )
        rows = self.rows(query, ticker, day or "", day or str(date.max))
        return [dict(row) | {"prompt": (row["opening"] or "") + row["prompt"]} for row in rows]

    def arrivals(self, ticker: str) -> dict[str, str | None]:
        """Return the day on which each document arrived, by fingerprint. It is None for a run's inherited documents."""
        return dict(map(tuple, self.rows("SELECT fingerprint, date FROM documents WHERE ticker = ?", ticker)))

    def fingerprints(self, ticker: str, after: date | None = None) -> frozenset[str]:
        """Return the fingerprints of all the documents that have arrived, or of those that arrived after a day."""
        query = "SELECT group_concat(fingerprint, ' ') FROM documents WHERE ticker = ?"
        (row,) = self.rows(f"{query} AND date > ?", ticker, str(after)) if after else self.rows(query, ticker)
        return frozenset((row[0] or "").split())

    def exchanges(self, ticker: str | None = None) -> list[sqlite3.Row]:
        """Return every request to a model with its reply, for one ticker or for all."""
        query = "SELECT date, ticker, purpose, request, reply FROM exchanges WHERE ticker = coalesce(?, ticker)"
        return self.rows(query, ticker)

    def outcomes(self, ticker: str) -> list[sqlite3.Row]:
        """Return the outcomes that the agent learned from, each beginning with the day on which it did."""
        return self.rows("SELECT settled_on, date, change, was_right FROM outcomes WHERE ticker = ?", ticker)

    def documents_read(self) -> list[sqlite3.Row]:
        """Return the ticker, the date, the moment of decision and the time of publication of each document read."""
        read = "documents JOIN days USING (date, ticker) WHERE published_at NOT NULL"
        return self.rows(f"SELECT ticker, date, made_at, published_at FROM {read}")

    def count_decisions(self, replayable: bool = False) -> int:
        """Count the decisions, warm-up included. With `replayable`, leave out those of an earlier release's agent."""
        earlier = self.manifest().earlier_agent if replayable else None
        days = self.rows("SELECT ticker, date FROM days")
        return sum(not (earlier and earlier.decided(ticker, day)) for ticker, day in days)

    def is_finished_by_earlier_agent(self) -> bool:
        """Tell whether an earlier release's agent made the whole run, up to its end."""
        earlier, end = self.manifest().earlier_agent, self.manifest().config.run.end
        return bool(earlier and earlier.last_day == end and not self.count_decisions(replayable=True))

    def last_memory_id(self, ticker: str, until: date) -> int:
        query = "SELECT coalesce(max(memory), 0) FROM memory_events WHERE ticker = ? AND date <= ?"
        return int(self.rows(query, ticker, str(until))[0][0])

    def memory_changes(self, ticker: str) -> list[sqlite3.Row]:
        return self.rows(
            """SELECT date, memory, change, layer, importance, text FROM memory_events AS e
               JOIN memories AS m ON m.ticker = e.ticker AND m.id = memory
               WHERE e.ticker = ? AND change != 'inherited' ORDER BY e.id""",
            ticker,
        )

    def delistings(self) -> dict[str, date]:
        return {ticker: date.fromisoformat(day) for ticker, day in self.rows("SELECT ticker, date FROM delistings")}

    def last_day(self) -> date | None:
        dates = "SELECT max(date) AS date FROM days UNION SELECT json_extract(json, '$.reached') FROM checkpoint"
        (last,) = self.rows(f"SELECT max(date) FROM ({dates})")[0]
        return date.fromisoformat(last) if last else None

    def bars(self, ticker: str) -> list[tuple[Bar, float]]:
        """Return a ticker's bars as they were read, each with the factor that joins it to the earlier ones."""
        query = "SELECT date, scale, open, close, high, low, volume FROM bars WHERE ticker = ? ORDER BY date"
        return self.once(
            (query, ticker),
            lambda: [
                (Bar(day_of(d), *prices), 1.0 if scale == 1 else scale)
                for d, scale, *prices in self.each(query, ticker)
            ],
        )

    def rates(self) -> dict[str, dict[date, float]]:
        """Return the exchange rate of each bar that has one, by ticker and day."""
        rates: dict[str, dict[date, float]] = {}
        for ticker, day, rate in self.rows("SELECT ticker, date, rate FROM rates"):
            rates.setdefault(ticker, {})[day_of(day)] = rate
        return rates

    def limits(self, condition: str = "true", *values: object) -> list[Limit]:
        rows = self.rows(f"SELECT * FROM limits WHERE {condition} ORDER BY rowid", *values)
        return [Limit(date.fromisoformat(day), *facts) for day, *facts in rows]

    def spending(self) -> list[Spending]:
        """Return the run's spending. A run that is under way or was killed has later calls in a file of their own."""
        if (saved := saved_spending(self.path.parent)) is not None:
            return saved
        return [Spending(*row) for row in self.rows("SELECT * FROM spending ORDER BY job, purpose")]

    def cached_calls(self) -> dict[str, int]:
        """Return the number of requests that memtrader's cache answered, by their purpose."""
        return dict(map(tuple, self.rows("SELECT purpose, count(*) FROM exchanges WHERE cached GROUP BY 1")))

    def memories(self, ticker: str, inherited: bool = False, alive_on: date | None = None) -> list[Memory]:
        """Return a ticker's memories, each as its last change left it.

        With `inherited`, return only those that the run began with, as they were then. With `alive_on`, return only
        those that were alive after that day's decision, as they were then.
        """
        from memtrader.journal.vectors import unpacked

        rows = self.rows(
            """SELECT memories.*, change, layer, importance, since FROM (
                   SELECT max(id) AS latest FROM memory_events
                   WHERE ticker = ?1 AND (change = 'inherited' OR NOT ?2) AND date <= ?5 GROUP BY memory
                   HAVING NOT (?3 AND change IN (SELECT value FROM json_each(?4)))
               ) CROSS JOIN memory_events AS event ON event.id = latest
               CROSS JOIN memories ON memories.ticker = ?1 AND memories.id = memory ORDER BY memories.id""",
            ticker,
            inherited,
            alive_on is not None,
            json.dumps(list(ENDINGS)),
            str(alive_on or date.max),
        )
        pins = "SELECT memory, change FROM memory_events WHERE ticker = ? AND date <= ? AND change GLOB '*pinned'"
        latest = (
            {} if inherited else dict(map(tuple, self.rows(f"{pins} ORDER BY id", ticker, str(alive_on or date.max))))
        )
        return [
            Memory(
                **{key: row[key] for key in ("id", "kind", "text", "sentiment", "born", "importance", "since")},
                layer=Layer(row["layer"]),
                vector=unpacked(row["vector"], row["bits"]),
                alive=row["change"] not in ENDINGS,
                outcome=row["outcome"],
                lesson=row["lesson"] and Lesson.from_json(json.loads(row["lesson"])),
                is_pinned=latest.get(row["id"]) == "pinned",
            )
            for row in rows
        ]

    def absorb_spending(self) -> None:
        """Move the spending that a meter saved beside the journal into it, in a transaction of its own."""
        if (saved := saved_spending(self.path.parent)) is not None:
            with self.transaction():
                self.set_spending(saved)
            self.path.with_name(SPENDING_FILE).unlink()

    # The methods below write, and must be called within a transaction.

    def set_manifest(self, manifest: Manifest) -> None:
        self._db.execute("UPDATE manifest SET json = ?", (manifest.model_dump_json(),))

    def set_checkpoint(self, as_json: str) -> None:
        self._db.execute("UPDATE checkpoint SET json = ?", (as_json,))

    def set_intake(self, ticker: str, day: str, counts: str) -> None:
        self._db.execute("UPDATE days SET intake = ? WHERE ticker = ? AND date = ?", (counts, ticker, day))

    def set_delistings(self, days: Mapping[str, date]) -> None:
        self.insert("delistings", [(ticker, str(day)) for ticker, day in days.items()], "OR REPLACE")

    def set_spending(self, spending: Iterable[Spending]) -> None:
        self._db.execute("DELETE FROM spending")
        self.insert("spending", map(astuple, spending))

    def add_bars(self, bars: Sequence[SessionBar], scales: Mapping[str, float]) -> None:
        rows = [
            (t, str(bar.day), bar.open, bar.close, scales[t], bar.high, bar.low, bar.volume, *_as_text(hours))
            for t, bar, hours, _ in bars
        ]
        # The benchmark's bar may be there already, if another ticker went through this day before.
        self.insert("bars", rows, "OR IGNORE")
        self.insert("rates", [(t, str(bar.day), rate) for t, bar, _, rate in bars if rate], "OR IGNORE")

    def add_limits(self, limits: Iterable[Limit], replacing: bool) -> None:
        if replacing:
            self._db.execute("DELETE FROM limits")
        self.insert("limits", [(str(limit.day), *astuple(limit)[1:]) for limit in limits])

    def insert(self, table: str, rows: Iterable[Sequence[object]], if_present: str = "") -> None:
        if rows := list(rows):
            self._db.executemany(f"INSERT {if_present} INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


@lru_cache(maxsize=64)
def _as_text(hours: tuple[datetime, datetime] | None) -> tuple[str | None, ...]:
    return tuple(at.isoformat() for at in hours) if hours else (None, None)


def as_json(value: Any) -> str | None:
    """Encode a value as JSON, or return None for None. It handles dataclasses ten times as fast as `asdict`."""
    return None if value is None else _ENCODER.encode(value)
