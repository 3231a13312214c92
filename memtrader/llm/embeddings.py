"""Turns texts into unit-length vectors with a local ONNX model or a hosted one, using the cache where it can."""

import hashlib
import json
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from memtrader.errors import ConfigError, ModelError
from memtrader.llm.backend import Reply
from memtrader.llm.cache import Cache, content_key
from memtrader.llm.channel import Channel
from memtrader.llm.config import EmbeddingsConfig, LlmConfig
from memtrader.llm.dispatch import RequestRefusedError
from memtrader.llm.extras import require
from memtrader.llm.hub import model_file, revision
from memtrader.llm.providers import COMPATIBLE, is_served
from memtrader.llm.server import Server
from memtrader.llm.special_tokens import defused_text

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

Vector = NDArray[np.float32]
BATCH = 64
LOCAL_BATCH = 1024
STAND_IN = "(withheld)"
RECENT = 8192
"""The number of recent vectors kept in memory, because an agent embeds most of its texts again within days."""
WEIGHTS = "onnx/model.onnx"
QUICK_WEIGHTS = "onnx/model_quantized.onnx"
"""The default embedder's 8-bit weights. They are twice as quick, and a vector's cosine with the exact one is 0.99."""
TOKENIZER = "tokenizer.json"
CHARACTERS_PER_TOKEN = 4
TOKENS_TOGETHER = 512
INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
"""The attribute of the tokenizer's output that supplies each input of the ONNX model."""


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
    def __init__(
        self, encoder: Encoder, cache: Cache, channel: Channel | None = None, scope: Mapping[str, str] | None = None
    ) -> None:
        """Pass a `channel` only for a hosted encoder. A local one is free, so it is not metered and works offline."""
        self._encoder = encoder
        self._cache = cache
        self._channel = channel
        self.identity = {**encoder.identity(), **(scope or {})}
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


def known_dimensions(identity: Mapping[str, str], cache: Cache) -> int | None:
    """Return the dimension of an embedder's vectors, or None if the cache has no record of it."""
    stored = cache.get(content_key(identity, "dimensions"))
    return int(stored) if stored else None


def open_encoder(config: EmbeddingsConfig, llm: LlmConfig) -> "OnnxEncoder | HostedEncoder":
    if is_served(config.model):
        return HostedEncoder(config, llm.timeout)
    if config.base_url:
        raise ConfigError("embeddings.base_url needs a hosted model: write embeddings.model as openai:NAME.")
    return OnnxEncoder(config, llm.offline)


class OnnxEncoder:
    def __init__(self, config: EmbeddingsConfig, offline: bool = False, weights: str = WEIGHTS) -> None:
        self._config, self._offline, self._weights = config, offline, weights

    def identity(self) -> Mapping[str, str]:
        usual = {"model": self._config.model, "revision": self._revision, "max_tokens": str(self._config.max_tokens)}
        return usual if self._weights == WEIGHTS else usual | {"weights": self._weights}

    def prepare(self) -> None:
        model_file(self._config.model, self._weights, self._offline)

    def encode(self, texts: Sequence[str]) -> list[Vector]:
        """Embed the texts, batching only those of equal length, because padding changes a vector's last digits."""
        tokenizer, session = self._model
        encoded, by_length, vectors = list(map(tokenizer.encode, texts)), defaultdict(list), dict[int, Vector]()
        for n, tokens in enumerate(encoded):
            by_length[len(tokens.ids)].append(n)
        for length, alike in by_length.items():
            # With 8-bit weights, the texts of a batch would share one scale, and so change each other's vectors.
            size = max(1, TOKENS_TOGETHER // length) if self._weights == WEIGHTS else 1
            for places in (alike[start : start + size] for start in range(0, len(alike), size)):
                inputs = {
                    wanted.name: np.array([getattr(encoded[n], INPUTS[wanted.name]) for n in places], dtype=np.int64)
                    for wanted in session.get_inputs()
                }
                vectors |= zip(places, (row.mean(axis=0) for row in session.run(None, inputs)[0]), strict=True)
        return [np.asarray(vectors[n], dtype=np.float32) for n in range(len(texts))]

    @cached_property
    def _revision(self) -> str:
        return revision(self._config.model, TOKENIZER, self._offline)

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        files = (TOKENIZER, self._weights)
        tokenizer, weights = (model_file(self._config.model, name, self._offline) for name in files)
        try:
            return _loaded(tokenizer, weights, self._config.max_tokens, self._revision)
        except Exception as error:  # Both libraries report a damaged file with errors that have no narrower base.
            raise ModelError(f"The embedder {self._config.model} cannot be loaded: {str(error)[:200]}") from error


@lru_cache(maxsize=1)
def _loaded(tokenizer_file: Path, weights: Path, max_tokens: int, _revision: str) -> tuple[Any, Any]:
    """Load the tokenizer and the ONNX session once for all the runs in a process, such as an ablation's."""
    import onnxruntime
    from tokenizers import Tokenizer

    onnxruntime.disable_telemetry_events()
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    options = onnxruntime.SessionOptions()
    # Idle threads that spin would take the cores from a local language model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return tokenizer, onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])


class HostedEncoder:
    def __init__(self, config: EmbeddingsConfig, timeout: float) -> None:
        self._max_tokens = config.max_tokens
        self.server = Server(config, "embeddings", timeout)

    def identity(self) -> Mapping[str, str]:
        server, limit = self.server, str(self._max_tokens)
        return {"model": f"{server.provider}:{server.name}", "address": server.address, "max_tokens": limit}

    def prepare(self) -> None:
        self.server.prepare(lambda: self._model)

    def encode(self, texts: Sequence[str]) -> list[Vector]:
        model, openings = self._model, [defused_text(t[: CHARACTERS_PER_TOKEN * self._max_tokens]) for t in texts]
        try:
            vectors = self.server.request(lambda: model.embed_documents(openings))
            return [np.asarray(vector, dtype=np.float32) for vector in vectors]
        except Exception as error:  # Each provider's library has errors of its own.
            raise self.server.fault(error) from None

    @cached_property
    def _model(self) -> "Embeddings":
        from langchain.embeddings import init_embeddings

        server = self.server
        settings = server.whereabouts()
        provider = "openai" if server.usual.backend == COMPATIBLE else server.provider
        if provider in ("openai", "azure_openai"):
            # With the check on, LangChain downloads a vocabulary and sends tokens that only OpenAI can read.
            settings |= {"check_embedding_ctx_length": False, "timeout": server.timeout, "max_retries": 0}
            settings.setdefault("api_key", "none")
        elif server.provider == "ollama":
            require("ollama")
            settings = {"base_url": server.address, "client_kwargs": server.http_arguments()}
        return init_embeddings(server.name, provider=provider, **settings)
