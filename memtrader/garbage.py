"""Makes Python collect garbage less often, since a run makes millions of objects and very few cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 100_000
"""The number of allocations between collections. Python's own 700 cost a short command a fifth of its time."""


@contextmanager
def collecting_seldom() -> Iterator[None]:
    usual, *older = gc.get_threshold()
    if not 0 < usual < NEW_OBJECTS:  # Collection is off, or a run in another thread has already raised the threshold.
        yield
        return
    gc.set_threshold(NEW_OBJECTS, *older)
    try:
        yield
    finally:
        gc.set_threshold(usual, *older)
