"""How long a user waits for `log` on a run of five tickers over a year, and for `--help`.

python -m benchmarks.waits
"""

import compileall
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import memtrader
from benchmarks.instant import InstantModel, run_instantly
from benchmarks.workload import write_market

REPEATS = 7


def seconds(*arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    compileall.compile_dir(Path(memtrader.__file__).parent, quiet=1)  # As an install does.
    with TemporaryDirectory() as name:
        data, run = write_market(Path(name, "data"), 5, 250), Path(name, "run")
        run_instantly(data, run, backend=InstantModel())
        commands = {"--help": ["--help"], "log": ["log", run], "log --json": ["log", run, "--json"]}
        for label, arguments in commands.items():
            print(f"{label}: {median(seconds('memtrader', *arguments) for _ in range(REPEATS)):.2f} s")


if __name__ == "__main__":
    main()
