from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from memtrader.memory.layers import Layer, Memory
from memtrader.memory.store import MemoryStore


@pytest.fixture
def memories():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(1100, 384)).astype(np.float32)
    return [
        Memory(n, Layer.SHORT, "news", f"text {n}", None, -n, 50 * rng.random(), n, v / np.linalg.norm(v), n % 3 > 0)
        for n, v in enumerate(vectors, start=1)
    ]


def opened(folder, **truth):
    return MemoryStore(folder / "memory", truth, truth.get)


def test_memories_come_back_bit_for_bit(tmp_path, memories):
    opened(tmp_path, A=memories, B=memories[:1]).close()
    with closing(opened(tmp_path)) as store:
        stored = store.memories("A")
    assert stored == memories
    assert all(np.array_equal(memory.vector, memories[memory.id - 1].vector) for memory in stored)


def test_a_change_to_a_stored_memory_comes_back_with_its_vector(tmp_path, memories):
    moved = replace(memories[0], layer=Layer.MIDDLE, importance=65.1, since=7)
    forgotten = replace(memories[1], alive=False)
    opened(tmp_path, A=memories[:2]).close()
    with closing(opened(tmp_path, A=[moved, forgotten, memories[3]])) as store:
        assert store.memories("A") == [moved, forgotten, memories[3]]
        assert store.nearest(forgotten.vector, [("A", 1), ("A", 2), ("A", 4)], 1) == [("A", 2)]


def test_opening_restores_what_is_missing_or_stale_and_drops_what_the_journal_lacks(tmp_path, memories):
    opened(tmp_path, A=[memories[0], memories[9]]).close()
    truth = [replace(memories[0], layer=Layer.MIDDLE, importance=70.0), memories[1]]
    with closing(opened(tmp_path, A=truth)) as store:
        assert store.memories("A") == truth


def test_a_damaged_store_is_rebuilt(tmp_path, memories, caplog):
    opened(tmp_path, A=memories[:5]).close()
    (tmp_path / "memory/chroma.sqlite3").write_bytes(b"garbage" * 1000)
    with closing(opened(tmp_path, A=memories[:5])) as store:
        assert store.memories("A") == memories[:5]
    assert "rebuilt from the journal" in caplog.text
