"""The default backtest and the demo with the real local models, beside release 0.1. Start-up is included.

    python -m benchmarks.local_runs [--only 0.1|today] backtest TICKER... --data DIR --start DATE --end DATE --warmup 0
    python -m benchmarks.local_runs demo
    python -m benchmarks.local_runs --cluster sweep GRID

Each has an empty cache. Download the models first, as by running the demo.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.release import trees


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["0.1", "today"])
    parser.add_argument("--cluster", action="store_true", help="Run a sweep on a local Dask cluster.")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    program = [str(Path(__file__).with_name("on_cluster.py"))] if given.cluster else ["-m", "memtrader"]
    with trees() as environments:
        for code in [given.only] if given.only else environments:
            with TemporaryDirectory() as folder:
                environment = environments[code] | {"MEMTRADER_CACHE_DIR": str(Path(folder, "cache"))}
                command = [sys.executable, *program, *given.command, "--out", str(Path(folder, "run"))]
                began, used = time.perf_counter(), cpu_seconds()
                subprocess.run(command, env=environment, check=True, capture_output=True)
                print(f"{code}: {cpu_seconds() - used:.0f} s of CPU, {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
