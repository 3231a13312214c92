"""Times the commands on a small input and on one that is ten times as large, to show what grows faster than its work.

    python -m benchmarks.commands

A server on loopback stands for the models, and answers at once. The first column is the CPU time of the whole command
on the small input. The others are for its work alone, in a process that has already imported everything.
"""

import io
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from datetime import date, timedelta
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.overhead import instant_server
from benchmarks.release import cpu_seconds
from benchmarks.workload import write_market
from memtrader.cli import main as memtrader
from tests.live_calls import planted
from tests.texts import labelled, tiny_encoder, write_lines

DAYS, ROWS, CALLS = 25, 100, 3
"""The small input: one ticker's days with 12 news items each, the rows of a text file, and the earnings calls."""


def write_inputs(times: int) -> None:
    write_market(Path("data"), 1, DAYS * times)
    write_lines("train.jsonl", labelled(ROWS * times))
    write_lines("test.jsonl", labelled(ROWS * times, seed=1))
    rng, texts = random.Random(0), [row["text"].capitalize() for row in labelled(ROWS)]
    calls = [
        {"date": str(date(2017, 1, 2) + timedelta(n)), "text": ". ".join(rng.sample(texts, 20)), "close": 2}
        | {"close_3": rng.choice([1, 3])}
        for n in range(20 * times)
    ]
    write_lines("calls.jsonl", calls)
    planted(Path(), 0, count=CALLS * times, sentences=12)
    tiny_encoder("encoder")


def commands(url: str, times: int) -> Iterator[str]:
    model = f"--model openai:instant --set llm.base_url={url}"
    models = f"{model} --set embeddings.model=openai:instant --set embeddings.base_url={url}"
    yield f"data synth --out synthetic --days {10 * DAYS * times}"
    yield "data check data"
    yield "data import data/documents/T0.jsonl data/prices/T0.csv --ticker T0 --out imported"
    yield f"backtest T0 --data data --warmup 0 --out run {models}"
    yield f"backtest T0 --data data --warmup 0 --dry-run {models}"
    yield "backtest T0 --data data --warmup 0 --strategy momentum --out rule"
    last = json.loads(Path("run", "decisions.jsonl").read_text().splitlines()[-1])["date"]
    yield from (f"{name} run" for name in ("resume", "report", "log", "memory", "patterns", "mistakes", "score"))
    yield from (f"{name} run T0 {last}" for name in ("show", "why"))
    yield from ("memory run --search orders", "ask run Why?", "compare run rule", "audit run", "replay run", "trials")
    yield from ("score run/decisions.csv --data data", "sweep run --vary backtest.cost_bps=0,5,10")
    yield "consistency run run --days 3"
    yield f"ablate T0 --data data --warmup 0 --arms today_only --out ablation {models}"
    yield f"memorisation --data data {model}"
    yield from ("daily rule --no-fetch --allow-stale", "orders rule --allow-stale")
    yield f"text classify test.jsonl --task sentiment {model}"
    yield f"text evaluate test.jsonl --task sentiment --train train.jsonl {model}"
    yield from (f"text {name} test.jsonl {model}" for name in ("entities", "summarize"))
    yield "text finetune train.jsonl --model encoder --out tuned --learning-rate 5e-3 --batch-size 8 --epochs 4"
    yield "consistency transform test.jsonl --kind negation"
    yield "consistency forecast calls.jsonl --horizons 3 --model tuned"
    yield f"calls train prepared --out policy --encoder encoder --steps {64 * times} --rollout 64"
    yield "calls evaluate policy --sentiment-model none"


def in_this_process(command: str) -> float:
    began = time.process_time()
    with redirect_stdout(io.StringIO()), redirect_stderr(said := io.StringIO()):
        try:
            memtrader(command.split())
        except SystemExit as stop:
            status = stop.code
    assert not status, f"{command}: {said.getvalue()[-500:]}"
    return time.process_time() - began


def in_its_own_process(command: str) -> float:
    began = cpu_seconds()
    done = subprocess.run([sys.executable, "-m", "memtrader", *command.split()], capture_output=True, text=True)
    assert not done.returncode, f"{command}: {done.stderr[-500:]}"
    return cpu_seconds() - began


def serve(addresses) -> None:
    with instant_server() as url:
        addresses.put(url)
        while True:
            time.sleep(60)


def main() -> None:
    addresses = get_context("spawn").Queue()
    get_context("spawn").Process(target=serve, args=(addresses,), daemon=True).start()
    url, columns = addresses.get(), []
    # The second round only does the imports for those that follow.
    for measure, times in ((in_its_own_process, 1), (in_this_process, 1), (in_this_process, 1), (in_this_process, 10)):
        with TemporaryDirectory() as folder, chdir(folder):
            os.environ |= {"MEMTRADER_CACHE_DIR": f"{folder}/cache", "MEMTRADER_CONFIG_DIR": f"{folder}/config"}
            write_inputs(times)
            columns.append([(command.partition(" --model")[0], measure(command)) for command in commands(url, times)])
    for (command, whole), _, (_, small), (_, large) in zip(*columns, strict=True):
        print(f"| `{command}` | {whole:.1f} | {small:.2f} | {large:.2f} | {large / small:.1f} |")


if __name__ == "__main__":
    main()
