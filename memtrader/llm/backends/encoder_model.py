"""Loads a Hugging Face encoder, and runs it with torch."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from memtrader.errors import ModelError, first_line
from memtrader.llm.backend import Reply, Scoring
from memtrader.llm.backends.devices import pick_device
from memtrader.llm.backends.local_weights import speed_up
from memtrader.llm.config import LlmConfig

BATCH = 16
LONGEST = 512
"""The most tokens that a model reads if its tokenizer or config states no limit."""


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the progress bars and warnings of transformers, such as its list of unused weights."""
    logging: Any = transformers.utils.logging
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except Exception as error:  # The hub, the file formats and torch each have errors of their own.
        raise ModelError(f"{name} could not be loaded: {first_line(error)}") from error


def load_encoder(name: str, tags_words: bool, **settings: Any) -> tuple[Any, Any]:
    """Return the tokenizer and the model, with a head that tags words or one that classifies whole texts."""
    auto = getattr(transformers, f"AutoModelFor{'Token' if tags_words else 'Sequence'}Classification")
    # Without a prefix space, RoBERTa-style tokenizers join words that are passed as a list.
    spacing = {"add_prefix_space": True} if tags_words else {}
    with loading(name):
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, **spacing)
        model = auto.from_pretrained(name, dtype="float32", **settings)
    if tokenizer.model_max_length > 100_000:
        tokenizer.model_max_length = min(LONGEST, getattr(model.config, "max_position_embeddings", LONGEST))
    return tokenizer, model


def windows(tokenizer: Any, words: Sequence[str]) -> Iterator[tuple[dict[str, Any], dict[int, int]]]:
    """Split words into windows that fit the model. Yield each one's encoding and its words' first token positions."""
    start = 0
    while start < len(words):
        encoded = tokenizer(list(words[start:]), is_split_into_words=True, truncation=True, split_special_tokens=True)
        owners = [(start + word, at) for at, word in enumerate(encoded.word_ids()) if word is not None]
        if not owners:
            return
        yield dict(encoded), dict(reversed(owners))
        start = owners[-1][0] + 1


class EncoderModel:
    def __init__(self, name: str, tags_words: bool, config: LlmConfig) -> None:
        self._tokenizer, self._model = load_encoder(name, tags_words)
        with loading(name):
            speed_up(self._model.to(pick_device(config.device)).eval())
        self._names: dict[int, str] = self._model.config.id2label

    def label(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        texts = [request.prompt[-1].content for request in requests]
        encoded = self._tokenizer(texts, truncation=True, split_special_tokens=True) if texts else {}
        rows = [dict(zip(encoded, values, strict=True)) for values in zip(*encoded.values(), strict=True)]
        places = {name: number for number, name in self._names.items()}
        for request, row, logits in zip(requests, rows, self._logits(rows), strict=True):
            scores = logits.log_softmax(-1)[[places[label] for label in request.continuations]].tolist()
            read = len(row["input_ids"])
            yield Reply("", tuple(scores), truncated=read >= self._tokenizer.model_max_length, prompt_tokens=read)

    def tag(self, sentences: Sequence[Sequence[str]]) -> Iterator[Reply]:
        pieces = [list(windows(self._tokenizer, words)) for words in sentences]
        every = iter(self._logits([row for own in pieces for row, _ in own]))
        for words, own in zip(sentences, pieces, strict=True):
            tags = ["O"] * len(words)  # A word that yields no tokens is not an entity.
            for _, firsts in own:
                best = next(every).argmax(-1).tolist()
                for word, at in firsts.items():
                    tags[word] = self._names[best[at]]
            yield Reply(json.dumps(tags), prompt_tokens=sum(len(row["input_ids"]) for row, _ in own))

    @torch.inference_mode()
    def _logits(self, rows: Sequence[Any]) -> list[torch.Tensor]:
        """Return the logits of each tokenized row. Rows of similar length are batched to minimize padding."""
        order = sorted(range(len(rows)), key=lambda n: len(rows[n]["input_ids"]))
        logits: dict[int, torch.Tensor] = {}
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            padded = self._tokenizer.pad([rows[n] for n in batch], return_tensors="pt", padding_side="right")
            logits |= zip(batch, self._model(**padded.to(self._model.device)).logits.cpu(), strict=True)
        return [logits[n] for n in range(len(rows))]
