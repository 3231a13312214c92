"""The interface through which a strategy stores and recalls texts in a ticker's layered memory."""

from collections.abc import Iterable, Mapping

from memtrader.llm.embeddings import Vector
from memtrader.llm.session import ModelSession
from memtrader.memory.bank import MemoryBank, Recalled
from memtrader.memory.layers import Layer


class LayeredMemory:
    """A ticker's memory, from `day.memory(ticker)`. It is journalled, so `memtrader memory` and the report show it."""

    def __init__(
        self, ticker: str, pool: Mapping[str, MemoryBank], models: ModelSession, recalled: dict[int, Recalled]
    ) -> None:
        self.bank = pool[ticker]
        """The underlying store of this ticker's memories, whose methods take vectors instead of texts."""
        self.pool = pool
        """Every ticker's memory bank, for reading only. None holds anything from after its own last decision."""
        self._models, self._recalled = models, recalled

    def remember(self, text: str, layer: str = "short") -> int:
        """Store a text and return its id.

        The layer is `short`, `middle`, `long` or `reflection`, and sets how fast the memory fades.
        """
        if layer not in tuple(Layer):
            raise ValueError(f"a layer is one of {', '.join(Layer)}, not {layer!r:.40}")
        return self.bank.remember(Layer(layer), "note", text, self._vector(text)).id

    def recall(self, query: str) -> list[Recalled]:
        """Return each layer's top memories for the query, by relevance, recency and importance, best first.

        Each memory has an `id`, a `text` and an `age`.
        """
        vector = self._vector(query)
        recalled = self.bank.recall([vector], vector)
        self._recalled.update((memory.id, memory) for memory in recalled)
        return recalled

    def give_feedback(self, ids: Iterable[int], right: bool) -> None:
        """Raise the importance of the memories behind a right call, or lower it after a wrong one.

        A memory that becomes important enough moves to a deeper layer.
        """
        self.bank.give_feedback(ids, right)

    def _vector(self, text: str) -> Vector:
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"a memory or a query is some text, not {text!r:.40}")
        vector = self._models.memory_embedder.embed([text])[0]
        self._models.memory_embedder.check_width(memory.vector for memory in self.bank.live[:1])
        return vector
