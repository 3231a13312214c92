"""Trains the policies behind docs/calls-results.md, three seeds each.

python benchmarks/live_calls.py PREPARED OUT
memtrader calls evaluate OUT/* --sentiment-model MODEL
"""

import sys
from pathlib import Path

from processes import run_all

MINILM, DISTILBERT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased"
VARIANTS = {"minilm": (MINILM, "shaped"), "distilbert": (DISTILBERT, "shaped"), "minilm-profit": (MINILM, "profit")}

if __name__ == "__main__":
    prepared, out = sys.argv[1:]
    trainings = {
        Path(out, f"{name}-{policy}-{seed}"): [
            "--policy",
            policy,
            "--encoder",
            encoder,
            "--reward",
            reward,
            "--seed",
            seed,
        ]
        for seed in range(3)
        for policy in ("mlp", "gru", "transformer")
        for name, (encoder, reward) in VARIANTS.items()
    }
    run_all(
        ["calls", "train", prepared, "--out", folder, *options]
        for folder, options in trainings.items()
        if not (folder / "policy.json").exists()
    )
