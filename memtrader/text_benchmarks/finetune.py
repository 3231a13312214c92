"""Fine-tunes an encoder, a causal language model or a summarizer, and keeps its best epoch on held-out rows."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import peft
import torch
import transformers

from memtrader.errors import DataError, ModelError
from memtrader.llm.backends.chat_tokens import ChatTokens
from memtrader.llm.backends.devices import has_bfloat16, pick_device
from memtrader.llm.backends.encoder_model import load_encoder, loading, windows
from memtrader.llm.backends.summarizer import load_summarizer
from memtrader.prompts import Templates
from memtrader.text.classify import essence, prompt_for, with_context
from memtrader.text.items import Item
from memtrader.text.sentences import opening
from memtrader.text.tasks import Classification, Summarization
from memtrader.text_benchmarks.entities import spans, tags_of
from memtrader.text_benchmarks.metrics import entity_f1, macro_f1
from memtrader.text_benchmarks.recipe import FinetuneRecipe

IGNORED = -100
"""The label that tells torch to leave a token out of the loss."""


@dataclass(frozen=True)
class Training:
    training_rows: int
    validation_rows: int
    shortened_rows: int
    metric: str
    validation_scores: list[float]
    """The score or loss on the held-out rows after each epoch."""
    kept_epoch: int
    constant_score: float | None
    """The held-out score of always giving the commonest answer. It is None for a model that writes text."""


@dataclass(frozen=True)
class Job:
    recipe: FinetuneRecipe
    folder: Path
    checkpoints: Path
    """The folder of checkpoints. Training resumes from the last complete epoch that is saved there."""
    on_cpu: bool
    progress: Callable[[int, int], None]

    def fit(self, model: Any, **parts: Any) -> list[float]:
        """Train the model and leave it at its best epoch. Return each epoch's `compute_metrics` score, or its loss."""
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
    """Return the indices of the training and the held-out rows. Duplicates stay on one side, to avoid leakage."""
    texts = list(dict.fromkeys(essence(item.text) for item in items))
    if len(texts) < 2:
        raise DataError("Fine-tuning needs at least two different texts: one to learn from, and one to hold out.")
    held = set(random.Random(seed).sample(texts, min(len(texts) - 1, max(1, round(share * len(texts))))))
    sides = [essence(item.text) in held for item in items]
    return [n for n, is_held in enumerate(sides) if not is_held], [n for n, is_held in enumerate(sides) if is_held]


def _last_whole(checkpoints: Path) -> str | None:
    """Return the latest complete checkpoint. The Trainer writes `trainer_state.json` last, so that file marks one."""
    whole = [path.parent for path in checkpoints.glob("checkpoint-*/trainer_state.json")]
    return str(max(whole, key=lambda path: int(path.name.rpartition("-")[2]))) if whole else None


class _Reporter(transformers.TrainerCallback):
    def __init__(self, progress: Callable[[int, int], None]) -> None:
        self._progress = progress

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress(state.global_step, state.max_steps)

    on_train_end = on_step_begin


def finetune_encoder(items: Sequence[Item], labels: Sequence[str] | None, job: Job) -> Training:
    """Fine-tune an encoder to give each text one of `labels` or, if `labels` is None, to tag entities."""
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
    """Return a cross-entropy loss that gives rare labels more weight. The model might otherwise never predict them."""
    shares = torch.bincount(torch.tensor(labels), minlength=count).clamp(min=1) / len(labels)

    def loss(outputs: Any, truth: torch.Tensor, **_: Any) -> torch.Tensor:
        weights = (shares**-power).to(truth.device)
        return torch.nn.functional.cross_entropy(outputs.logits.float(), truth, weights)

    return loss


def _tagged(tokenizer: Any, words: Sequence[str], tags: Sequence[int]) -> list[dict[str, Any]]:
    """Tokenize the words into training rows, in which only the first token of each word carries its tag."""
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


def finetune_causal(
    items: Sequence[Item], task: Classification | Summarization, templates: Templates, job: Job
) -> Training:
    """Fine-tune a chat model with LoRA on the prompts that it will later get, and save it with the adapter merged."""
    name, recipe = job.recipe.encoder, job.recipe
    transformers.set_seed(recipe.seed)
    with loading(name):
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        base: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    tokens = ChatTokens(name, tokenizer)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def row(item: Item) -> dict[str, list[int]]:
        item = replace(item, text=opening(item.text, recipe.max_tokens))
        if isinstance(task, Classification):
            prompt, word = prompt_for(templates, task, item, []), task.labels[item.answer].word or item.answer
            answer = json.dumps({task.key: word}, ensure_ascii=False) if task.template == "classify" else word
        else:
            prompt, answer = templates.prompt(task.name, text=item.text, subject="document"), item.answer
        asked = tokens.of_prompt(prompt)
        said = [*tokenizer.encode(answer, add_special_tokens=False, split_special_tokens=True), tokenizer.eos_token_id]
        return {"input_ids": asked + said, "labels": [IGNORED] * len(asked) + said}

    adapter = peft.LoraConfig(
        task_type="CAUSAL_LM", r=recipe.lora_rank, lora_alpha=2 * recipe.lora_rank, target_modules="all-linear"
    )
    model: Any = peft.get_peft_model(base, adapter)
    training = _fit_writer(
        items, row, model, tokenizer, job, sum(opening(i.text, recipe.max_tokens) != i.text for i in items)
    )
    model.merge_and_unload().save_pretrained(job.folder)
    return training


def finetune_summarizer(items: Sequence[Item], job: Job) -> Training:
    transformers.set_seed(job.recipe.seed)
    tokenizer, model = load_summarizer(job.recipe.encoder)
    tokenizer.model_max_length = longest = min(tokenizer.model_max_length, job.recipe.max_tokens)

    def row(item: Item) -> dict[str, list[int]]:
        return dict(tokenizer(item.text, text_target=item.answer, truncation=True, split_special_tokens=True))

    training = _fit_writer(
        items, row, model, tokenizer, job, sum(len(row(item)["input_ids"]) >= longest for item in items)
    )
    # Beam search favours short outputs, so the training summaries' median length becomes the minimum.
    lengths = sorted(len(row(item)["labels"]) for item in items)
    model.generation_config.update(min_length=lengths[len(lengths) // 2], max_length=lengths[-1] + 1)
    model.save_pretrained(job.folder)
    return training


def _fit_writer(
    items: Sequence[Item], row: Callable[[Item], Any], model: Any, tokenizer: Any, job: Job, shortened: int
) -> Training:
    learning, held_out = (
        [row(items[n]) for n in part] for part in split(items, job.recipe.validation, job.recipe.seed)
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer)
    losses = job.fit(model, data_collator=collator, train_dataset=learning, eval_dataset=held_out)
    tokenizer.save_pretrained(job.folder)
    return Training(len(learning), len(held_out), shortened, "loss", losses, losses.index(min(losses)) + 1, None)
