"""A tiny language model, trained on one file or the other."""

import json
import math
import random

import pytest
import torch
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from tests.models import SMALL_MODEL
from tests.texts import FILLER, THINGS, write_lines

RNG = random.Random(0)
TEXTS = {side: [" ".join(RNG.choices([*THINGS, *FILLER], k=10)) for _ in range(12)] for side in ("train", "test")}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL.partition(":")[2])
    tokenizer = tokenizer.train_new_from_iterator(TEXTS.values(), vocab_size=400)
    folder, start = tmp_path_factory.mktemp("models"), tokenizer.bos_token_id
    for side, texts in TEXTS.items():
        torch.manual_seed(0)
        ends = {"bos_token_id": start, "eos_token_id": start}
        model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=32, n_layer=1, n_head=2, **ends))
        batch = tokenizer(["\n" + text for text in texts], padding=True, return_tensors="pt")
        optimizer = torch.optim.Adam(model.parameters(), 1e-2)
        for _ in range(60):
            optimizer.zero_grad()
            model(**batch, labels=batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)).loss.backward()
            optimizer.step()
        model.save_pretrained(folder / side)
        tokenizer.save_pretrained(folder / side)
    return folder


def leakage(cli, model, reference, *more):
    files = [write_lines(f"{side}.jsonl", [{"text": text} for text in texts]) for side, texts in TEXTS.items()]
    return cli("text", "leakage", *files, "--model", model, "--reference", reference, *more).out


@pytest.mark.slow
def test_a_model_trained_on_the_test_file_scores_clearly_lower(cli, models):
    cheat = json.loads(leakage(cli, models / "test", models / "train", "--json"))
    (honest,) = cheat["references"]
    assert cheat["dlt_interval"][1] < 0 < honest["dlt_interval"][0]
    assert cheat["suspicious"] is True
    assert "Nothing here suggests a leak" in leakage(cli, models / "train", models / "test")
    assert "only a very large leak" in leakage(cli, models / "train", models / "test", "--sample", 5)


def test_the_score_is_the_difference_of_the_mean_perplexities(cli, models):
    tokenizer, model = AutoTokenizer.from_pretrained(models / "test"), GPT2LMHeadModel.from_pretrained(models / "test")

    def perplexity(text):
        ids = tokenizer("\n" + text, return_tensors="pt")["input_ids"]
        return math.exp(model(ids, labels=ids).loss.item())

    train, test = (sum(map(perplexity, texts)) / len(texts) for texts in TEXTS.values())
    found = json.loads(leakage(cli, models / "test", "none", "--set", "llm.dtype=float32", "--json"))
    assert [found[key] for key in ("train_perplexity", "dlt")] == pytest.approx([train, test - train], rel=1e-4)
    assert found["suspicious"] is None
