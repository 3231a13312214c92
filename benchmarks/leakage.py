"""Trains one small model on each of two files, and runs the leakage test on both.

python benchmarks/leakage.py TRAIN TEST OUT
"""

import subprocess
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from memtrader.text.items import FileLayout, read_items
from memtrader.text_benchmarks.evaluation import sample_of

MODEL = "distilbert/distilgpt2"
ROWS = 100
EPOCHS = 2
BATCH = 4


def train(file: str, out: Path) -> None:
    torch.manual_seed(0)
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL).train()
    tokenizer.pad_token = tokenizer.eos_token
    texts = [tokenizer.bos_token + item.text for item in sample_of(read_items(file, None, FileLayout()), ROWS, seed=0)]
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    for start in [*range(0, ROWS, BATCH)] * EPOCHS:
        batch = tokenizer(texts[start : start + BATCH], padding=True, return_tensors="pt")
        optimizer.zero_grad()
        model(**batch, labels=batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)).loss.backward()
        optimizer.step()
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)


if __name__ == "__main__":
    *files, folder = sys.argv[1:]
    for file, name in zip(files, ("trained-on-train", "trained-on-test"), strict=True):
        train(file, Path(folder, name))
        options = ["--model", str(Path(folder, name)), "--sample", str(ROWS)]
        subprocess.run([sys.executable, "-m", "memtrader", "text", "leakage", *files, *options], check=True)
