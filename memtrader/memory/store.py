"""The run's vector store: embedded Chroma, brought in line with the journal whenever it is opened.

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

BATCH = 100
"""For writing. In batches of a thousand, Chroma writes twice as many bytes."""
PAGE = 5000
FIXED = ("id", "kind", "text", "sentiment", "born", "outcome", "lesson")
Key = tuple[str, int]
"""A memory's ticker and id."""
Truth = Callable[[str], Sequence[Memory]]
log = logging.getLogger(__name__)


class MemoryStore:
    def __init__(self, folder: Path, tickers: Iterable[str] = (), truth: Truth = lambda _: ()) -> None:
        """Open the store, and make it hold just what `truth` gives for each of those tickers."""
        self._folder = folder.resolve()
        self._client: Any = None
        opening = partial(self._open, list(tickers), truth)
        if folder.exists() and _failure_of(opening) is not None:
            log.warning("The memory store %s is damaged, so it is rebuilt from the journal.", folder)
            self._discard()
        if self._client is None and (failure := _failure_of(opening)):
            self._discard()
            raise MemtraderError(f"The memory store {folder} cannot be made ({failure}). Check that its disk has room.")

    def memories(self, ticker: str) -> list[Memory]:
        memories: list[Memory] = []
        while True:
            page = self._collection.get(
                where={"ticker": ticker}, include=["metadatas", "embeddings"], limit=PAGE, offset=len(memories)
            )
            if not page["ids"]:
                return sorted(memories, key=lambda memory: memory.id)
            memories += map(_memory, page["metadatas"], page["embeddings"])

    def nearest(self, query: Vector, among: Collection[Key], count: int) -> list[Key]:
        """Up to `count` from each batch of the candidates, since a query takes only so many."""
        keys = {_id(key): key for key in among}
        ids, found = list(keys), []
        for start in range(0, len(ids), PAGE):
            batch = ids[start : start + PAGE]
            answer = self._collection.query(query, ids=batch, n_results=min(count, len(batch)), include=[])
            found += [keys[id_] for id_ in answer["ids"][0]]
        return found

    def close(self) -> None:
        if self._client:
            _failure_of(self._client.close)
        self._client = None

    def _discard(self) -> None:
        self.close()
        # Chroma keeps even a client that failed to start, and would hand it out again for this folder.
        _chroma().api.shared_system_client.SharedSystemClient.clear_system_cache()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _open(self, tickers: Sequence[str], truth: Truth) -> None:
        chromadb = _chroma()
        # It would take settings from the user's .env, and send traces to any collector that the environment names.
        quiet = chromadb.Settings(_env_file=None, anonymized_telemetry=False, chroma_otel_collection_endpoint="")
        self._client = chromadb.PersistentClient(self._folder, quiet)
        # The vectors have length 1, so their inner product is the cosine, and they come back bit for bit.
        self._collection = self._client.get_or_create_collection(
            "memories", configuration={"hnsw": {"space": "ip"}}, embedding_function=None
        )
        is_empty = not self._collection.count()
        for ticker in tickers:
            self._mend(ticker, truth(ticker), {} if is_empty else {m.id: m for m in self.memories(ticker)})

    def _mend(self, ticker: str, memories: Sequence[Memory], stored: Mapping[int, Memory]) -> None:
        for start in range(0, len(memories), BATCH):
            changed, new = dict[str, Memory](), dict[str, Memory]()
            for memory in (memory for memory in memories[start : start + BATCH] if stored.get(memory.id) != memory):
                # A vector never changes, and indexing it again costs several times as much as it did at first.
                is_known = memory.id in stored and _fixed(stored[memory.id]) == _fixed(memory)
                (changed if is_known else new)[_id((ticker, memory.id))] = memory
            if changed:
                self._collection.update(list(changed), metadatas=list(map(_state, changed.values())))
            if new:
                metadatas = [_metadata(ticker, memory) for memory in new.values()]
                self._collection.upsert(list(new), [memory.vector for memory in new.values()], metadatas)
        gone = [_id((ticker, id_)) for id_ in stored.keys() - {memory.id for memory in memories}]
        for start in range(0, len(gone), BATCH):
            self._collection.delete(ids=gone[start : start + BATCH])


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

    JSON also keeps a float's last digit, which Chroma's log can lose.
    """
    return {"ticker": ticker, "memory": _fixed(memory), **_state(memory)}


def _fixed(memory: Memory) -> str:
    return json.dumps({key: getattr(memory, key) for key in FIXED}, default=vars)


def _memory(fields: Mapping[str, Any], vector: Any) -> Memory:
    layer, importance, since = json.loads(fields["state"])
    state = {"layer": Layer(layer), "importance": importance, "since": since, "alive": fields["alive"]}
    fixed = json.loads(fields["memory"])
    lesson = fixed.pop("lesson", None)
    return Memory(
        **fixed, **state, lesson=lesson and Lesson.from_json(lesson), vector=np.asarray(vector, dtype=np.float32)
    )
