import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from memtrader import RunFolderError
from memtrader.config.upgrades import upgraded
from memtrader.journal import formats
from memtrader.journal.folder import RunFolder
from memtrader.journal.migrations import to_4
from tests.journals import TABLES, contents, query


@pytest.fixture(autouse=True)
def _first_release(_own_cache_and_folder):
    archive = Path(__file__).parents[1] / "releases" / "0.1.tar.xz"
    subprocess.run(["tar", "-xf", archive, "./generate-finllm"], check=True)


def schema(run):
    rows = query(Path(run), "SELECT sql FROM sqlite_schema WHERE sql NOT NULL")
    return sorted(" ".join(re.sub(r"--.*", "", sql).split()) for (sql,) in rows)


def test_writing_migrates_a_journal_to_the_schema_of_a_new_one_and_keeps_its_rows():
    old, tables = Path("generate-finllm"), [table for table in TABLES if table != "intakes"]
    before = contents(old, tables)
    with RunFolder(old).writing():
        assert query(old, "PRAGMA user_version") == [(formats.FORMAT,)]
    after = contents(old, tables)
    # The agent's state went from each day to the checkpoint, and days, bars and memories gained columns.
    assert [row[:-6] for row in after.pop("days")] == [row[:-1] for row in before.pop("days")]
    assert [row[:-2] for row in after.pop("memories")] == before.pop("memories")
    assert [row[:-5] for row in after.pop("bars")] == before.pop("bars")
    assert after == before
    with closing(sqlite3.connect("journal.sqlite")) as new:
        new.executescript(formats.SCHEMA.read_text())
    assert schema(old) == schema("."), "a change to schema.sql needs the next script in migrations/"


def test_a_migration_that_fails_leaves_the_file_as_it_was(monkeypatch):
    def fail(db, _):
        db.execute("DELETE FROM days")
        db.execute("SELECT * FROM nowhere")

    monkeypatch.setattr(to_4, "migrate", fail)
    before = Path("generate-finllm", "journal.sqlite").read_bytes()
    with pytest.raises(RunFolderError, match="cannot be written"), RunFolder(Path("generate-finllm")).writing():
        pass
    assert Path("generate-finllm", "journal.sqlite").read_bytes() == before


def test_a_providers_options_lose_the_wrappers_that_release_0_1_needed():
    stored = {"llm.model": "groq:small", "llm.options.model_kwargs.top_p": 0.5}
    assert upgraded(stored)["llm.options.top_p"] == 0.5
    assert "llm.options.model_kwargs.top_p" in upgraded(stored | {"llm.model": "openai:small"})
