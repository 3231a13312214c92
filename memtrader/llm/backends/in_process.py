"""The backends for causal language models that run in this process. Weights load at the first request."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from memtrader.llm.backend import Generation, Reply, Scoring
from memtrader.llm.backends.devices import precision
from memtrader.llm.config import LlmConfig
from memtrader.llm.extras import require
from memtrader.llm.hub import revision
from memtrader.llm.providers import split_model

if TYPE_CHECKING:
    from memtrader.llm.backends.local_model import LocalModel
    from memtrader.llm.backends.vllm_engine import VllmEngine


class InProcessBackend(ABC):
    def __init__(self, config: LlmConfig) -> None:
        self._config = config
        self._provider, self._name = split_model(config.model)

    def identity(self) -> Mapping[str, str]:
        return {
            "provider": self._provider,
            "model": self._name,
            "revision": self._revision,
            "dtype": self._config.dtype,
            "temperature": str(self._config.temperature),
            "max_output_tokens": str(self._config.max_output_tokens),
        }

    @abstractmethod
    def prepare(self) -> None:
        """Raise ConfigError now if a package is missing, and not at the first request."""

    @cached_property
    def _revision(self) -> str:
        return revision(self._name, "config.json", self._config.offline)


class _CausalBackend(InProcessBackend):
    def generate(self, requests: Sequence[Generation]) -> Iterable[Reply]:
        return self._model.generate(requests)

    def score(self, requests: Sequence[Scoring]) -> Iterable[Reply]:
        return self._model.score(requests)

    @cached_property
    @abstractmethod
    def _model(self) -> "LocalModel | VllmEngine": ...


class TransformersBackend(_CausalBackend):
    def identity(self) -> Mapping[str, str]:
        return {**super().identity(), "dtype": precision(self._config)}

    def prepare(self) -> None:
        require("local", what=f"Unless --model or --config names a served model, {self._name}")

    @cached_property
    def _model(self) -> "LocalModel":
        from memtrader.llm.backends.local_model import LocalModel

        return LocalModel(self._name, self._config)


class VllmBackend(_CausalBackend):
    def identity(self) -> Mapping[str, str]:
        return {**super().identity(), "options": json.dumps(self._config.options, sort_keys=True)}

    def prepare(self) -> None:
        require("vllm")

    @cached_property
    def _model(self) -> "VllmEngine":
        from memtrader.llm.backends.vllm_engine import VllmEngine

        return VllmEngine(self._name, self._config)
