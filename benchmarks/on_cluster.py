"""Runs a sweep on a Dask cluster of its own, with a thread for each core.

python benchmarks/on_cluster.py sweep GRID --out OUT
"""

import os
import subprocess
import sys

from distributed import LocalCluster

if __name__ == "__main__":
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=os.cpu_count(), **local) as cluster:
        command = [sys.executable, "-m", "memtrader", *sys.argv[1:], "--cluster", cluster.scheduler_address]
        subprocess.run(command, check=True)
