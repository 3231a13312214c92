"""One ticker's live memories, and how they are recalled, rewarded and forgotten."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np
from threadpoolctl import ThreadpoolController

from memtrader.llm.embeddings import Vector
from memtrader.memory.index import DocumentIndex
from memtrader.memory.layers import (
    DEEPER,
    MAX_IMPORTANCE,
    NOTE,
    PATTERN,
    Layer,
    Lesson,
    Memory,
    MemoryConfig,
    MovingLayerConfig,
)
from memtrader.memory.regression import Matrix
from memtrader.memory.store import Neighbours

Change = Literal[
    "born",
    "inherited",
    "rewarded",
    "penalized",
    "moved",
    "forgotten",
    "retired",
    "set_aside",
    "superseded",
    "pinned",
    "unpinned",
    "withdrawn",
]
Ranked = list[tuple[float, Memory]]
"""Memories that are near a query, each after its cosine, the nearest first."""
NEIGHBOURS = 24
"""How many nearest neighbours of each query the vector store is asked for."""
MOST_SCANNED = 1500
"""Up to this many memories, comparing a day's documents with all of them is quicker than asking the vector store."""
ROUNDING = 1e-4
"""A margin for the vector store's single precision, so that no memory is ruled out by a rounding error."""


@dataclass(frozen=True)
class MemoryEvent:
    change: Change
    memory: Memory
    """The memory as the change left it."""


@dataclass(frozen=True)
class Recalled:
    """A recalled memory, with its age in trading days, its score, and the three parts of that score."""

    memory: Memory
    age: int
    relevance: float
    recency: float
    importance: float
    score: float
    reserved: bool
    """Whether the memory is one of today's leading documents, which are shown whatever their score."""

    @property
    def id(self) -> int:
        return self.memory.id

    @property
    def text(self) -> str:
        return self.memory.text


