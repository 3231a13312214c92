"""The last release beside today's code, from this clone's history."""

import compileall
import os
import resource
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

RELEASE = "95f705d"
ROOT = Path(__file__).parents[1]


@contextmanager
def trees(with_release: bool = True) -> Iterator[dict[str, dict[str, str]]]:
    """Yield the environment variables with which a process imports each version, by the version's name."""
    with TemporaryDirectory() as folder:
        if with_release:
            archive = subprocess.run(
                ["git", "archive", RELEASE, "memtrader"], cwd=ROOT, check=True, capture_output=True
            )
            subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        roots = {"release": Path(folder), "today": ROOT} if with_release else {"today": ROOT}
        for root in roots.values():
            compileall.compile_dir(root / "memtrader", quiet=1)  # As an install does.
        yield {name: os.environ | {"PYTHONPATH": str(root), "PYTHONSAFEPATH": "1"} for name, root in roots.items()}


def cpu_seconds() -> float:
    """Return the CPU time of all the processes that this one has started and waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
