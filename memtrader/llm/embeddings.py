"""Sentence embeddings through the ONNX runtime, so that the core install needs no torch."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtrader.llm.cache import Cache, content_key
from memtrader.llm.config import EmbeddingsConfig
from memtrader.llm.hub import model_file, revision

Vector = NDArray[np.float32]
WEIGHTS = "onnx/model.onnx"


class Embedder:
    def __init__(self, config: EmbeddingsConfig, cache: Cache) -> None:
        self._config = config
        self._cache = cache
        self.identity = {
            "model": config.model,
            "revision": revision(config.model, WEIGHTS),
            "max_tokens": str(config.max_tokens),
        }

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Unit vectors. Each text is run alone, because padding in a batch moves a vector's last digits."""
        vectors = []
        for text in texts:
            key = content_key(self.identity, "embedding", text)
            if (stored := self._cache.get(key)) is None:
                stored = self._compute(text).tobytes()
                self._cache.put(key, stored)
            vectors.append(np.frombuffer(stored, dtype=np.float32))
        return vectors

    def _compute(self, text: str) -> Vector:
        tokenizer, session = self._model
        encoded = tokenizer.encode(text)
        given = {"input_ids": encoded.ids, "attention_mask": encoded.attention_mask, "token_type_ids": encoded.type_ids}
        inputs = {wanted.name: np.array([given[wanted.name]], dtype=np.int64) for wanted in session.get_inputs()}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), dtype=np.float32)

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        tokenizer = Tokenizer.from_file(str(model_file(self._config.model, "tokenizer.json")))
        tokenizer.no_padding()
        tokenizer.enable_truncation(self._config.max_tokens)
        options = onnxruntime.SessionOptions()
        # Idle threads that spin would take the cores from a local language model.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        weights = str(model_file(self._config.model, WEIGHTS))
        return tokenizer, onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
