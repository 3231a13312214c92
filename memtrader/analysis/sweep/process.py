"""Runs one trial as the command that a user would type, so that whatever befalls it harms no other."""

import json
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomli_w

from memtrader.config import Config
from memtrader.config.changes import MAY_CHANGE
from memtrader.errors import MemtraderError
from memtrader.journal.folder import RunFolder


class Processes:
    """Safe in threads."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[str]] = set()
        self._is_stopped = False
        self._turn = threading.Lock()

    def run(self, config: Config, folder: Path) -> str | None:
        """Starts or resumes the run. Returns what went wrong, if anything did."""
        with TemporaryDirectory() as scratch:
            if folder.exists():
                arguments = ["resume", str(folder), *_set_flags(config.settings())]
            else:
                file = Path(scratch, "config.toml")
                file.write_text(tomli_w.dumps(config.model_dump(mode="json", exclude_none=True)), encoding="utf-8")
                arguments = ["backtest", "--config", str(file), "--out", str(folder)]
            with self._turn:
                if self._is_stopped:
                    return "It was not started."
                # In a session of its own, it gets one signal from `stop` and none from the terminal. If this process is
                # killed, the pipe breaks, and it ends at its next line of progress.
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "memtrader", *arguments, "--json"],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    text=True,
                    errors="replace",
                    start_new_session=True,
                )
                self._running.add(process)
            said = process.communicate()[1]
        with self._turn:
            self._running.discard(process)
        if not process.returncode:
            return None
        cause = said.rpartition("\nError: ")[2].removeprefix("Error: ") if "Error: " in said else ""
        cause = " ".join(cause.partition("To continue:")[0].split())[:500]
        return cause or f"Its process ended with status {process.returncode}."

    def stop(self) -> None:
        with self._turn:
            self._is_stopped = True
            for process in self._running:
                process.terminate()


def is_finished(folder: Path) -> bool:
    try:
        with RunFolder(folder).journal() as journal:
            return journal.last_day() == journal.manifest().config.run.end
    except MemtraderError:
        return False


def _set_flags(settings: Mapping[str, Any]) -> list[str]:
    """The limits and addresses, which may have been changed in the grid since the run stopped."""
    values = {key: settings[key] for key in MAY_CHANGE if key != "run.end"}
    texts = {
        key: value if isinstance(value, str) else "" if value is None else json.dumps(value)
        for key, value in values.items()
    }
    return [f"--set={key}={text}" for key, text in texts.items()]
