"""The vectors of memories and queries, rounded to half precision.

Half precision moves a cosine by about 0.0001, and takes half the room in the journal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memtrader.llm.embeddings import Embedder, Vector


@dataclass(frozen=True)
class MemoryVectors:
    embedder: Embedder

    def of(self, texts: Sequence[str]) -> list[Vector]:
        return list(map(_rounded, self.embedder.embed(texts)))

    def of_situation(self, leading: Sequence[str]) -> Vector:
        """Return one vector for a day, in which each leading document weighs half as much as the one before."""
        total = np.sum([vector / 2**rank for rank, vector in enumerate(self.of(leading))], axis=0, dtype=np.float32)
        return _rounded(np.asarray(total / np.linalg.norm(total)))


def _rounded(vector: Vector) -> Vector:
    return vector.astype(np.float16).astype(np.float32)
