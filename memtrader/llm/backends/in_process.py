"""The backends for the language models and encoders that run in this process. Weights load at the first request."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from memtrader.errors import ConfigError, ModelError
from memtrader.llm.backend import Generation, Reply, Scoring
from memtrader.llm.backends.devices import precision
from memtrader.llm.config import LlmConfig
from memtrader.llm.extras import require
from memtrader.llm.hub import model_file, revision
from memtrader.llm.providers import split_model

if TYPE_CHECKING:
    from memtrader.llm.backends.encoder_model import EncoderModel
    from memtrader.llm.backends.local_model import LocalModel
    from memtrader.llm.backends.vllm_engine import VllmEngine

HEADS = {"ForSequenceClassification": "text", "ForTokenClassification": "word"}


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
        if self._config.dtype == "int8":
            raise ConfigError("llm.dtype = int8 is for transformers. Give vLLM a quantized checkpoint instead.")

    @cached_property
    def _model(self) -> "VllmEngine":
        from memtrader.llm.backends.vllm_engine import VllmEngine

        return VllmEngine(self._name, self._config)


class EncoderBackend(InProcessBackend):
    """The backend for a fine-tuned Hugging Face encoder, which reads only the last message of a prompt."""

    def identity(self) -> Mapping[str, str]:
        return {"provider": self._provider, "model": self._name, "revision": self._revision, **self._head}

    def prepare(self) -> None:
        require("local")

    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        """Classify each request's text, and return the log-probabilities of the labels given as continuations."""
        self._expect("text", "classify texts")
        return self._model.label(requests)

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        """Tag entities. Each request holds a JSON list of words, and its reply holds a JSON list of their tags."""
        self._expect("word", "find entities")
        return self._model.tag([json.loads(request.prompt[-1].content) for request in requests])

    def _expect(self, unit: str, job: str) -> None:
        if self._head["labels_each"] != unit:
            raise ConfigError(f"{self._name} gives a label to each {self._head['labels_each']}, so it cannot {job}.")

    @cached_property
    def _head(self) -> dict[str, str]:
        path = model_file(self._name, "config.json", self._config.offline)
        try:
            config = json.loads(path.read_bytes())
            units = [unit for head, unit in HEADS.items() if str(config.get("architectures")).count(head)]
            labels = config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}
            names = "\n".join(labels[number] for number in sorted(labels, key=int))
        except (ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"{path} is damaged ({error}).") from error
        if not units:
            raise ConfigError(
                f"{self._name} is not trained to classify texts or to find entities. Train it with memtrader text "
                f"finetune. If it is a language model, write it as transformers:{self._name}."
            )
        return {"labels_each": units[0], "labels": names}

    @cached_property
    def _model(self) -> "EncoderModel":
        from memtrader.llm.backends.encoder_model import EncoderModel

        return EncoderModel(self._name, self._head["labels_each"] == "word", self._config)
