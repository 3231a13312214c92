"""Trains the policies behind docs/results/calls.md.

python benchmarks/live_calls.py PREPARED OUT
memtrader calls evaluate OUT/whole/* --sentiment-model MODEL
memtrader calls evaluate OUT/paper/* --sentiment-model MODEL
"""

import sys
from pathlib import Path

from memtrader import train_policy

POLICIES = ("mlp", "gru", "transformer", "recurrent")
VARIANTS = (("whole", "profit"), ("paper", "shaped"))
"""Each an account and a reward."""

if __name__ == "__main__":
    prepared, out = sys.argv[1:]
    for account, reward in VARIANTS:
        for policy in POLICIES:
            if not ((folder := Path(out, account, policy)) / "policy.json").exists():
                train_policy(prepared, out=folder, policy=policy, account=account, reward=reward)
