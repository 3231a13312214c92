"""Embeds a sentence as the mean of its tokens' hidden states, with any Hugging Face encoder."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtrader.earnings_rl.prepared import PreparedCall
from memtrader.errors import ModelError
from memtrader.llm.cache import Cache
from memtrader.llm.embeddings import BATCH, Embedder, Vector
from memtrader.llm.hub import revision
from memtrader.llm.session import OnProgress

LONGEST = 512


class SentenceEncoder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.revision = revision(name, "config.json")

    def identity(self) -> Mapping[str, str]:
        return {"provider": "transformers", "model": self.name, "revision": self.revision}

    def embed(self, calls: Sequence[PreparedCall], progress: OnProgress) -> list[NDArray[np.float32]]:
        """Return each call's sentence embeddings as unit vectors. The model is loaded only on a cache miss."""
        texts, vectors = [step.text for call in calls for step in call.steps], list[Vector]()
        with closing(Cache()) as cache:
            embedder = Embedder(self, cache)
            for start in range(0, len(texts), BATCH):
                progress("embedding sentences", start, len(texts))
                vectors += embedder.embed(texts[start : start + BATCH])
        return np.split(np.stack(vectors), np.cumsum([len(call.steps) for call in calls])[:-1])

    def encode(self, texts: Sequence[str]) -> list[Vector]:
        """Embed the texts one at a time, since in a batch a later sentence would change an earlier one's rounding."""
        import torch

        from memtrader.llm.backends.encoder_model import quietly

        (tokenizer, model), vectors = self._model, []
        longest = min(LONGEST, tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", LONGEST))
        with torch.inference_mode(), quietly():
            for text in texts:
                ids = tokenizer(text, truncation=True, max_length=longest, split_special_tokens=True)["input_ids"]
                try:
                    states = model(input_ids=torch.tensor([ids], device=model.device)).last_hidden_state
                except (ValueError, TypeError, IndexError, RuntimeError, AttributeError) as error:
                    raise ModelError(f"{self.name} does not work as a text encoder: {error}") from error
                vectors.append(states[0].mean(0).cpu().numpy())
        return vectors

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        import transformers

        from memtrader.llm.backends.devices import pick_device
        from memtrader.llm.backends.encoder_model import loading
        from memtrader.llm.backends.local_weights import speed_up

        with loading(self.name):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name)
            model: Any = transformers.AutoModel.from_pretrained(self.name, dtype="float32")
            model = model.get_encoder() if hasattr(model, "decoder") else model
            speed_up(model.to(pick_device("auto")).eval())
        return tokenizer, model
