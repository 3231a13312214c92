"""How long a user waits for a replay of five tickers over a year, for `log` on that run, and for `--help`.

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
from benchmarks.workload import InstantModel, run_instantly, write_market

REPEATS = 7


def seconds(*arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    compileall.compile_dir(Path(memtrader.__file__).parent, quiet=1)  # As an install does.
    with TemporaryDirectory() as name:
        data, replay = write_market(Path(name, "data"), 5, 250), Path(name, "replay")
        run_instantly(data, Path(name, "first"), backend=InstantModel())
        print(f"replay, with its report: {seconds('benchmarks.waits', data, replay):.1f} s")
        commands = {"--help": ["--help"], "log": ["log", replay], "log --json": ["log", replay, "--json"]}
        for label, arguments in commands.items():
            print(f"{label}: {median(seconds('memtrader', *arguments) for _ in range(REPEATS)):.2f} s")


if __name__ == "__main__":
    if sys.argv[1:]:
        run_instantly(*map(Path, sys.argv[1:]), backend=InstantModel(), settings={"llm.offline": True})
    else:
        main()
