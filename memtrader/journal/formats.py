"""Opens a journal of any released format as one of today's. Only a writer changes the file."""

import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from memtrader.errors import RunFolderError

SCHEMA = Path(__file__).with_name("schema.sql")
MIGRATIONS = Path(__file__).with_name("migrations")
"""N.sql brings a journal from the format before N to N."""
FORMAT = max(int(script.stem) for script in MIGRATIONS.glob("*.sql"))


def open_for_writing(path: Path) -> tuple[sqlite3.Connection, int]:
    """With the format that the file now has. After a kill, opening it rolls back the unfinished day."""
    with ExitStack() as on_error:
        db = on_error.enter_context(closing(_connect(path, "rw")))
        _migrate(db, _format_of(db, path))
        on_error.pop_all()
    return db, FORMAT


def open_for_reading(path: Path) -> tuple[sqlite3.Connection, int]:
    """With the format that the file has. What needs a migration or a rollback gets it in a copy."""
    with ExitStack() as opened:
        db = opened.enter_context(closing(_connect(path, "ro")))
        try:
            if (version := _format_of(db, path)) == FORMAT:
                opened.pop_all()
                return db, version
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
                raise
            aside = opened.enter_context(TemporaryDirectory())
            for name in (f"{path.name}-journal", path.name):
                shutil.copyfile(path.with_name(name), Path(aside, name))
            db = opened.enter_context(closing(_connect(Path(aside, path.name), "rw")))
        copy = sqlite3.connect(":memory:", isolation_level=None)
        db.backup(copy)
    _migrate(copy, version := _format_of(copy, path))
    return copy, version


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True, timeout=60, isolation_level=None)


def _format_of(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        raise RunFolderError(
            f"{path} has format {version}, so it needs a later memtrader. This one reads formats up to {FORMAT}."
        )
    if version < 1:
        raise RunFolderError(f"{path} is not a journal.")
    return version


def _migrate(db: sqlite3.Connection, version: int) -> None:
    for number in range(version + 1, FORMAT + 1):
        script = (MIGRATIONS / f"{number}.sql").read_text(encoding="utf-8")
        with db:
            db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number};")
