"""Runs a command in a process of its own, without the seconds that a new one spends on imports."""

import multiprocessing
import os
import resource
import signal
import time
from pathlib import Path

from memtrader.cli import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["langchain_openai", "openai.resources", "chromadb", "exchange_calendars", "backtrader"])
OUT, ERR = Path("stdout.txt"), Path("stderr.txt")


def forked(*arguments, largest_file=resource.RLIM_INFINITY, **environment):
    given = (list(map(str, arguments)), os.environ | environment, largest_file)
    process = FORKS.Process(target=_run, args=given, daemon=True)
    process.start()
    return process


def status_of(process):
    process.join(120)
    return process.exitcode


def _run(arguments, environment, largest_file):
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for number, path in enumerate((OUT, ERR), start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    # A shell or nohup may have its jobs ignore these.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    main(arguments)
