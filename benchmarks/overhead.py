"""What a run costs apart from its model and embedder, beside release 0.1. Linux only.

    python -m benchmarks.overhead [--release] [--preset NAME] [--keep DIR] TICKERSxDAYS...

Each run has a process and an empty cache of its own, and is then replayed from that cache. Counting begins with the
first day, and ends with the report. The figures are for each ticker and day.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.release import trees
from benchmarks.workload import write_market

COLUMNS = ("CPU, ms", "of that, the day loop", "replay, ms", "written, kB", "kept, kB", "loop, MB", "peak, MB")


def measure(environment: dict[str, str], data: Path, folder: Path, settings: dict, replays: bool) -> list[float]:
    def run(name: str) -> dict[str, float]:
        command = [sys.executable, Path(__file__).with_name("instant.py"), data, folder / name, json.dumps(settings)]
        return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)

    first, replay = run("first"), run("replay")["cpu"] if replays else float("nan")
    return [first["cpu"], first["loop"], replay, *(first[key] for key in ("written", "kept", "loop_memory", "memory"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+", metavar="TICKERSxDAYS")
    parser.add_argument("--release", action="store_true", help="Also run release 0.1.")
    parser.add_argument("--preset")
    parser.add_argument("--no-replay", action="store_true")
    parser.add_argument("--keep", type=Path, help="Move today's runs into this folder, as for report_size.py.")
    given = parser.parse_args()
    print(f"| code | tickers | days | {' | '.join(COLUMNS)} |\n{'|---' * (3 + len(COLUMNS))}|")
    for tickers, days in (map(int, size.split("x")) for size in given.sizes):
        with TemporaryDirectory() as name, trees(given.release) as environments:
            data = write_market(Path(name, "data"), tickers, days)
            for code, environment in environments.items():
                settings = {"agent.preset": given.preset} if given.preset and code == "today" else {}
                figures = measure(environment, data, Path(name, code), settings, not given.no_replay)
                print(f"| {code} | {tickers} | {days} | {' | '.join(f'{n:.1f}' for n in figures)} |", flush=True)
            if given.keep:
                shutil.move(Path(name, "today", "first"), given.keep / f"{tickers}x{days}")


if __name__ == "__main__":
    main()
