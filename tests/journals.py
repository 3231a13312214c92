"""Reads a run's files without the code under test."""

import sqlite3
from contextlib import closing

import numpy as np

TABLES = ("bars", "days", "memories", "memory_events", "recalled", "outcomes", "documents", "intakes")
PROMPT = "(SELECT coalesce(max(opening), '') FROM openings WHERE hash = days.hash) || prompt"


def query(run_path, sql, *values):
    with closing(sqlite3.connect(run_path / "journal.sqlite", timeout=30)) as db, db:
        return db.execute(sql, values).fetchall()


def contents(run_path, tables=TABLES):
    """Everything that a run did, except whether a reply came from the cache."""
    found = {table: query(run_path, f"SELECT * FROM {table} ORDER BY 1, 2, 3") for table in tables}
    return found | {"exchanges": query(run_path, "SELECT date, ticker, purpose, request, reply FROM exchanges")}


def prompts(run_path, ticker):
    prompt = PROMPT if query(run_path, "SELECT 1 FROM pragma_table_info('days') WHERE name = 'hash'") else "prompt"
    return dict(query(run_path, f"SELECT date, {prompt} FROM days WHERE ticker = ?", ticker))


def stored_vectors(run_path):
    """Return the bytes of all the vectors in a run's Chroma store, sorted."""
    import chromadb

    with closing(chromadb.PersistentClient(run_path / "memory", chromadb.Settings(anonymized_telemetry=False))) as db:
        rows = [row for each in db.list_collections() for row in each.get(include=["embeddings"])["embeddings"]]
    return sorted(np.float32(row).tobytes() for row in rows)
