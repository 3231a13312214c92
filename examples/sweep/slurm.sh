#!/usr/bin/env bash
#SBATCH --job-name=memtrader-sweep
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=4G
#SBATCH --time=12:00:00
#
# A Dask cluster for the length of one job. Activate an environment with the cluster extra, set your keys, and run:
#     sbatch examples/sweep/slurm.sh GRID_FILE
# If the time runs out, submit it again: finished runs are kept.
#
# Whoever can reach the scheduler's port can run code as you. Use a network that you trust, or Dask's TLS settings.
set -euo pipefail

address="tcp://$(hostname):$((20000 + SLURM_JOB_ID % 10000))"
trap 'kill $(jobs -p)' EXIT
dask scheduler --host "$address" --no-dashboard &

# The cache is SQLite, which is not safe on a network disk, so each node keeps its own.
MEMTRADER_CACHE_DIR="/tmp/memtrader-$USER" OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK" \
    srun dask worker "$address" --nthreads 1 --no-dashboard &

memtrader sweep "$1" --cluster "$address"
