"""Trains the policies behind docs/calls-results.md, three seeds each.

python benchmarks/live_calls.py PREPARED OUT
memtrader calls evaluate OUT/* --sentiment-model MODEL
"""

import sys
from pathlib import Path

from processes import run_all

MINILM, DISTILBERT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased"
VARIANTS = {
    "minilm": f"--encoder {MINILM}",
    "distilbert": f"--encoder {DISTILBERT}",
    "minilm-profit": f"--encoder {MINILM} --reward profit",
}

if __name__ == "__main__":
    prepared, out = sys.argv[1:]
    trainings = {
        Path(out, f"{name}-{policy}-{seed}"): [f"--policy={policy}", f"--seed={seed}", *options.split()]
        for name, options in VARIANTS.items()
        for policy in ("transformer", "gru", "mlp")
        for seed in range(3)
    }
    run_all(
        ["calls", "train", prepared, "--out", folder, *options]
        for folder, options in trainings.items()
        if not (folder / "policy.json").exists()
    )
