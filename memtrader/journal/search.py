"""Finds a run's memories by meaning: through Chroma, or in the journal where the store cannot be opened."""

from collections.abc import Collection
from contextlib import ExitStack, closing, suppress

from memtrader.errors import ConfigError, RunFolderError
from memtrader.journal.folder import RunFolder
from memtrader.journal.records import Manifest
from memtrader.llm.config import difference
from memtrader.llm.embeddings import Vector
from memtrader.llm.session import ModelSession
from memtrader.memory.store import Key, MemoryStore


def nearest(folder: RunFolder, text: str, among: Collection[Key], count: int) -> dict[Key, float]:
    """The cosines of the nearest memories, best first."""
    if not text.strip():
        raise ConfigError("The text to search for is empty.")
    with folder.journal() as journal, ExitStack() as held:
        if "embeddings" not in journal.manifest().models:
            return {}
        query, store = _embedded(text, journal.manifest()), None
        if not journal.is_old:  # Chroma writes to a store that it merely opens.
            with suppress(RunFolderError):  # The run is being written, or lies on a disk that is read-only.
                held.enter_context(folder.lock())
                store = folder.memory
        memories = {ticker: journal.memories(ticker) for ticker in {ticker for ticker, _ in among}}
        vectors = {(ticker, memory.id): memory.vector for ticker, of_ticker in memories.items() for memory in of_ticker}
        if any(len(vector) != len(query) for vector in vectors.values()):
            raise ConfigError("The embedder is no longer the one that made these memories: its vectors' width differs.")
        if store and among:
            # With some to spare, since Chroma breaks ties in no fixed order.
            among = held.enter_context(closing(MemoryStore(store, memories, memories.__getitem__))).nearest(
                query, among, 3 * count
            )
    cosines = {key: round(float(vectors[key] @ query), 6) for key in among}
    return dict(sorted(cosines.items(), key=lambda pair: (-pair[1], pair[0]))[:count])


def _embedded(text: str, manifest: Manifest) -> Vector:
    with ModelSession(manifest.config.without_caps().with_settings({"prompts.folder": None}).models()) as models:
        if change := difference(manifest.models["embeddings"], models.embedder.identity):
            raise ConfigError(f"The embedder is no longer the one that made these memories: {change}.")
        return models.embedder.embed([text])[0]
