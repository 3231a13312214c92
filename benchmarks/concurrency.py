"""Twenty tickers against a server on loopback that takes 200 ms a call.

python -m benchmarks.concurrency
"""

import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.instant import run_instantly
from benchmarks.workload import write_market
from tests.servers import Server

TICKERS, DAYS, LATENCY = 20, 4, 0.2


def measure(concurrency: int) -> tuple[float, int]:
    """Return the seconds from the first day's start to the last day's end, and the number of calls."""
    with TemporaryDirectory() as name, closing(Server()) as server:
        server.intercept, marks = lambda _: time.sleep(LATENCY), []
        run_instantly(
            write_market(Path(name, "data"), TICKERS, DAYS),
            Path(name, "run"),
            settings=server.settings | {"llm.concurrency": concurrency, "agent.preset": "classic"},
            progress=lambda _: marks.append(time.perf_counter()),
        )
        return marks[-1] - marks[0], len(server.requests)


if __name__ == "__main__":
    found = {concurrency: measure(concurrency) for concurrency in (1, 8, 16, 32)}
    for concurrency, (taken, calls) in found.items():
        print(f"llm.concurrency {concurrency}: {calls} calls in {taken:.1f} s, {found[1][0] / taken:.1f} times as fast")
