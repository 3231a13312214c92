"""Turns texts into unit-length embedding vectors, using the cache where it can."""

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from memtrader.errors import ModelError
from memtrader.llm.backend import Reply
from memtrader.llm.cache import Cache, content_key
from memtrader.llm.channel import Channel
from memtrader.llm.dispatch import RequestRefusedError

Vector = NDArray[np.float32]
BATCH = 64
LOCAL_BATCH = 1024
STAND_IN = "(withheld)"
RECENT = 8192
"""The number of recent vectors kept in memory, because an agent embeds most of its texts again within days."""


class Encoder(Protocol):
    def identity(self) -> Mapping[str, str]: ...

    def encode(self, texts: Sequence[str]) -> Sequence[Vector]:
        """Return a non-zero vector for each text. The vectors need not be normalized."""


@dataclass(frozen=True)
class _Batch:
    texts: Sequence[str]

    @property
    def text(self) -> str:
        return " ".join(self.texts)


class Embedder:
    def __init__(self, encoder: Encoder, cache: Cache, channel: Channel | None = None) -> None:
        """Pass a `channel` only for a hosted encoder. A local one is free, so it is not metered and works offline."""
        self._encoder = encoder
        self._cache = cache
        self._channel = channel
        self.identity = dict(encoder.identity())
        self.is_hosted = channel is not None
        self.refused: set[str] = set()
        """The texts that the server refused to embed. Each gets the vector of the placeholder `STAND_IN`."""
        self._dimensions: int | None = None
        self._is_width_saved = False
        self._recent: OrderedDict[str, Vector] = OrderedDict()
        self._turn = threading.Lock()
        self._key_opening = f'[{json.dumps(self.identity)}, "embedding", '

    def check_width(self, vectors: Iterable[Vector]) -> None:
        """Raise ModelError if a vector's dimension differs from that of any vector seen before."""
        for vector in vectors:
            self._dimensions = self._dimensions or len(vector)
            if len(vector) != self._dimensions:
                raise ModelError(
                    f"The embedder {self.identity['model']} gave a vector of {len(vector)} numbers, and earlier ones "
                    f"of {self._dimensions}. Another model seems to answer under its name. Restore the first, or give "
                    "the new one a name of its own."
                )

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        known = {text: vector for text in texts if (vector := self._recent.get(text)) is not None}
        if others := [text for text in texts if text not in known]:
            known |= zip(others, self._cached_or_encoded(others), strict=True)
            with self._turn:
                self._recent |= known
                while len(self._recent) > RECENT:
                    self._recent.popitem(last=False)
        return [known[text] for text in texts]

    def _cached_or_encoded(self, texts: Sequence[str]) -> list[Vector]:
        keys = {text: self._key(text) for text in texts}
        stored = self._cache.get_many(list(keys.values()))
        missing = [text for text, key in keys.items() if key not in stored]
        one_per_length = {len(value): value for value in stored.values()}.values()
        self.check_width(np.frombuffer(value, dtype=np.float32) for value in one_per_length)
        size = BATCH if self.is_hosted else LOCAL_BATCH
        batches = [_Batch(missing[start : start + size]) for start in range(0, len(missing), size)]

        channel, refused = self._channel or Channel(), list[_Batch]()

        def encode(batches: Sequence[_Batch]) -> Iterator[Reply]:
            for batch in batches:
                try:
                    vectors = self._encoder.encode(batch.texts)
                except RequestRefusedError as error:
                    if batch.texts == [STAND_IN]:
                        raise
                    refused.append(batch)
                    yield Reply(refusal=str(error))
                    continue
                lengths = [np.linalg.norm(vector) for vector in vectors]
                if len(vectors) != len(batch.texts) or not all(0 < length < np.inf for length in lengths):
                    raise ModelError(f"The embedder {self.identity['model']} gave no usable vector for some text.")
                self.check_width(vectors)
                units = zip(batch.texts, vectors, lengths, strict=True)
                entries = {keys[text]: (vector / length).astype(np.float32).tobytes() for text, vector, length in units}
                stored.update(self._cache.put_many(entries | self._unsaved_width()))
                yield Reply()

        while batches:
            refused.clear()
            channel.send("embedding", batches, encode, lambda *_: None)
            if refused and STAND_IN not in keys:  # If the placeholder is refused too, the server refuses everything.
                keys[STAND_IN] = self._key(STAND_IN)
                channel.send("embedding", [_Batch([STAND_IN])], encode, lambda *_: None)
            for text in (batch.texts[0] for batch in refused if len(batch.texts) == 1):
                self.refused.add(text)
                stored[keys[text]] = stored[keys[STAND_IN]]
            halves = ((b.texts[: len(b.texts) // 2], b.texts[len(b.texts) // 2 :]) for b in refused if b.texts[1:])
            batches = [_Batch(half) for pair in halves for half in pair]
        return [np.frombuffer(stored[keys[text]], dtype=np.float32) for text in texts]

    def _key(self, text: str) -> str:
        """Return the same key as `content_key(self.identity, "embedding", text)`, five times faster."""
        return hashlib.sha256(f"{self._key_opening}{json.dumps(text)}]".encode()).hexdigest()

    def _unsaved_width(self) -> dict[str, bytes]:
        was_saved, self._is_width_saved = self._is_width_saved, True
        return {} if was_saved else {content_key(self.identity, "dimensions"): str(self._dimensions).encode()}


def known_dimensions(encoder: Encoder, cache: Cache) -> int | None:
    """Return the dimension of the encoder's vectors, or None if the cache has no record of it."""
    stored = cache.get(content_key(dict(encoder.identity()), "dimensions"))
    return int(stored) if stored else None
