"""How far a run has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    day: date
    """The day just finished or, in the first report, the day about to begin."""
    warming_up: bool
    actions: dict[str, str]
    """By ticker: buy, sell, hold or failed. Empty in the first report."""


ProgressCallback = Callable[[Progress], None]


@contextmanager
def reporting(progress: ProgressCallback | bool | None) -> Iterator[ProgressCallback]:
    """True draws a bar, and so does None in a notebook."""
    if callable(progress) or not (is_notebook() if progress is None else progress):
        yield progress if callable(progress) else lambda _: None
        return
    # The plain bar, since the notebook's own needs widgets that may not be installed.
    from tqdm import tqdm

    with tqdm(unit="day", file=sys.stdout, delay=1e-9, ncols=90) as bar:

        def show(now: Progress) -> None:
            bar.total = now.total
            bar.set_description_str(f"{now.day}{' (warm-up)' if now.warming_up else ''}", refresh=False)
            bar.update(now.done - bar.n)

        yield show


def is_notebook() -> bool:
    """Having imported a kernel's package is not enough: a debugger or a test runner may have."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
