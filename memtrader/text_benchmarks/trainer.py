"""Runs the Trainer of transformers, and keeps the epoch that does best on held-out rows."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from memtrader.errors import DataError, ModelError
from memtrader.llm.backends.devices import has_bfloat16, pick_device
from memtrader.text.examples import essence
from memtrader.text.items import Item
from memtrader.text_benchmarks.recipe import FinetuneRecipe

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
    constant_score: float | None
    """Of always giving the commonest answer, where that can be scored."""


@dataclass(frozen=True)
class Job:
    recipe: FinetuneRecipe
    folder: Path
    checkpoints: Path
    """It goes on from the last whole epoch there."""
    on_cpu: bool
    progress: Callable[[int, int], None]

    def fit(self, model: Any, **parts: Any) -> list[float]:
        """Leaves the model at its best epoch. Returns each epoch's score or, with no `compute_metrics`, its loss."""
        metric = "score" if "compute_metrics" in parts else "loss"
        trainer: Any = transformers.Trainer(
            model, self._arguments(metric), callbacks=[_Reporter(self.progress)], **parts
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(resume_from_checkpoint=_last_whole(self.checkpoints))
        history = [entry for entry in trainer.state.log_history if "eval_loss" in entry]
        if not np.isfinite([entry["eval_loss"] for entry in history]).all():
            raise ModelError("The training diverged: its loss is not a number. Lower --learning-rate.")
        return [float(entry[f"eval_{metric}"]) for entry in history]

    def _arguments(self, metric: str) -> Any:
        recipe, is_cpu = self.recipe, self.on_cpu or pick_device("auto") == "cpu"
        return transformers.TrainingArguments(
            output_dir=str(self.checkpoints),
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
            metric_for_best_model=metric,
            use_cpu=is_cpu,
            bf16=is_cpu and has_bfloat16(),
            prediction_loss_only=metric == "loss",
            label_names=["labels"],
            dataloader_pin_memory=False,
            logging_strategy="no",
            log_level="error",
            disable_tqdm=True,
            report_to="none",
        )


def split(items: Sequence[Item], share: float, seed: int) -> tuple[list[int], list[int]]:
    """Copies of a text stay on one side, or the held-out rows would flatter the model."""
    texts = list(dict.fromkeys(essence(item.text) for item in items))
    if len(texts) < 2:
        raise DataError("Fine-tuning needs at least two different texts: one to learn from, and one to hold out.")
    held = set(random.Random(seed).sample(texts, min(len(texts) - 1, max(1, round(share * len(texts))))))
    sides = [essence(item.text) in held for item in items]
    return [n for n, is_held in enumerate(sides) if not is_held], [n for n, is_held in enumerate(sides) if is_held]


def _last_whole(checkpoints: Path) -> str | None:
    """The Trainer writes its state last."""
    whole = [path.parent for path in checkpoints.glob("checkpoint-*/trainer_state.json")]
    return str(max(whole, key=lambda path: int(path.name.rpartition("-")[2]))) if whole else None


class _Reporter(transformers.TrainerCallback):
    def __init__(self, progress: Callable[[int, int], None]) -> None:
        self._progress = progress

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress(state.global_step, state.max_steps)

    on_train_end = on_step_begin
