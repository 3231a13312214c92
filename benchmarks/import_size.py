"""Times `memtrader data import` on invented news, and reads its peak memory.

python benchmarks/import_size.py [ROWS...]
"""

import csv
import json
import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

WORDS = "sales profit chief plant rises falls café “record” quarter demand outlook supplier".split()  # noqa: SIM905
START = datetime(2020, 1, 1, tzinfo=UTC)
FIVE_YEARS = 5 * 365 * 86400
FORMS = {"CSV": "%Y-%m-%dT%H:%M:%SZ", "CSV, US dates": "%m/%d/%Y %I:%M:%S %p GMT", "JSON Lines": "%Y-%m-%dT%H:%M:%SZ"}


def write(path: Path, form: str, rows: int) -> None:
    rng, texts = random.Random(0), [" ".join(random.Random(n).choices(WORDS, k=36)) for n in range(1000)]
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, ["date", "ticker", "headline", "summary"])
        if form != "JSON Lines":
            table.writeheader()
        for n in range(rows):
            when = (START + timedelta(seconds=rng.randrange(FIVE_YEARS))).strftime(FORMS[form])
            row = {
                "date": when,
                "ticker": f"T{n % 50}",
                "headline": f"Story {n}, on demand",
                "summary": texts[n % 1000],
            }
            if form == "JSON Lines":
                file.write(json.dumps(row) + "\n")
            else:
                table.writerow(row)


def main() -> None:
    for form in FORMS:
        for rows in map(int, sys.argv[1:] or [100_000, 1_000_000]):
            with TemporaryDirectory() as folder:
                write(path := Path(folder, "news"), form, rows)
                command = [sys.executable, "-m", "memtrader", "data", "import", path, "--out", Path(folder, "data")]
                began = time.monotonic()
                process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                _, status, usage = os.wait4(process.pid, 0)
                seconds, megabytes = time.monotonic() - began, path.stat().st_size / 2**20
                lines = sum(part.read_bytes().count(b"\n") for part in Path(folder).glob("data/documents/*"))
                if status or lines != rows:
                    sys.exit(f"{form}: {lines} of {rows} rows were imported.")
                took = f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU)"
                print(f"{form}: {rows:,} rows, {megabytes:.0f} MB, {took}, {usage.ru_maxrss / 1024:.0f} MB of memory")


if __name__ == "__main__":
    main()
