"""The size of a run's report, and the time that it takes to build and to open.

    python benchmarks/report_size.py RUN [TIMES]

With TIMES, it measures a copy of the run in which each ticker stands so many times. It needs Chromium on the PATH.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from memtrader import open_run

BY_TICKER = ("bars", "days", "documents", "short_exchanges", "memories", "memory_events", "recalled", "outcomes")
REPEATS = 5


def multiply(journal: Path, times: int) -> None:
    with closing(sqlite3.connect(journal)) as db, db:
        manifest = json.loads(db.execute("SELECT json FROM manifest").fetchone()[0])
        tickers = manifest["config"]["run"]["tickers"]
        for ticker, copy in [(ticker, f"{ticker}{n}") for ticker in tickers for n in range(2, times + 1)]:
            tickers.append(copy)
            for known in (manifest["origin"]["names"], manifest["origin"]["first_days"]):
                known[copy] = known[ticker]
            for table in BY_TICKER:
                swapped = {"ticker": "?1", "id": "id" if table == "memories" else "NULL"}
                columns = ", ".join(swapped.get(c[1], c[1]) for c in db.execute(f"PRAGMA table_info({table})"))
                db.execute(f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE ticker = ?2", (copy, ticker))
        db.execute("UPDATE manifest SET json = ?", (json.dumps(manifest),))


def seconds_to_build(run: Path) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "memtrader", "report", run], check=True, capture_output=True)
    return time.perf_counter() - began


def seconds_to_open(report: Path) -> tuple[float, ...]:
    """Return the seconds from opening the latest day's link until its prompt shows, and until the charts do."""
    last = open_run(report.parent).decisions()[-1]
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page()
        time.sleep(2)  # The browser is still starting, which a user's has long finished.
        began, times = time.perf_counter(), []
        page.goto(f"{report.as_uri()}#day/{last['ticker']}/{last['date']}", wait_until="commit")
        for parts in (["#panel pre", "#memory-list li"], ["#price .point"]):
            page.wait_for_function("parts => parts.every(part => document.querySelector(part))", arg=parts)
            times.append(time.perf_counter() - began)
        return tuple(times)


def main(path: str, times: str = "1") -> None:
    with TemporaryDirectory() as folder:
        run = Path(folder)
        multiply(shutil.copy(Path(path, "journal.sqlite"), run / "journal.sqlite"), int(times))
        built = seconds_to_build(run)
        opened, drawn = map(median, zip(*(seconds_to_open(run / "report.html") for _ in range(REPEATS)), strict=True))
        size, decisions = (run / "report.html").stat().st_size, len(open_run(run).decisions())
    print(f"{decisions} decisions: {size / 1e6:.1f} MB, built in {built:.1f} s")
    print(f"A day and the lists are there in {opened:.1f} s, and the charts in {drawn:.1f} s (medians of {REPEATS})")


if __name__ == "__main__":
    main(*sys.argv[1:])
