import json
import random

import pytest

from memtrader import run_backtest
from tests.datasets import DAYS, news, walk, write_dataset
from tests.hostile import HOSTILE
from tests.models import Scripted, decision, fill

HEADLINES = ["Acme recalls its engines", "Acme wins an award", "Acme hires a chief", "Acme opens a plant"]


@pytest.fixture(scope="session")
def eventful(tmp_path_factory):
    """Thirty days of ACME and BOLT, after two of warm-up. It cites the first memory of each layer that it can, fails
    for ACME on its eighth day, and on its fifth says hostile things about hostile news."""
    folder, asked = tmp_path_factory.mktemp("eventful"), []

    def decide(request):
        is_acme, is_repair = "Stock: ACME" in request.prompt[1].content, "cannot be used" in request.prompt[-1].content
        if is_acme and not is_repair:
            asked.append(request)
        if is_acme and len(asked) == 8:
            return HOSTILE
        parts = request.schema["properties"]
        indexes = {
            layer: min(set(parts[f"{layer}_memory_index"]["enum"]) - {-1}, default=-1)
            for layer in ("short", "reflection")
        }
        action = fill(parts["investment_decision"], random.Random(f"{is_acme}{len(asked)}"))
        return decision(action, HOSTILE if is_acme and len(asked) == 5 else f"Reason {len(asked)}.", **indexes)

    documents = [news(f"{day}T12:00:00Z", f"{HEADLINES[n % 4]}, number {n}") for n, day in enumerate(DAYS[:32])]
    escaped = HOSTILE.replace("<", "&lt;")  # Intake removes markup, and turns this back into the hostile text.
    documents += [documents[2], news(f"{DAYS[4]}T12:01:00Z", escaped)]
    prices = {ticker: walk(DAYS[:32], seed) for seed, ticker in enumerate(["ACME", "BOLT", "SPY"])}
    settings = f'benchmark = "SPY"\n[names]\nBOLT = {json.dumps(HOSTILE)}'
    data = write_dataset(folder / "data", prices, {"ACME": documents}, settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMTRADER_CACHE_DIR", str(folder / "cache"))
        chosen = {
            "backtest.allow_short": True,
            "memory.short.move_at": 55,
            "llm.prompt_price": 1,
            "llm.output_price": 2,
        }
        return run_backtest(
            ["ACME", "BOLT"], data=data, warmup=2, backend=Scripted(decide), settings=chosen, out=folder / "run"
        )
