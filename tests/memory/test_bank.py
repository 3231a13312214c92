import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrader.memory.bank import MemoryBank
from memtrader.memory.layers import Layer, MemoryConfig

EAST = np.array([1, 0], dtype=np.float32)
# Each layer's default recency constant, first importance and daily decay.
TABLE = {"short": (14, 50, 0.9), "middle": (90, 50, 0.985), "long": (365, 80, 0.992), "reflection": (365, 50, 0.99)}


def bank_with(layer, **config):
    bank = MemoryBank(MemoryConfig(**config))
    bank.remember(layer, "news", "text", EAST)
    return bank


@pytest.mark.parametrize(("layer", "days"), [("short", 21), ("middle", 152), ("long", 345), ("reflection", 229)])
def test_each_layer_lasts_its_lifetime(layer, days):
    bank = bank_with(Layer(layer))
    for day in range(days + 1):
        bank.advance(day)
    assert len(bank.recall([EAST], EAST)) == 1
    bank.advance(days + 1)
    assert bank.recall([EAST], EAST) == []
    assert [event.change for event in bank.take_events()] == ["born", "forgotten"]
    assert (MemoryConfig().would_last(Layer(layer), days), MemoryConfig().would_last(Layer(layer), days + 1)) == (
        True,
        False,
    )


@given(
    memories=st.lists(st.tuples(st.sampled_from(list(Layer)), st.integers(0, 4), st.integers(0, 7)), max_size=60),
    queries=st.lists(st.integers(0, 11), min_size=1, max_size=3),
    weights=st.tuples(*[st.sampled_from([0, 0.5, 1, 2])] * 3),
    top_k=st.integers(0, 5),
)
def test_recall_equals_a_brute_force_ranking(memories, queries, weights, top_k):
    # Few vectors and few ages, so that ties are common.
    vectors = np.random.default_rng(0).normal(size=(12, 384))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    names = ("relevance_weight", "recency_weight", "importance_weight")
    config = MemoryConfig(**dict(zip(names, weights, strict=True)), **{layer: {"top_k": top_k} for layer in TABLE})
    bank, expected = MemoryBank(config), {layer: [] for layer in Layer}
    for id_, (layer, age, vector) in enumerate(memories, start=1):
        bank.remember(layer, "news", "text", vectors[vector], age=5 * age)
        constant, importance, decay = TABLE[layer]
        asked, own = ([11], (3, *weights[1:])) if layer is Layer.REFLECTION else (queries, weights)
        cosine = max(math.fsum(np.float64(vectors[vector]) * np.float64(vectors[query])) for query in asked)
        parts = (min(cosine, 1), math.exp(-5 * age / constant), importance * decay ** (5 * age) / 100)
        expected[layer].append((-sum(w * part for w, part in zip(own, parts, strict=True)), id_))
    recalled = bank.recall([vectors[query] for query in queries], vectors[11])
    for layer in Layer:
        best = sorted(expected[layer])[:top_k]
        assert [r.memory.id for r in recalled if r.memory.layer is layer] == [id_ for _, id_ in best]
        assert [-r.score for r in recalled if r.memory.layer is layer] == pytest.approx([s for s, _ in best], abs=1e-8)


def test_a_reserved_memory_is_recalled_on_top_of_the_best():
    bank = bank_with(Layer.SHORT, short={"top_k": 1})
    bank.remember(Layer.SHORT, "news", "second", EAST)
    bank.remember(Layer.SHORT, "news", "irrelevant", -EAST)
    assert [(r.memory.id, r.reserved) for r in bank.recall([EAST], EAST, reserved=[3])] == [(1, False), (3, True)]


@pytest.mark.parametrize(("right", "importance"), [(True, 45 + 15), (False, 45 - 15)])
def test_feedback_moves_the_decayed_importance_of_cited_memories_only(right, importance):
    bank = bank_with(Layer.SHORT)
    bank.remember(Layer.SHORT, "news", "not cited", EAST)
    bank.advance(1)
    bank.give_feedback([1, 99], right)
    assert [bank.importance(memory) for memory in bank.live] == pytest.approx([importance, 45])


def test_a_rewarded_memory_moves_deeper_and_decays_afresh_keeping_its_id_and_age():
    bank = bank_with(Layer.SHORT)
    for day in (1, 2):
        bank.advance(day)
        bank.give_feedback([1], right=True)
    bank.advance(12)
    (recalled,) = bank.recall([EAST], EAST)
    assert (recalled.memory.id, recalled.memory.layer, recalled.age) == (1, Layer.MIDDLE, 12)
    assert recalled.importance == pytest.approx(((50 * 0.9 + 15) * 0.9 + 15) * 0.985**10 / 100)
    assert recalled.recency == pytest.approx(math.exp(-12 / 90))


@pytest.mark.parametrize(("first", "last"), [("short", "long"), ("reflection", "reflection")])
def test_importance_is_capped_and_moves_end_at_the_long_layer(first, last):
    bank = bank_with(Layer(first))
    for _ in range(10):
        bank.give_feedback([1], right=True)
    assert [(r.memory.layer, r.importance) for r in bank.recall([EAST], EAST)] == [(last, 1.0)]


def test_a_memory_that_keeps_misleading_is_forgotten_and_its_id_is_not_reused():
    bank = bank_with(Layer.SHORT)
    for _ in range(4):
        bank.give_feedback([1], right=False)
    assert bank.live == []
    assert bank.remember(Layer.SHORT, "news", "next", EAST).id == 2
