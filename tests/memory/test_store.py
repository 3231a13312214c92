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


def test_memories_come_back_bit_for_bit(tmp_path, memories):
    with closing(MemoryStore(tmp_path / "memory", {})) as store:
        store.put("A", memories)
        store.put("B", memories[:1])
    with closing(MemoryStore(tmp_path / "memory", {})) as store:
        live = store.memories("A", only_alive=True)
    assert live == [memory for memory in memories if memory.alive]
    assert all(np.array_equal(memory.vector, memories[memory.id - 1].vector) for memory in live)


def test_a_change_to_a_stored_memory_comes_back_with_its_vector(tmp_path, memories):
    moved = replace(memories[0], layer=Layer.MIDDLE, importance=65.1, since=7)
    forgotten = replace(memories[1], alive=False)
    with closing(MemoryStore(tmp_path / "memory", {"A": memories[:1]})) as store:
        store.put("A", memories[1:2])
        store.flush()
        store.put("A", [moved, forgotten, memories[3]])
    with closing(MemoryStore(tmp_path / "memory", {})) as store:
        assert store.memories("A") == [moved, forgotten, memories[3]]
        assert store.memories("A", only_alive=True) == [moved, memories[3]]
        assert store.nearest(forgotten.vector, [("A", 1), ("A", 2), ("A", 4)], 1) == [("A", 2)]


def test_opening_restores_what_is_missing_or_stale_and_drops_what_the_journal_lacks(tmp_path, memories):
    MemoryStore(tmp_path / "memory", {"A": [memories[0], memories[9]]}).close()
    truth = [replace(memories[0], layer=Layer.MIDDLE, importance=70.0), memories[1]]
    with closing(MemoryStore(tmp_path / "memory", {"A": truth})) as store:
        assert store.memories("A") == truth


def test_a_damaged_store_is_rebuilt(tmp_path, memories, caplog):
    MemoryStore(tmp_path / "memory", {"A": memories[:5]}).close()
    (tmp_path / "memory/chroma.sqlite3").write_bytes(b"garbage" * 1000)
    with closing(MemoryStore(tmp_path / "memory", {"A": memories[:5]})) as store:
        assert store.memories("A") == memories[:5]
    assert "rebuilt from the journal" in caplog.text
