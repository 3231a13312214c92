"""One ticker's layered memory, by text."""

from collections.abc import Iterable, Mapping

from memtrader.llm.embeddings import Vector
from memtrader.llm.session import ModelSession
from memtrader.memory.bank import MemoryBank, Recalled
from memtrader.memory.layers import Layer


class LayeredMemory:
    """A day's `memory(ticker)`. It is journalled, so `memtrader memory` and the report show it."""

    def __init__(
        self, ticker: str, pool: Mapping[str, MemoryBank], models: ModelSession, recalled: dict[int, Recalled]
    ) -> None:
        self.bank = pool[ticker]
        """The same memories, by vector."""
        self.pool = pool
        """Every ticker's, to be read only. Each is as its own last decision left it, so none holds the future."""
        self._models, self._recalled = models, recalled

    def remember(self, text: str, layer: str = "short") -> int:
        """Returns its id. The layer is `short`, `middle`, `long` or `reflection`, and sets how fast it fades."""
        if layer not in tuple(Layer):
            raise ValueError(f"a layer is one of {', '.join(Layer)}, not {layer!r:.40}")
        return self.bank.remember(Layer(layer), "note", text, self._vector(text)).id

    def recall(self, query: str) -> list[Recalled]:
        """Each layer's best by relevance, recency and importance, best first. Each has an `id`, `text` and `age`."""
        vector = self._vector(query)
        recalled = self.bank.recall([vector], vector)
        self._recalled.update((memory.id, memory) for memory in recalled)
        return recalled

    def give_feedback(self, ids: Iterable[int], right: bool) -> None:
        """Memories that led to a right call gain importance and may move deeper. Those behind a wrong one lose it."""
        self.bank.give_feedback(ids, right)

    def _vector(self, text: str) -> Vector:
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"a memory or a query is some text, not {text!r:.40}")
        vector = self._models.memory_embedder.embed([text])[0]
        self._models.memory_embedder.check_width(memory.vector for memory in self.bank.live[:1])
        return vector
