"""Replies and embeddings, stored by content and shared by all runs on one machine."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from memtrader.errors import MemtraderError

# The format's version is in the name, so that two versions of memtrader can share the folder.
FILE_NAME = "cache-1.sqlite"


def content_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        folder = folder or Path(os.environ.get("MEMTRADER_CACHE_DIR") or user_cache_path("memtrader"))
        self._path = folder / FILE_NAME
        with self._explained():
            folder.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait its turn when two processes switch a new file to WAL at once.
            with FileLock(folder / "setup.lock"):
                self._db = sqlite3.connect(self._path, timeout=60, isolation_level=None)
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("PRAGMA synchronous = NORMAL")
                self._db.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")

    def get(self, key: str) -> bytes | None:
        with self._explained():
            row = self._db.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
        return bytes(row[0]) if row else None

    def put(self, key: str, value: bytes) -> None:
        with self._explained():
            self._db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?)", (key, value))

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise MemtraderError(
                f"The cache {self._path} cannot be used ({error}). "
                "Delete it if it is damaged, or set MEMTRADER_CACHE_DIR to another folder."
            ) from error
