"""A Hugging Face causal language model in this process."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from memtrader.errors import ConfigError
from memtrader.llm.backend import Generation, Reply, Scoring
from memtrader.llm.config import LlmConfig
from memtrader.llm.hub import revision

if TYPE_CHECKING:
    from memtrader.llm.backends.local_model import LocalModel


class TransformersBackend:
    def __init__(self, name: str, config: LlmConfig) -> None:
        if not all(map(find_spec, ("torch", "transformers", "llguidance"))):
            raise ConfigError('Local models need the "local" extra. In a clone, run: pip install ".[local]"')
        self._name = name
        self._config = config

    def identity(self) -> Mapping[str, str]:
        return {
            "provider": "transformers",
            "model": self._name,
            "revision": self._revision,
            "dtype": self._config.dtype,
            "temperature": str(self._config.temperature),
            "max_output_tokens": str(self._config.max_output_tokens),
        }

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        return map(self._model.generate, requests)

    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        return map(self._model.score, requests)

    @cached_property
    def _revision(self) -> str:
        return revision(self._name, "config.json")

    @cached_property
    def _model(self) -> "LocalModel":
        from memtrader.llm.backends.local_model import LocalModel

        return LocalModel(self._name, self._config)
