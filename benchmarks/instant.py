"""A backtest with models that take no time. It imports only what release 0.1 has too.

    python benchmarks/instant.py DATA OUT SETTINGS

That prints what the run took for each ticker and day, as JSON.
"""

import json
import os
import random
import resource
import sys
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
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
    session = "memtrader.llm.session" if find_spec("memtrader.llm.session") else "memtrader.runs.equipment"
    with patch(f"{session}.open_encoder", lambda *_: InstantEncoder()):
        tickers = sorted(path.stem for path in (data / "prices").iterdir())
        return run_backtest(tickers, data=data, warmup=0, out=out, **arguments)


class InstantModel:
    """A model that answers at once. It gives probabilities, so a run takes the default model's `calibrated` path."""

    def identity(self) -> Mapping[str, str]:
        return {"model": "instant"}

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        for request in requests:
            rng = _seeded(request)
            yield Reply(json.dumps(_filled(request.schema, rng)) if request.schema else _prose(rng), prompt_tokens=1)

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


def _filled(schema: Mapping[str, Any], rng: random.Random) -> object:
    if schema["type"] == "object":
        return {key: _filled(part, rng) for key, part in schema["properties"].items()}
    return rng.choice(schema["enum"]) if "enum" in schema else _prose(rng)


def _prose(rng: random.Random) -> str:
    return " ".join(
        f"Velquorin's sales rose by {rng.randrange(99)}% in the latest quarter of the year." for _ in range(3)
    )


def spent() -> tuple[float, int, int]:
    """Return the CPU seconds, bytes written and peak memory so far. A page that is written twice counts twice."""
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return time.process_time(), int(counters["wchar"]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main(data: Path, out: Path, settings: dict[str, Any]) -> None:
    marks, days = [], []

    def mark(progress: Any) -> None:
        if progress.done in (0, progress.total):
            marks.append(spent())
            days.append(progress.total)

    run = run_instantly(data, out, settings=settings, backend=InstantModel(), progress=mark)
    (began, before, _), (decided, _, loop_memory), (ended, after, memory) = *marks, spent()
    count, kept = days[0] * len(run.config.run.tickers), sum(path.stat().st_size for path in out.rglob("*"))
    totals = {"cpu": (ended - began) * 1e6, "loop": (decided - began) * 1e6, "written": after - before, "kept": kept}
    figures = {key: total / 1e3 / count for key, total in totals.items()}
    print(json.dumps(figures | {"loop_memory": loop_memory / 1e6, "memory": memory / 1e6}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3]))
