"""A command with the real local models, beside the last release. Start-up is included.

    python -m benchmarks.local_runs [--only release|today] backtest TICKER... --data DIR --start DATE --end DATE
    python -m benchmarks.local_runs demo

Each has an empty cache. Download the models first, as by running the demo.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.release import cpu_seconds, trees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["release", "today"])
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    with trees() as environments:
        for code in [given.only] if given.only else environments:
            with TemporaryDirectory() as folder:
                environment = environments[code] | {"MEMTRADER_CACHE_DIR": str(Path(folder, "cache"))}
                command = [sys.executable, "-m", "memtrader", *given.command, "--out", str(Path(folder, "run"))]
                began, used = time.perf_counter(), cpu_seconds()
                subprocess.run(command, env=environment, check=True, capture_output=True)
                print(f"{code}: {cpu_seconds() - used:.0f} s of CPU, {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
