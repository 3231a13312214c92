"""The vectors that memory works with, once intake is done."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memtrader.llm.embeddings import Embedder, Vector


@dataclass(frozen=True)
class MemoryVectors:
    embedder: Embedder
    is_halved: bool
    """Half precision moves a cosine by about 0.0001, and takes half the room in the journal."""

    def of(self, texts: Sequence[str]) -> list[Vector]:
        return self._rounded(self.embedder.embed(texts))

    def of_situation(self, leading: Sequence[str]) -> Vector:
        """A day as one vector, in which each of its leading documents weighs half as much as the one before."""
        total = np.sum([vector / 2**rank for rank, vector in enumerate(self.of(leading))], axis=0, dtype=np.float32)
        return self._rounded([np.asarray(total / np.linalg.norm(total), dtype=np.float32)])[0]

    def _rounded(self, vectors: list[Vector]) -> list[Vector]:
        return [vector.astype(np.float16).astype(np.float32) for vector in vectors] if self.is_halved else vectors
