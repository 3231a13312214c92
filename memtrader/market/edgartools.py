"""Sets edgartools up to keep its files in memtrader's cache, and its remarks to itself."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from memtrader.files import cache_folder


@contextmanager
def edgartools() -> Iterator[None]:
    """Import and use the library within this. It makes its folders when it is imported."""
    for name in ("EDGAR_LOCAL_DATA_DIR", "EDGAR_CACHE_DIR"):
        if name not in os.environ:
            (cache_folder() / "edgar").mkdir(parents=True, exist_ok=True)
            os.environ[name] = str(cache_folder() / "edgar")
    for name in ("edgar", "stamina", "httpxthrottlecache"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"):
        yield
