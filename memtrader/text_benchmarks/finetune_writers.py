"""Fine-tunes the models that write: a causal one with LoRA, and a sequence-to-sequence summarizer."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import peft
import transformers

from memtrader.llm.backends.chat_tokens import ChatTokens
from memtrader.llm.backends.encoder_model import loading
from memtrader.llm.backends.summarizer import load_summarizer
from memtrader.prompts import Templates
from memtrader.text.classify import prompt_for
from memtrader.text.items import Item
from memtrader.text.sentences import opening
from memtrader.text.tasks import Classification, Summarization
from memtrader.text_benchmarks.trainer import IGNORED, Job, Training, split


def finetune_causal(
    items: Sequence[Item], task: Classification | Summarization, templates: Templates, job: Job
) -> Training:
    """It learns from the very prompts that it will get. The adapter is merged, so the folder is a plain model."""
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
    training = _fit(items, row, model, tokenizer, job, sum(opening(i.text, recipe.max_tokens) != i.text for i in items))
    model.merge_and_unload().save_pretrained(job.folder)
    return training


def finetune_summarizer(items: Sequence[Item], job: Job) -> Training:
    transformers.set_seed(job.recipe.seed)
    tokenizer, model = load_summarizer(job.recipe.encoder)
    tokenizer.model_max_length = longest = min(tokenizer.model_max_length, job.recipe.max_tokens)

    def row(item: Item) -> dict[str, list[int]]:
        return dict(tokenizer(item.text, text_target=item.answer, truncation=True, split_special_tokens=True))

    training = _fit(items, row, model, tokenizer, job, sum(len(row(item)["input_ids"]) >= longest for item in items))
    # Beam search alone writes shorter than the texts that it learned, since each further word costs probability.
    lengths = sorted(len(row(item)["labels"]) for item in items)
    model.generation_config.update(min_length=lengths[len(lengths) // 2], max_length=lengths[-1] + 1)
    model.save_pretrained(job.folder)
    return training


def _fit(
    items: Sequence[Item], row: Callable[[Item], Any], model: Any, tokenizer: Any, job: Job, shortened: int
) -> Training:
    learning, held_out = (
        [row(items[n]) for n in part] for part in split(items, job.recipe.validation, job.recipe.seed)
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer)
    losses = job.fit(model, data_collator=collator, train_dataset=learning, eval_dataset=held_out)
    tokenizer.save_pretrained(job.folder)
    return Training(len(learning), len(held_out), shortened, "loss", losses, losses.index(min(losses)) + 1, None)
