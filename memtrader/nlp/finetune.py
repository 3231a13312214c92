"""Fine-tunes an encoder with the Trainer of transformers, and keeps the epoch that does best on held-out rows."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import transformers

from memtrader.errors import DataError, ModelError
from memtrader.llm.backends.encoder_model import load_encoder, windows
from memtrader.nlp.metrics import entity_f1, weighted_f1
from memtrader.nlp.recipe import FinetuneRecipe
from memtrader.nlp.tags import spans, tags_of
from memtrader.text.classify import with_context
from memtrader.text.examples import essence
from memtrader.text.items import Item

IGNORED = -100
"""The label of a token that torch leaves out of the loss."""


@dataclass(frozen=True)
class Training:
    training_rows: int
    validation_rows: int
    shortened_rows: int
    metric: str
    validation_scores: list[float]
    """After each epoch."""
    kept_epoch: int
    constant_score: float
    """Of always giving the commonest answer."""


def finetune(
    items: Sequence[Item],
    labels: Sequence[str] | None,
    recipe: FinetuneRecipe,
    folder: Path,
    checkpoints: Path,
    on_cpu: bool,
    progress: Callable[[int, int], None],
) -> Training:
    """Without `labels`, it learns the items' tags. It goes on from the last whole epoch in `checkpoints`."""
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
    trainer: Any = transformers.Trainer(
        model,
        _arguments(recipe, checkpoints, on_cpu),
        None if labels else transformers.DataCollatorForTokenClassification(tokenizer),
        training,
        validation,
        tokenizer,
        compute_metrics=lambda result: {"score": _score(result, names)},
        callbacks=[_Reporter(progress)],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train(resume_from_checkpoint=_last_whole(checkpoints))
    history = [entry for entry in trainer.state.log_history if "eval_score" in entry]
    if not np.isfinite([entry["eval_loss"] for entry in history]).all():
        raise ModelError("The training diverged: its loss is not a number. Lower --learning-rate.")
    trainer.model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    scores = [float(entry["eval_score"]) for entry in history]
    full = sum(len(row["input_ids"]) >= tokenizer.model_max_length for row in (*training, *validation))
    metric = "f1_weighted" if labels else "entity_f1"
    truth = [items[n].answer for n in held_out]
    constant = weighted_f1(truth, [mode(truth)] * len(truth)) if labels else 0.0
    best = scores.index(max(scores)) + 1
    return Training(len(learning), len(held_out), full if labels else 0, metric, scores, best, constant)


def split(items: Sequence[Item], share: float, seed: int) -> tuple[list[int], list[int]]:
    """Copies of a text stay on one side, or the held-out rows would flatter the model."""
    texts = list(dict.fromkeys(essence(item.text) for item in items))
    if len(texts) < 2:
        raise DataError("Fine-tuning needs at least two different texts: one to learn from, and one to hold out.")
    held = set(random.Random(seed).sample(texts, min(len(texts) - 1, max(1, round(share * len(texts))))))
    sides = [essence(item.text) in held for item in items]
    return [n for n, is_held in enumerate(sides) if not is_held], [n for n, is_held in enumerate(sides) if is_held]


def _arguments(recipe: FinetuneRecipe, checkpoints: Path, on_cpu: bool) -> Any:
    return transformers.TrainingArguments(
        output_dir=str(checkpoints),
        num_train_epochs=recipe.epochs,
        learning_rate=recipe.learning_rate,
        weight_decay=recipe.weight_decay,
        per_device_train_batch_size=recipe.batch_size,
        seed=recipe.seed,
        # Batches of like length need far less padding.
        train_sampling_strategy="group_by_length",
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=2,
        load_best_model_at_end=True,
        metric_for_best_model="score",
        use_cpu=on_cpu,
        dataloader_pin_memory=False,
        logging_strategy="no",
        log_level="error",
        disable_tqdm=True,
        report_to="none",
    )


def _last_whole(checkpoints: Path) -> str | None:
    """The Trainer writes its state last."""
    whole = [path.parent for path in checkpoints.glob("checkpoint-*/trainer_state.json")]
    return str(max(whole, key=lambda path: int(path.name.rpartition("-")[2]))) if whole else None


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
        return weighted_f1(truth.tolist(), predicted.tolist())
    rows = [(true[true != IGNORED], guess[true != IGNORED]) for true, guess in zip(truth, predicted, strict=True)]
    return entity_f1([[names[n] for n in true] for true, _ in rows], [[names[n] for n in guess] for _, guess in rows])


class _Reporter(transformers.TrainerCallback):
    def __init__(self, progress: Callable[[int, int], None]) -> None:
        self._progress = progress

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress(state.global_step, state.max_steps)

    on_train_end = on_step_begin
