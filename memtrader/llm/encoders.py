"""The embedding models: a local ONNX model, which needs no torch, or a model hosted by a provider."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from memtrader.errors import ConfigError, ModelError
from memtrader.llm.config import EmbeddingsConfig, LlmConfig
from memtrader.llm.embeddings import Vector
from memtrader.llm.extras import require
from memtrader.llm.hub import model_file, revision
from memtrader.llm.providers import COMPATIBLE, is_served
from memtrader.llm.server import Server
from memtrader.llm.special_tokens import defused_text

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

WEIGHTS = "onnx/model.onnx"
TOKENIZER = "tokenizer.json"
CHARACTERS_PER_TOKEN = 4
TOKENS_TOGETHER = 512
INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
"""The attribute of the tokenizer's output that supplies each input of the ONNX model."""


def open_encoder(config: EmbeddingsConfig, llm: LlmConfig) -> "OnnxEncoder | HostedEncoder":
    if is_served(config.model):
        return HostedEncoder(config, llm.timeout)
    if config.base_url:
        raise ConfigError("embeddings.base_url needs a hosted model: write embeddings.model as openai:NAME.")
    return OnnxEncoder(config, llm.offline)


class OnnxEncoder:
    def __init__(self, config: EmbeddingsConfig, offline: bool = False) -> None:
        self._config = config
        self._offline = offline

    def identity(self) -> Mapping[str, str]:
        return {"model": self._config.model, "revision": self._revision, "max_tokens": str(self._config.max_tokens)}

    def prepare(self) -> None:
        model_file(self._config.model, WEIGHTS, self._offline)

    def encode(self, texts: Sequence[str]) -> list[Vector]:
        """Embed the texts, batching only those of equal length, because padding changes a vector's last digits."""
        tokenizer, session = self._model
        encoded, by_length, vectors = list(map(tokenizer.encode, texts)), defaultdict(list), dict[int, Vector]()
        for n, tokens in enumerate(encoded):
            by_length[len(tokens.ids)].append(n)
        for length, alike in by_length.items():
            size = max(1, TOKENS_TOGETHER // length)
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
        tokenizer, weights = (model_file(self._config.model, name, self._offline) for name in (TOKENIZER, WEIGHTS))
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
        self._server = Server(config, "embeddings", timeout)

    def identity(self) -> Mapping[str, str]:
        server, limit = self._server, str(self._max_tokens)
        return {"model": f"{server.provider}:{server.name}", "address": server.address, "max_tokens": limit}

    def prepare(self) -> None:
        self._server.prepare(lambda: self._model)

    def encode(self, texts: Sequence[str]) -> list[Vector]:
        model, openings = self._model, [defused_text(t[: CHARACTERS_PER_TOKEN * self._max_tokens]) for t in texts]
        try:
            vectors = self._server.request(lambda: model.embed_documents(openings))
            return [np.asarray(vector, dtype=np.float32) for vector in vectors]
        except Exception as error:  # Each provider's library has errors of its own.
            raise self._server.fault(error) from None

    @cached_property
    def _model(self) -> "Embeddings":
        from langchain.embeddings import init_embeddings

        server = self._server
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
