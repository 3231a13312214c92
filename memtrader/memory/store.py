"""The run's vector store: embedded Chroma, with a collection for each ticker, which finds recall's nearest neighbours.

The journal is the truth, and the store is brought in line with it when it is opened. Chroma is unsafe with two
processes, so only the holder of the run's lock opens it.
"""

import contextlib
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from memtrader.errors import MemtraderError
from memtrader.llm.embeddings import Vector

T = TypeVar("T")
BATCH = 64
"""How many new memories wait before they are written together. A write costs 18 ms, however few it holds."""
LARGEST_CALL = 5000
HNSW = {"space": "ip", "ef_search": 400}
"""Vectors have length 1, so their inner product is the cosine. At the default `ef_search`, 1% of searches miss."""
log = logging.getLogger(__name__)


class Neighbours(NamedTuple):
    ids: set[int]
    """The memories that are nearest to any of the queries, and those that are not in the store yet."""
    bounds: list[float]
    """For each query, the highest cosine that any other memory can have with it."""


class MemoryStore:
    """Chroma is loaded at the first recall, so a strategy that uses no memory never pays for it."""

    def __init__(self, folder: Path, live: Callable[[], Mapping[str, Mapping[int, Vector]]]) -> None:
        """`live` returns the vectors of the live memories, by ticker and id."""
        self._folder, self._live = folder.resolve(), live
        self._client: Any = None
        self._collections: dict[str, Any] = {}
        self._written: dict[str, set[int]] = {}

    def neighbours(self, ticker: str, live: Mapping[int, Vector], queries: Sequence[Vector], count: int) -> Neighbours:
        """Find the `count` nearest neighbours of each query among a ticker's `live` memories."""
        self.open()
        written = self._written[ticker]
        if len(live.keys() - written) > min(BATCH, len(written)):
            self._checked(partial(self._write, ticker, live))
        if not written:
            return Neighbours(set(live), [-1.0] * len(queries))
        search = {
            "query_embeddings": np.array(queries),
            "n_results": min(count, len(written)),
            "include": ["distances"],
        }
        found = self._checked(lambda: self._collections[ticker].query(**search))
        # Memories that have been forgotten since the last write are still in the store.
        nearest = {int(id_) for ids in found["ids"] for id_ in ids} & live.keys()
        bounds = [1.0 - max(distances, default=0.0) for distances in found["distances"]]
        return Neighbours(nearest | (live.keys() - written), bounds)

    def open(self) -> None:
        """Open the store unless it is open already. A missing or damaged store is rebuilt."""
        if not self._client and self._folder.exists():
            try:
                self._checked(self._connect)
            except MemtraderError:
                log.warning("The memory store %s is damaged, so it is rebuilt from the journal.", self._folder)
                self._discard()
        if not self._client:
            self._checked(self._connect)

    def close(self) -> None:
        """Close the store, which then holds exactly the live memories."""
        try:
            if any((live := self._live()).values()):
                self.open()
                for ticker, vectors in live.items():
                    self._checked(partial(self._write, ticker, vectors))
        except MemtraderError as error:
            log.warning("%s", error)
        self._disconnect()

    def _connect(self) -> None:
        self._folder.mkdir(exist_ok=True)
        # As it is imported, Chroma reads any .env in the working folder, and fails on one that is not UTF-8.
        with contextlib.chdir(self._folder):
            import chromadb

            # Chroma would send traces to any collector that the environment names.
            quiet = chromadb.config.Settings(anonymized_telemetry=False, chroma_otel_collection_endpoint="")
            self._client = chromadb.PersistentClient(self._folder, quiet)
        live = self._live()
        # Chroma allows few characters in a name, and a ticker may be ^GSPC or EURUSD=X.
        names = {ticker: f"memories-{ticker.encode().hex()}" for ticker in live}
        for stray in {collection.name for collection in self._client.list_collections()} - {*names.values()}:
            self._client.delete_collection(stray)
        for ticker, vectors in live.items():
            collection = self._collections[ticker] = self._client.get_or_create_collection(
                names[ticker], configuration={"hnsw": HNSW}, metadata={"ticker": ticker}, embedding_function=None
            )
            # A killed run may have written memories of a day that the journal lacks, and their ids are used again.
            stored = collection.get(include=["embeddings"])
            pairs = zip(map(int, stored["ids"]), stored["embeddings"], strict=True)
            unchanged = {id_: vectors[id_] for id_, vector in pairs if np.array_equal(vector, vectors.get(id_, ()))}
            self._written[ticker] = set(map(int, stored["ids"]))
            self._write(ticker, unchanged)

    def _write(self, ticker: str, live: Mapping[int, Vector]) -> None:
        collection, written = self._collections[ticker], self._written[ticker]
        gone, new = sorted(written - live.keys()), sorted(live.keys() - written)
        for start in range(0, len(gone), LARGEST_CALL):
            collection.delete(list(map(str, gone[start : start + LARGEST_CALL])))
        for start in range(0, len(new), LARGEST_CALL):
            ids = new[start : start + LARGEST_CALL]
            collection.add(list(map(str, ids)), np.array([live[id_] for id_ in ids]))
        written.difference_update(gone)
        written.update(new)

    def _checked(self, action: Callable[[], T]) -> T:
        try:
            return action()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # Chroma's Rust core reports some faults as a panic, which is no Exception.
            raise MemtraderError(
                f"The memory store {self._folder} cannot be used ({error}). Check that its disk has room. The journal "
                "has every memory, and resuming the run rebuilds the store from it."
            ) from error

    def _disconnect(self) -> None:
        if self._client:
            with contextlib.suppress(MemtraderError):
                self._checked(self._client.close)
        self._client = None

    def _discard(self) -> None:
        from chromadb.api.shared_system_client import SharedSystemClient

        self._disconnect()
        # Chroma keeps even a client that failed to start, and would hand it out again for this folder.
        SharedSystemClient.clear_system_cache()
        shutil.rmtree(self._folder, ignore_errors=True)
