"""A model and an embedder that take no time, for the benchmarks of everything else."""

import json
import os
import random
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from memtrader import Reply, run_backtest
from memtrader.llm.backend import Generation, Scoring
from memtrader.llm.embeddings import Vector


def run_instantly(data: Path, out: Path, **arguments: Any) -> Any:
    """Run a backtest of the whole market, with its cache beside `out`."""
    os.environ["MEMTRADER_CACHE_DIR"] = str(out.parent / "cache")
    with patch("memtrader.llm.session.open_encoder", lambda *_: InstantEncoder()):
        tickers = sorted(path.stem for path in (data / "prices").iterdir())
        return run_backtest(tickers, data=data, warmup=0, out=out, **arguments)


class InstantModel:
    """A model that answers at once. It gives probabilities, so a run takes the default model's `calibrated` path."""

    def identity(self) -> Mapping[str, str]:
        return {"model": "instant"}

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        for request in requests:
            rng = _seeded(request)
            yield Reply(json.dumps(filled(request.schema, rng)) if request.schema else prose(rng), prompt_tokens=1)

    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        for request in requests:
            rng = _seeded(request)
            yield Reply(log_probabilities=tuple(-1 - 3 * rng.random() for _ in request.continuations), prompt_tokens=1)


class InstantEncoder:
    def identity(self) -> Mapping[str, str]:
        return {"model": "instant"}

    def prepare(self) -> None:
        pass

    def encode(self, texts: Sequence[str]) -> list[Vector]:
        return [np.random.default_rng(zlib.crc32(text.encode())).standard_normal(384, np.float32) for text in texts]


def _seeded(request: Generation | Scoring) -> random.Random:
    return random.Random(zlib.crc32(request.prompt[-1].content.encode()))


def filled(schema: Mapping[str, Any], rng: random.Random) -> object:
    if schema["type"] == "object":
        return {key: filled(part, rng) for key, part in schema["properties"].items()}
    if schema["type"] == "array":
        return []
    return rng.choice(schema["enum"]) if "enum" in schema else prose(rng)


def prose(rng: random.Random) -> str:
    return " ".join(
        f"Velquorin's sales rose by {rng.randrange(99)}% in the latest quarter of the year." for _ in range(3)
    )
