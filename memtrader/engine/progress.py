"""Reports a run's progress to a callback, or as a bar in a notebook."""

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
    """Each ticker's action on that day: buy, sell, hold or failed. It is empty in the first report."""


ProgressCallback = Callable[[Progress], None]


@contextmanager
def reporting(progress: ProgressCallback | bool | None) -> Iterator[ProgressCallback]:
    """Yield the callback for a `progress` argument. True draws a bar, and so does None in a notebook."""
    if callable(progress) or not (is_notebook() if progress is None else progress):
        yield progress if callable(progress) else lambda _: None
        return
    # tqdm's notebook bar needs widgets that may not be installed, so the text bar is used.
    from tqdm import tqdm

    with tqdm(unit="day", file=sys.stdout, delay=1e-9, ncols=90) as bar:

        def show(now: Progress) -> None:
            bar.total = now.total
            bar.set_description_str(f"{now.day}{' (warm-up)' if now.warming_up else ''}", refresh=False)
            bar.update(now.done - bar.n)

        yield show


def is_notebook() -> bool:
    """Return whether an IPython kernel is running. A debugger may import IPython too, so an import proves nothing."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
