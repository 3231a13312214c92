"""What a very long annual report costs to take in, and whether a day's cost grows with the run. Linux only.

python -m benchmarks.long_report CHARACTERS DAYS

One ticker gets the report before its first day, and 12 invented news items a day. The embedder is the real one, the
cache is empty, and the model answers at once.
"""

import json
import os
import random
import resource
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.reading import Holder
from benchmarks.workload import write_market
from memtrader import run_backtest
from memtrader.market.episodes.filler import report_sentences

STRETCH = 100


def report_of(characters: int) -> str:
    """Join the filler's sentences in pairs, which makes them all distinct and as long as a real filing's."""
    rng, sentences, size = random.Random(0), [], 0
    while size < characters:
        own = report_sentences(rng)
        for one, other in zip(own[::2], own[1::2], strict=False):
            sentences.append(f"{one[:-1]}, and {other[0].lower()}{other[1:]}")
            size += len(sentences[-1]) + 1
    return " ".join(sentences)[:characters]


def main() -> None:
    characters, days = map(int, sys.argv[1:])
    with TemporaryDirectory() as name:
        os.environ["MEMTRADER_CACHE_DIR"] = str(Path(name, "cache"))
        data = write_market(Path(name, "data"), 1, days)
        (path,) = (data / "documents").iterdir()
        news = [row for row in map(json.loads, path.read_text().splitlines()) if row.get("kind", "news") == "news"]
        first = min(row["published_at"] for row in news)
        report = [{"published_at": first, "kind": "10-K", "text": report_of(characters)}] if characters else []
        path.write_text("".join(json.dumps(row) + "\n" for row in report + news))
        marks, settings = [], {"agent.preset": "compact", "agent.read_links": False}
        arguments = {"backend": Holder(), "settings": settings, "warmup": 0, "out": Path(name, "run")}
        run = run_backtest(path.stem, data=data, progress=lambda _: marks.append(time.process_time()), **arguments)
        costs = [after - before for before, after in pairwise(marks)]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        size = sum(file.stat().st_size for file in run.path.rglob("*")) / 2**20
        print(f"The first five days took {sum(costs[:5]):.0f} s.")
        print(f"Memory peaked at {peak:.0f} MB, and the run's folder has {size:.0f} MB.")
        for start in range(5, len(costs), STRETCH):
            print(f"From day {start}: {1000 * fmean(costs[start : start + STRETCH]):.0f} ms a day")


if __name__ == "__main__":
    main()
