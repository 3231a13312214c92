"""Runs many small trainings. One core each gets more done than all the cores on one."""

import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor


def run_all(commands: Iterable[Sequence[object]]) -> None:
    """Run memtrader once for each list of arguments, with one process for each core."""

    def run(command: Sequence[object]) -> None:
        arguments = [sys.executable, "-m", "memtrader", *map(str, command)]
        subprocess.run(arguments, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run, commands))
