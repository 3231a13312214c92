"""Recall through the real Chroma, against an exact scan that shares no code with it."""

import math
import random
import resource
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from memtrader.memory.bank import MemoryBank
from memtrader.memory.layers import Layer, MemoryConfig
from memtrader.memory.store import MemoryStore
from tests.journals import stored_vectors

WEIGHTS = [(1, 1, 1, 3), (5, 0.1, 0.2, 9), (0.05, 2, 0, 0.3), (0, 0, 1, 0), (1, 0, 0, 1)]
"""The weights of relevance, recency and importance, and that of a lesson's relevance."""


def unit_vectors(seed, count, topics=12):
    """Return half-precision vectors that cluster around a few topics, as those of headlines do."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(topics, 48))[rng.integers(topics, size=count)] + 0.7 * rng.normal(size=(count, 48))
    return list((rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float16).astype(np.float32))


def exact_scan(memories, config, today, queries, situation):
    """Return the ids of each layer's best memories, with their scores."""
    best = {}
    for layer in Layer:
        own, is_lesson, scores = config.layer(layer), layer is Layer.REFLECTION, {}
        probes = np.float64([situation] if is_lesson else queries)
        for memory in (memory for memory in memories if memory.layer is layer):
            scores[memory.id] = (
                (own if is_lesson else config).relevance_weight * min(1, round(max(probes @ memory.vector), 9))
                + config.recency_weight * math.exp((memory.born - today) / own.recency_days)
                + config.importance_weight * memory.importance * own.decay ** (today - memory.since) / 100
            )
        best |= {id_: scores[id_] for id_ in sorted(scores, key=lambda n: (-round(scores[n], 11), n))[: own.top_k]}
    return best


def wrong_recalls(folder, seed, weights, loosen=0.0, days=45, most_a_day=30):
    """Live through random days, and count the recalls that differ from the exact scan. `loosen` spoils the bounds."""
    rng, vectors = random.Random(seed), unit_vectors(seed, 3000)
    layers = {layer.value: {"top_k": rng.randint(1, 4)} for layer in Layer}
    layers["reflection"]["relevance_weight"] = weights[3]
    named = dict(zip(("relevance_weight", "recency_weight", "importance_weight"), weights, strict=False))
    config, wrong, unseen = MemoryConfig(**named, **layers), 0, 0
    bank, others = MemoryBank(config), dict(enumerate(vectors[:150]))

    def search(live, probes, count):
        nonlocal unseen
        found = store.neighbours("ACME", live, probes, count)
        unseen = max(unseen, len(live.keys() - found.ids))
        return found._replace(bounds=[bound - loosen for bound in found.bounds])

    bank.search = search
    with closing(MemoryStore(folder, lambda: {"ACME": bank.vectors, "BOLT": others})) as store:
        for today in range(days):
            bank.advance(today)
            for _ in range(rng.randrange(most_a_day)):
                # A few vectors come again and again, so that ties are common.
                vector, layer = rng.choice(vectors[: rng.choice([3, 3000])]), rng.choice(list(Layer))
                bank.remember(layer, "news", "", vector, age=rng.choice([0, 0, 3]), share=rng.random() >= 0.1)
            for right in (True, True, False):
                bank.give_feedback(rng.sample(sorted(bank.vectors), min(5, len(bank.vectors))), right)
            situation, *queries = rng.sample(vectors, rng.randint(2, 4))
            recalled = {r.id: r.score for r in bank.recall(queries, situation)}
            wrong += recalled != pytest.approx(exact_scan(bank.live, config, today, queries, situation), abs=1e-8)
            documents = [memory for memory in bank.live if memory.layer is not Layer.REFLECTION]
            for query, found in zip(queries, bank.nearest(queries, 8), strict=True):
                best = sorted((min(1, float(memory.vector @ query)) for memory in documents), reverse=True)[:8]
                wrong += [cosine for cosine, _ in found] != pytest.approx(best, abs=1e-5)
    assert {"moved", "forgotten"} <= {event.change for event in bank.take_events()}
    assert unseen > 200, "Most memories must be left to the bound, or this tests nothing."
    return wrong


@pytest.mark.parametrize(("seed", "weights"), list(enumerate(WEIGHTS)))
def test_recall_through_chroma_equals_an_exact_scan(tmp_path, seed, weights):
    assert wrong_recalls(tmp_path / "memory", seed, weights) == 0


def test_recall_is_exact_where_a_few_texts_come_hundreds_of_times(tmp_path):
    assert wrong_recalls(tmp_path / "memory", 7, WEIGHTS[0], days=40, most_a_day=120) == 0


def test_the_exact_scan_notices_a_bound_that_is_too_low(tmp_path):
    assert wrong_recalls(tmp_path / "memory", 0, WEIGHTS[0], loosen=0.3) > 0


def store_of(folder, **live):
    return MemoryStore(folder / "memory", partial(dict, live))


def as_bytes(**live):
    return sorted({vector.tobytes() for own in live.values() for vector in own.values()})


@pytest.fixture
def vectors_by_id():
    return dict(enumerate(unit_vectors(0, 120), start=1))


