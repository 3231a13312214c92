"""Runs a command in a process of its own, without the seconds that a new one spends on imports."""

import multiprocessing
import os
import time

from memtrader.cli import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["langchain_openai", "openai.resources", "chromadb", "exchange_calendars", "backtrader"])


def forked(*arguments, **environment):
    process = FORKS.Process(target=_run, args=(list(map(str, arguments)), os.environ | environment), daemon=True)
    process.start()
    return process


def status_of(process):
    process.join(120)
    return process.exitcode


def _run(arguments, environment):
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    main(arguments)
