"""Fine-tunes an encoder to classify texts or to tag their words."""

from collections.abc import Callable, Sequence
from statistics import mode
from typing import Any

import torch
import transformers

from memtrader.llm.backends.encoder_model import load_encoder, windows
from memtrader.text.classify import with_context
from memtrader.text.items import Item
from memtrader.text_benchmarks.metrics import entity_f1, macro_f1
from memtrader.text_benchmarks.tags import spans, tags_of
from memtrader.text_benchmarks.trainer import IGNORED, Job, Training, split


def finetune(items: Sequence[Item], labels: Sequence[str] | None, job: Job) -> Training:
    """Without `labels`, it learns the items' tags."""
    recipe = job.recipe
    tags = [tags_of(spans(item.tags), len(item.words)) for item in items]
    names = list(labels or sorted({tag for row in tags for tag in row} | {"O"}))
    numbers = {name: number for number, name in enumerate(names)}
    transformers.set_seed(recipe.seed)
    head = {"id2label": dict(enumerate(names)), "label2id": numbers, "ignore_mismatched_sizes": True}
    tokenizer, model = load_encoder(recipe.encoder, not labels, **head)
    tokenizer.model_max_length = min(tokenizer.model_max_length, recipe.max_tokens)

    def rows(places: Sequence[int]) -> list[dict[str, Any]]:
        if not labels:
            return [row for n in places for row in _tagged(tokenizer, items[n].words, [numbers[t] for t in tags[n]])]
        encoded = (tokenizer(with_context(items[n]), truncation=True, split_special_tokens=True) for n in places)
        return [{**row, "labels": numbers[items[n].answer]} for n, row in zip(places, encoded, strict=True)]

    learning, held_out = split(items, recipe.validation, recipe.seed)
    training, validation = rows(learning), rows(held_out)
    scores = job.fit(
        model,
        data_collator=None if labels else transformers.DataCollatorForTokenClassification(tokenizer),
        train_dataset=training,
        eval_dataset=validation,
        processing_class=tokenizer,
        compute_metrics=lambda result: {"score": _score(result, names)},
        compute_loss_func=labels and _balanced_loss([row["labels"] for row in training], len(names), recipe.balance),
    )
    model.save_pretrained(job.folder)
    tokenizer.save_pretrained(job.folder)
    full = sum(len(row["input_ids"]) >= tokenizer.model_max_length for row in (*training, *validation))
    metric = "f1_macro" if labels else "entity_f1"
    truth = [items[n].answer for n in held_out]
    constant = macro_f1(truth, [mode(truth)] * len(truth)) if labels else 0.0
    best = scores.index(max(scores)) + 1
    return Training(len(learning), len(held_out), full if labels else 0, metric, scores, best, constant)


def _balanced_loss(labels: Sequence[int], count: int, power: float) -> Callable[..., torch.Tensor]:
    """Without weights, a rare label may never be answered."""
    shares = torch.bincount(torch.tensor(labels), minlength=count).clamp(min=1) / len(labels)

    def loss(outputs: Any, truth: torch.Tensor, **_: Any) -> torch.Tensor:
        weights = (shares**-power).to(truth.device)
        return torch.nn.functional.cross_entropy(outputs.logits.float(), truth, weights)

    return loss


def _tagged(tokenizer: Any, words: Sequence[str], tags: Sequence[int]) -> list[dict[str, Any]]:
    """A word's tag goes to its first token."""
    rows = []
    for row, firsts in windows(tokenizer, words):
        by_position = {at: tags[word] for word, at in firsts.items()}
        rows.append({**row, "labels": [by_position.get(at, IGNORED) for at in range(len(row["input_ids"]))]})
    return rows


def _score(result: Any, names: Sequence[str]) -> float:
    truth, predicted = result.label_ids, result.predictions.argmax(-1)
    if truth.ndim == 1:
        return macro_f1(truth.tolist(), predicted.tolist())
    rows = [(true[true != IGNORED], guess[true != IGNORED]) for true, guess in zip(truth, predicted, strict=True)]
    return entity_f1([[names[n] for n in true] for true, _ in rows], [[names[n] for n in guess] for _, guess in rows])