def test_a_closed_store_holds_each_live_vector_once_bit_for_bit(tmp_path, vectors_by_id, monkeypatch, caplog):
    monkeypatch.setattr("memtrader.memory.store.LARGEST_CALL", 50)
    live = {"A": vectors_by_id, "B": dict.fromkeys((1, 2), -vectors_by_id[9])}
    for _ in range(2):
        store_of(tmp_path, **live).close()
        assert (stored_vectors(tmp_path), caplog.text) == (as_bytes(**live), "")


def test_a_memory_that_is_not_written_yet_is_a_candidate_and_a_forgotten_one_is_not(tmp_path, vectors_by_id):
    query = vectors_by_id[1]
    with closing(store_of(tmp_path, A=vectors_by_id)) as store:
        by_cosine = sorted(vectors_by_id, key=lambda id_: -vectors_by_id[id_] @ query)
        found = store.neighbours("A", vectors_by_id, [query], 5)
        assert found == (set(by_cosine[:5]), [pytest.approx(vectors_by_id[by_cosine[4]] @ query, abs=1e-5)])
        vectors_by_id[500] = -vectors_by_id.pop(1)
        assert store.neighbours("A", vectors_by_id, [query], 5).ids == {*by_cosine[1:5], 500}


def test_a_store_that_differs_from_the_journal_is_brought_in_line(tmp_path, vectors_by_id):
    one, two, three, four = map(vectors_by_id.get, range(1, 5))
    store_of(tmp_path, A={1: one, 2: two, 9: four}, GONE={1: one}).close()
    live = {1: one, 2: -two, 3: three}
    with closing(store_of(tmp_path, A=live)) as store:
        assert store.neighbours("A", live, [-two], 1) == ({2}, [pytest.approx(1, abs=1e-3)])
    assert stored_vectors(tmp_path) == as_bytes(A=live)


def test_a_store_gives_back_the_room_of_its_deleted_vectors(tmp_path, monkeypatch, caplog):
    def size():
        return sum(path.stat().st_size for path in tmp_path.glob("memory/*/data_level0.bin"))

    monkeypatch.setattr("memtrader.memory.store.SPARE_BYTES", 0)
    vectors = unit_vectors(0, 2000)
    store_of(tmp_path, A=dict(enumerate(vectors))).close()
    before, live = size(), dict(enumerate(vectors[:250]))
    store_of(tmp_path, A=live).close()
    assert size() == pytest.approx(before / 8, rel=0.1)
    assert (stored_vectors(tmp_path), caplog.text) == (as_bytes(A=live), "")


def test_a_vector_that_changed_while_the_store_was_closed_is_noticed(tmp_path, caplog):
    live = dict(enumerate(unit_vectors(0, 300)))
    store_of(tmp_path, A=live).close()
    (path,) = tmp_path.glob("memory/*/data_level0.bin")
    path.write_bytes(path.read_bytes().replace(live[7].tobytes(), (-live[7]).tobytes()))
    store_of(tmp_path, A=live).close()
    assert (stored_vectors(tmp_path), "rebuilt from the journal" in caplog.text) == (as_bytes(A=live), True)


@pytest.mark.parametrize("files", ["chroma.sqlite3", "*/header.bin"])
def test_a_damaged_store_is_rebuilt(tmp_path, caplog, files):
    live = dict(enumerate(unit_vectors(0, 1100)))  # Chroma saves only an index that has many vectors.
    store_of(tmp_path, A=live).close()
    (path,) = (tmp_path / "memory").glob(files)
    path.write_bytes(b"garbage")
    store_of(tmp_path, A=live).close()
    assert (stored_vectors(tmp_path), "rebuilt from the journal" in caplog.text) == (as_bytes(A=live), True)


@pytest.mark.slow
@pytest.mark.parametrize("can_be_raised", [True, False])
def test_three_hundred_tickers_are_searched_under_a_limit_of_256_open_files(tmp_path, monkeypatch, can_be_raised):
    if not can_be_raised:
        monkeypatch.setattr("memtrader.memory.store._may_open", lambda _: False)
    vectors = unit_vectors(0, 600)
    live = {f"T{n}": {1: vectors[n], 2: vectors[300 + n]} for n in range(300)}
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        with closing(store_of(tmp_path, **live)) as store:
            found = [store.neighbours(ticker, own, [own[2]], 1).ids for ticker, own in live.items()]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert found == [{2}] * 300


def test_the_stores_files_hold_nothing_of_the_processes_memory(tmp_path):
    secret = b"sk-never-in-a-run-folder"
    live = {f"T{n}": dict(enumerate(unit_vectors(n, 5))) for n in range(8)}
    for _ in range(2):
        with closing(store_of(tmp_path, **live)) as store:
            for ticker, own in live.items():
                # Freed blocks of about an index's size are what Chroma is given next.
                assert all(secret * size for size in range(2000, 9000, 100))
                assert 0 in store.neighbours(ticker, own, [own[0]], 1).ids
            unsaved = [path.read_bytes() for path in tmp_path.glob("memory/*/*.bin") if path.stem != "header"]
            assert (len(unsaved), set(b"".join(unsaved))) == (24, {0})
        assert not any(secret in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        assert stored_vectors(tmp_path) == as_bytes(**live)
