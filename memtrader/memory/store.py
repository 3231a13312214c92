"""The run's vector store: embedded Chroma, holding every memory, forgotten ones too.

Chroma is unsafe with two processes, so only the holder of the run's lock opens it.
"""

import json
import logging
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from memtrader.errors import MemtraderError
from memtrader.llm.embeddings import Vector
from memtrader.memory.layers import Layer, Lesson, Memory

BATCH = 500
FIXED = ("id", "kind", "text", "sentiment", "born", "outcome", "lesson")
Key = tuple[str, int]
"""A memory's ticker and id."""
log = logging.getLogger(__name__)


class MemoryStore:
    def __init__(self, folder: Path, truth: Mapping[str, Sequence[Memory]]) -> None:
        """Open the store, and restore whatever it lacks of `truth`, which holds each ticker's memories."""
        self._folder = folder.resolve()
        self._client: Any = None
        self._waiting: dict[Key, Memory] = {}
        self._present: set[Key] = set()
        self._is_behind = False
        is_damaged = folder.exists() and _failure_of(partial(self._open, truth)) is not None
        if is_damaged:
            log.warning("The memory store %s is damaged, so it is rebuilt from the journal.", folder)
            self._discard()
        if self._client is None and (failure := _failure_of(partial(self._open, truth))):
            self._discard()
            raise MemtraderError(f"The memory store {folder} cannot be made ({failure}). Check that its disk has room.")

    def memories(self, ticker: str, only_alive: bool = False) -> list[Memory]:
        where = {"$and": [{"ticker": ticker}, {"alive": True}]} if only_alive else {"ticker": ticker}
        memories: list[Memory] = []
        while True:
            page = self._collection.get(
                where=where, include=["metadatas", "embeddings"], limit=10 * BATCH, offset=len(memories)
            )
            if not page["ids"]:
                return sorted(memories, key=lambda memory: memory.id)
            memories += map(_memory, page["metadatas"], page["embeddings"])

    def nearest(self, query: Vector, among: Collection[Key], count: int) -> list[Key]:
        """Up to `count` from each batch of the candidates, since a query takes only so many."""
        keys = {_id(key): key for key in among}
        ids, found = list(keys), []
        for start in range(0, len(ids), 10 * BATCH):
            batch = ids[start : start + 10 * BATCH]
            answer = self._collection.query(query, ids=batch, n_results=min(count, len(batch)), include=[])
            found += [keys[id_] for id_ in answer["ids"][0]]
        return found

    def put(self, ticker: str, memories: Iterable[Memory]) -> None:
        self._waiting |= {(ticker, memory.id): memory for memory in memories}
        if len(self._waiting) >= BATCH:
            self.flush()

    def flush(self) -> None:
        """A run does not read its store again, and the journal has every memory, so a failure here stops nothing."""
        if not self._is_behind and (_failure_of(self._write) or not self._folder.exists()):
            self._is_behind = True
            log.warning(
                "The memory store %s could not be written. The journal has every memory, and memtrader resume "
                "rebuilds the store from it.",
                self._folder,
            )
        self._waiting.clear()

    def close(self) -> None:
        self.flush()
        self._disconnect()

    def _write(self) -> None:
        waiting = list(self._waiting.items())
        for start in range(0, len(waiting), BATCH):
            batch = waiting[start : start + BATCH]
            # A vector never changes, and indexing it again costs several times as much as it did at first.
            if changed := {key: memory for key, memory in batch if key in self._present}:
                self._collection.update(list(map(_id, changed)), metadatas=list(map(_state, changed.values())))
            if new := {key: memory for key, memory in batch if key not in self._present}:
                self._collection.upsert(
                    ids=list(map(_id, new)),
                    embeddings=[memory.vector for memory in new.values()],
                    metadatas=[_metadata(ticker, memory) for (ticker, _), memory in new.items()],
                )
                self._present.update(new)
        self._waiting.clear()

    def _disconnect(self) -> None:
        if self._client:
            _failure_of(self._client.close)
        self._client = None

    def _discard(self) -> None:
        self._waiting.clear()
        self._present.clear()
        self._disconnect()
        # Chroma keeps even a client that failed to start, and would hand it out again for this folder.
        _chroma().api.shared_system_client.SharedSystemClient.clear_system_cache()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _open(self, truth: Mapping[str, Sequence[Memory]]) -> None:
        chromadb = _chroma()
        # It would take settings from the user's .env, and send traces to any collector that the environment names.
        quiet = chromadb.Settings(_env_file=None, anonymized_telemetry=False, chroma_otel_collection_endpoint="")
        self._client = chromadb.PersistentClient(self._folder, quiet)
        # The vectors have length 1, so their inner product is the cosine, and they come back bit for bit.
        self._collection = self._client.get_or_create_collection(
            "memories", configuration={"hnsw": {"space": "ip"}}, embedding_function=None
        )
        for ticker, memories in truth.items():
            stored = {memory.id: memory for memory in self.memories(ticker)}
            self._waiting |= {(ticker, m.id): m for m in memories if stored.pop(m.id, None) != m}
            self._present |= {(ticker, memory.id) for memory in memories} - self._waiting.keys()
            if stored:
                self._collection.delete(ids=[_id((ticker, id_)) for id_ in stored])
        self._write()


@cache
def _chroma() -> Any:
    """As it is imported, Chroma reads .env, and fails on one that is not UTF-8, as PowerShell saves it."""
    from unittest.mock import patch

    from pydantic_settings import BaseSettings

    usual = BaseSettings.__init__

    def without_env_file(self: BaseSettings, /, **values: Any) -> None:
        usual(self, **({**values, "_env_file": None} if type(self).__module__.startswith("chromadb") else values))

    with patch.object(BaseSettings, "__init__", without_env_file):
        import chromadb
    return chromadb


def _failure_of(action: Callable[[], object]) -> BaseException | None:
    try:
        action()
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # Chroma's Rust core reports some faults as a panic, which is no Exception.
        return error
    return None


def _id(key: Key) -> str:
    return f"{key[0]}:{key[1]}"


def _state(memory: Memory) -> dict[str, str | bool]:
    """What may change."""
    return {"alive": memory.alive, "state": json.dumps([memory.layer, memory.importance, memory.since])}


def _metadata(ticker: str, memory: Memory) -> dict[str, str | bool]:
    """Few keys and no document, because Chroma indexes each of them, at ten times the bytes written.

    JSON also keeps a float's last digit, which Chroma's log can lose, and a resumed run must not differ.
    """
    return {
        "ticker": ticker,
        "memory": json.dumps({key: getattr(memory, key) for key in FIXED}, default=vars),
        **_state(memory),
    }


def _memory(fields: Mapping[str, Any], vector: Any) -> Memory:
    layer, importance, since = json.loads(fields["state"])
    state = {"layer": Layer(layer), "importance": importance, "since": since, "alive": fields["alive"]}
    fixed = json.loads(fields["memory"])
    lesson = fixed.pop("lesson", None)
    return Memory(
        **fixed, **state, lesson=lesson and Lesson.from_json(lesson), vector=np.asarray(vector, dtype=np.float32)
    )
