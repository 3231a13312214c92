"""What a run costs apart from its model and embedder, for each ticker and day. Linux only.

    python -m benchmarks.overhead [DAYS...]

Each run has a process and an empty cache of its own. Counting begins with the first day, and ends with the report.
Machines differ severalfold, so the time of a fixed loop is printed too.
"""

import resource
import sys
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.workload import InstantModel, run_instantly, write_market

YARDSTICK = "sum(range(10**6))"


def spent() -> tuple[float, int]:
    """Seconds of CPU and bytes written, in all threads. A page that is written twice counts twice."""
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return time.process_time(), int(counters["wchar"])


def measure(days: int, mode: str) -> tuple[float, ...]:
    with TemporaryDirectory() as name:
        folder, marks = Path(name), []
        run_instantly(
            write_market(folder / "data", 1, days),
            folder / "out" / "run",
            settings={"agent.mode": mode},
            backend=InstantModel(),
            progress=lambda progress: 0 < progress.done < days or marks.append(spent()),
        )
        (began, before), (decided, _), (ended, after) = *marks, spent()
        kept = sum(path.stat().st_size for path in (folder / "out").rglob("*"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    totals = ((ended - began) * 1e3, (ended - decided) * 1e3, (after - before) / 1e3, kept / 1e3)
    return (*(total / days for total in totals), peak / 1e6)


if __name__ == "__main__":
    print(f"{YARDSTICK}: {min(timeit.repeat(YARDSTICK, number=1, repeat=20)) * 1e3:.0f} ms\n")
    print("| mode | days | CPU, ms | of that, scores and report | written, kB | kept, kB | peak memory, MB |")
    print("|---" * 7 + "|")
    for mode in ("calibrated", "generate"):
        for days in list(map(int, sys.argv[1:])) or [250, 2500]:
            with ProcessPoolExecutor(1) as process:
                figures = process.submit(measure, days, mode).result()
            print(f"| `{mode}` | {days} | {' | '.join(f'{n:.0f}' for n in figures)} |")
