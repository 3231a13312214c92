"""Converts embedding vectors to and from the journal's bytes, using half precision where that loses nothing."""

from collections.abc import Sequence

import numpy as np

from memtrader.llm.embeddings import Vector


def packed(vectors: Sequence[Vector]) -> tuple[bytes, int]:
    """Return the vectors as bytes, and the number of bits (16 or 32) in which each of their numbers is stored."""
    whole = np.array(vectors, dtype="<f4")
    half = whole.astype("<f2")
    return (half.tobytes(), 16) if (half == whole).all() else (whole.tobytes(), 32)


def unpacked(stored: bytes, bits: int) -> Vector:
    return np.frombuffer(stored, dtype=f"<f{bits // 8}").astype(np.float32, copy=False)
