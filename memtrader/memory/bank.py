"""One agent's live memories."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from memtrader.llm.embeddings import Vector
from memtrader.memory.layers import (
    DEEPER,
    MAX_IMPORTANCE,
    PATTERN,
    Layer,
    Lesson,
    Memory,
    MemoryConfig,
    MovingLayerConfig,
)

Change = Literal["born", "inherited", "rewarded", "penalized", "moved", "forgotten", "retired", "set_aside"]


@dataclass(frozen=True)
class MemoryEvent:
    change: Change
    memory: Memory
    """As the change left it."""


@dataclass(frozen=True)
class Recalled:
    memory: Memory
    age: int
    relevance: float
    recency: float
    importance: float
    score: float
    reserved: bool

    @property
    def id(self) -> int:
        return self.memory.id

    @property
    def text(self) -> str:
        return self.memory.text


class MemoryBank:
    def __init__(self, config: MemoryConfig, live: Iterable[Memory] = (), next_id: int = 1) -> None:
        self._config = config
        self._layers = {layer: config.layer(layer) for layer in Layer}
        self._live = {memory.id: memory for memory in sorted(live, key=lambda memory: memory.id)}
        self._next_id = next_id
        self._today = 0
        self._events: list[MemoryEvent] = []

    @property
    def live(self) -> list[Memory]:
        return list(self._live.values())

    def inherited(self, config: MemoryConfig, days_ago: int) -> "MemoryBank":
        """For another run, whose first day comes so many trading days after this one's."""
        live = [replace(memory, born=memory.born - days_ago, since=memory.since - days_ago) for memory in self.live]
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
        is_fleeting: bool = False,
    ) -> Memory:
        """A fleeting memory starts at the least importance there is, so it lasts for its day alone."""
        born = self._today - age
        importance = self._config.forget_below if is_fleeting else self._layers[layer].importance
        memory = Memory(
            self._next_id, layer, kind, text, sentiment, born, importance, born, vector, True, outcome, lesson
        )
        self._next_id += 1
        return self._record("born", memory)

    def give_feedback(self, cited: Iterable[int], right: bool) -> None:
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

    def set_aside(self, id_: int) -> None:
        """A provider refuses every prompt that holds it."""
        self._record("set_aside", replace(self._live[id_], alive=False))

    def recall(
        self,
        queries: Sequence[Vector],
        situation: Vector,
        reserved: Collection[int] = (),
        pinned: Collection[int] = (),
        excluded: Collection[int] = (),
    ) -> list[Recalled]:
        """The reserved and pinned memories and each layer's exact top k of the rest, best first, ties to the lower id.

        A lesson's relevance is its likeness to the whole `situation`. Any other memory's is its best among `queries`.
        """
        searched = [layer for layer, settings in self._layers.items() if settings.top_k]
        live = [
            m
            for m in self._live.values()
            if m.id in pinned
            or ((m.layer in searched or m.id in reserved) and m.kind != PATTERN and m.id not in excluded)
        ]
        if not live:
            return []
        vectors = np.array([m.vector for m in live], dtype=np.float64)
        # A matrix product would wake BLAS's threads, which then spin for longer than the rest of the day takes.
        cosines = np.einsum("md,qd->mq", vectors, np.array([situation, *queries], dtype=np.float64))
        best = np.where([m.layer is Layer.REFLECTION for m in live], cosines[:, 0], cosines[:, 1:].max(axis=1))
        # Rounding keeps equal vectors tied, wherever their rows fall.
        relevances = best.clip(-1, 1).round(9).tolist()
        scored = [(self._score(m, relevance), m, relevance) for m, relevance in zip(live, relevances, strict=True)]
        room = {layer: self._layers[layer].top_k for layer in Layer}
        recalled = []
        for (score, recency, importance), memory, relevance in sorted(scored, key=lambda s: (-s[0][0], s[1].id)):
            is_reserved = memory.id in reserved
            if (has_place := is_reserved or memory.id in pinned) or room[memory.layer] > 0:
                room[memory.layer] -= not has_place
                age = self._today - memory.born
                recalled.append(Recalled(memory, age, relevance, recency, importance, score, is_reserved))
        return recalled

    def importance(self, memory: Memory) -> float:
        return memory.importance * self._layers[memory.layer].decay ** (self._today - memory.since)

    def take_events(self) -> list[MemoryEvent]:
        """The changes since the last call."""
        events, self._events = self._events, []
        return events

    def _score(self, memory: Memory, relevance: float) -> tuple[float, float, float]:
        """With its recency and importance."""
        config, age = self._config, self._today - memory.born
        recency = math.exp(-age / self._layers[memory.layer].recency_days)
        importance = self.importance(memory) / MAX_IMPORTANCE
        weight = (config.reflection if memory.layer is Layer.REFLECTION else config).relevance_weight
        score = weight * relevance + config.recency_weight * recency + config.importance_weight * importance
        return score, recency, importance

    def _forget_if_faded(self, memory: Memory) -> None:
        if memory.kind != PATTERN and self.importance(memory) < self._config.forget_below:
            self._record("forgotten", replace(memory, alive=False))

    def _record(self, change: Change, memory: Memory) -> Memory:
        self._events.append(MemoryEvent(change, memory))
        if memory.alive:
            self._live[memory.id] = memory
        else:
            del self._live[memory.id]
        return memory
