"""Gives each run of a sweep its own subprocess, so that a crash in one cannot harm the others."""

import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from memtrader.config import Config
from memtrader.errors import MemtraderError
from memtrader.journal.folder import RunFolder

WORKER = "memtrader.analysis.sweep.worker"


class Processes:
    """Starts and stops the subprocesses of a sweep. It is thread-safe."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._is_stopped = False
        self._lock = threading.Lock()

    def run(self, config: Config, folder: Path) -> str | None:
        """Start or resume a run in a subprocess, and wait for it. Return its error message, or None on success."""
        with TemporaryDirectory() as scratch:
            config_file, problem_file = Path(scratch, "config.json"), Path(scratch, "problem.txt")
            config_file.write_text(config.model_dump_json(), encoding="utf-8")
            with self._lock:
                if self._is_stopped:
                    return "It was not started."
                # A separate session keeps Ctrl-C from reaching the process, so its only signal comes from `stop`.
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", WORKER, config_file, folder, problem_file],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
                self._running.add(process)
            process.communicate()
            with self._lock:
                self._running.discard(process)
            if problem_file.exists():
                return " ".join(problem_file.read_text(encoding="utf-8").split())[:500]
        return f"Its process ended with status {process.returncode}." if process.returncode else None

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for process in self._running:
                process.terminate()


def is_finished(folder: Path) -> bool:
    try:
        with RunFolder(folder).journal() as journal:
            return journal.last_day() == journal.manifest().config.run.end
    except MemtraderError:
        return False