class MemoryBank:
    def __init__(
        self, config: MemoryConfig, live: Iterable[Memory] = (), next_id: int = 1, cache_name: str | None = None
    ) -> None:
        """`cache_name` identifies the bank from one process to the next, so that its index is built more quickly."""
        self._config, self._cache_name = config, cache_name
        self._layers = {layer: config.layer(layer) for layer in Layer}
        self._live = {memory.id: memory for memory in sorted(live, key=lambda memory: memory.id)}
        self._next_id = next_id
        self._today = 0
        self._events: list[MemoryEvent] = []
        self.vectors = {id_: memory.vector for id_, memory in self._live.items()}
        """The live memories' vectors, by id."""
        self.search: Callable[[Mapping[int, Vector], Sequence[Vector], int], Neighbours] | None = None
        """The function that searches the vector store. A replay or a dry run has none, and scores every memory."""

    @property
    def live(self) -> list[Memory]:
        return list(self._live.values())

    def __getitem__(self, id_: int) -> Memory:
        return self._live[id_]

    @cached_property
    def index(self) -> DocumentIndex:
        """The index of the live documents. It is built on first use, and kept up to date from then on."""
        return DocumentIndex(self._live.values(), self._cache_name)

    def age(self, memory: Memory) -> int:
        return self._today - memory.born

    def inherited(self, config: MemoryConfig, days_ago: int) -> "MemoryBank":
        """Return a copy for another run, whose first day comes `days_ago` trading days after this run's first day.

        The user's notes and pins belong to this run, and stay behind.
        """
        kept = (memory for memory in self.live if not memory.is_note)
        live = [replace(m, born=m.born - days_ago, since=m.since - days_ago, is_pinned=False) for m in kept]
        return MemoryBank(config, live, max(self._live, default=0) + 1)

    def advance(self, today: int) -> None:
        """Move on to a day, forgetting what has faded by then."""
        self._today = today
        for memory in self.live:
            self._forget_if_faded(memory)

    def remember(
        self,
        layer: Layer,
        kind: str,
        text: str,
        vector: Vector,
        sentiment: str | None = None,
        age: int = 0,
        outcome: float | None = None,
        lesson: Lesson | None = None,
        share: float = 1.0,
    ) -> Memory:
        """Add a memory, with that `share` of its layer's usual importance. With 0, it lasts for its day alone."""
        born = self._today - age
        importance = min(MAX_IMPORTANCE, max(self._config.forget_below, share * self._layers[layer].importance))
        memory = Memory(
            self._next_id, layer, kind, text, sentiment, born, importance, born, vector, True, outcome, lesson
        )
        self._next_id += 1
        return self._record("born", memory)

    def give_feedback(self, cited: Iterable[int], right: bool) -> None:
        """Raise or lower the importance of the cited memories, which may move one deeper or have it forgotten."""
        step = self._config.feedback if right else -self._config.feedback
        for memory in [self._live[id_] for id_ in cited if id_ in self._live]:
            importance = min(MAX_IMPORTANCE, max(0.0, self.importance(memory) + step))
            memory = replace(memory, importance=importance, since=self._today)
            self._record("rewarded" if right else "penalized", memory)
            settings = self._layers[memory.layer]
            if right and isinstance(settings, MovingLayerConfig) and importance >= settings.move_at:
                memory = self._record("moved", replace(memory, layer=DEEPER[memory.layer]))
            self._forget_if_faded(memory)

    def retire(self, pattern: Memory) -> None:
        self._record("retired", replace(pattern, alive=False))

    def supersede(self, memory: Memory) -> None:
        """End a forecast or a part of a report, because a later one has taken its place."""
        if not memory.is_pinned:
            self._record("superseded", replace(memory, alive=False))

    def add_note(self, text: str, vector: Vector) -> int:
        self.pin(id_ := self.remember(Layer.LONG, NOTE, text, vector).id)
        return id_

    def pin(self, id_: int, is_pinned: bool = True) -> None:
        if (memory := self._live.get(id_)) and memory.is_pinned != is_pinned:
            self._record("pinned" if is_pinned else "unpinned", replace(memory, is_pinned=is_pinned))

    def withdraw(self, id_: int) -> None:
        """End a memory on the user's word, if it is still alive."""
        if memory := self._live.get(id_):
            self._record("withdrawn", replace(memory, alive=False))

    def set_aside(self, id_: int) -> None:
        """End a memory because the model's provider refuses every prompt that contains it."""
        self._record("set_aside", replace(self._live[id_], alive=False))

    def recall(
        self,
        queries: Sequence[Vector],
        situation: Vector,
        reserved: Collection[int] = (),
        pinned: Collection[int] = (),
        excluded: Collection[int] = (),
    ) -> list[Recalled]:
        """Return the `reserved` and `pinned` memories, and each layer's top k of the rest, best first.

        A lesson's relevance is its cosine with the whole `situation`. Any other memory's is its best cosine with one of
        the `queries`. Only the vector store's nearest neighbours are scored, and those other memories whose recency
        and importance could still win them a place. So the result is that of scoring every memory.
        """
        probes = [situation, *queries]
        nearest, bounds = set(self._live), [1.0] * len(probes)
        if self.search:
            nearest, bounds = self.search(self.vectors, probes, NEIGHBOURS)
        placed = {*reserved, *pinned, *(memory.id for memory in self._live.values() if memory.is_pinned)}
        recalled = self._scored([m for m in self._live.values() if m.id in placed], probes, reserved)
        unplaced = (m for m in self._live.values() if m.id not in placed and m.id not in excluded)
        others = [memory for memory in unplaced if memory.kind != PATTERN and not memory.is_passage]
        for layer, settings in self._layers.items():
            if not settings.top_k:
                continue
            members = [memory for memory in others if memory.layer is layer]
            best = self._scored([m for m in members if m.id in nearest], probes)[: settings.top_k]
            to_beat = best[-1].score if len(best) == settings.top_k else -math.inf
            bound = (bounds[0] if layer is Layer.REFLECTION else max(bounds[1:])) + ROUNDING
            rivals = [m for m in members if m.id not in nearest and self._score(m, bound)[0] >= to_beat]
            recalled += sorted(best + self._scored(rivals, probes), key=_rank)[: settings.top_k]
        return sorted(recalled, key=_rank)

    def nearest(self, queries: Sequence[Vector], count: int) -> list[Ranked]:
        """Return the `count` nearest memories for each query.

        Lessons are left out. All memories are compared if they are few, or where the vector store's neighbours could
        have missed one.
        """
        search = self.search if len(self._live) > MOST_SCANNED else None
        ids, bounds = search(self.vectors, queries, NEIGHBOURS) if search else (self._live, [])
        found = self._nearest_of(ids, queries, count)
        for n, bound in enumerate(bounds):
            if len(found[n]) < count or bound + ROUNDING >= found[n][-1][0]:
                (found[n],) = self._nearest_of(self._live, queries[n : n + 1], count)
        return found

    def nearest_forecasts(self, queries: Sequence[Vector], count: int) -> list[Ranked]:
        return self._nearest_of(self.index.forecasts, queries, count)

    def importance(self, memory: Memory) -> float:
        return memory.importance * self._layers[memory.layer].decay ** (self._today - memory.since)

    def take_events(self) -> list[MemoryEvent]:
        """Return the changes to memories since the last call, and clear them."""
        events, self._events = self._events, []
        return events

    def _nearest_of(self, ids: Iterable[int], queries: Sequence[Vector], count: int) -> list[Ranked]:
        memories = [m for id_ in sorted(ids) if (m := self._live[id_]).layer is not Layer.REFLECTION]
        return [
            [(float(row[n]), memories[n]) for n in np.argsort(-row, kind="stable")[:count]]
            for row in cosines(memories, queries).T
        ]

    def _scored(
        self, memories: Sequence[Memory], probes: Sequence[Vector], reserved: Collection[int] = ()
    ) -> list[Recalled]:
        """Score memories exactly, and return them best first. `probes` are the situation and then the queries."""
        if not memories:
            return []
        each = cosines(memories, probes)
        best = np.where([m.layer is Layer.REFLECTION for m in memories], each[:, 0], each[:, 1:].max(axis=1))
        scored = []
        for memory, relevance in zip(memories, best.tolist(), strict=True):
            score, recency, importance = self._score(memory, relevance)
            age = self._today - memory.born
            scored.append(Recalled(memory, age, relevance, recency, importance, score, memory.id in reserved))
        return sorted(scored, key=_rank)

    def _score(self, memory: Memory, relevance: float) -> tuple[float, float, float]:
        """Return the memory's score at that relevance, its recency, and its importance on a scale of 1."""
        config, age = self._config, self._today - memory.born
        recency = math.exp(-age / self._layers[memory.layer].recency_days)
        importance = self.importance(memory) / MAX_IMPORTANCE
        weight = (config.reflection if memory.layer is Layer.REFLECTION else config).relevance_weight
        score = weight * relevance + config.recency_weight * recency + config.importance_weight * importance
        return score, recency, importance

    def _forget_if_faded(self, memory: Memory) -> None:
        if memory.kind != PATTERN and not memory.is_pinned and self.importance(memory) < self._config.forget_below:
            self._record("forgotten", replace(memory, alive=False))

    def _record(self, change: Change, memory: Memory) -> Memory:
        self._events.append(MemoryEvent(change, memory))
        if "index" in vars(self) and (change == "born" or not memory.alive):
            (self.index.add if memory.alive else self.index.remove)(memory)
        if memory.alive:
            self._live[memory.id], self.vectors[memory.id] = memory, memory.vector
        else:
            del self._live[memory.id], self.vectors[memory.id]
        return memory


def cosines(memories: Sequence[Memory], queries: Sequence[Vector]) -> Matrix:
    """Return the cosine of each memory, by row, with each query. Rounding keeps equal vectors tied."""
    vectors = np.array([memory.vector for memory in memories], dtype=np.float64).reshape(-1, len(queries[0]))
    with _blas().limit(limits=1):  # Woken threads would spin for longer than the rest of the day takes.
        return np.asarray((vectors @ np.array(queries, dtype=np.float64).T).clip(-1, 1).round(9))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


def _rank(recalled: Recalled) -> tuple[float, int]:
    return -recalled.score, recalled.id
