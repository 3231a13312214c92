"""Where memtrader keeps what it could get again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("MEMTRADER_CACHE_DIR") or user_cache_path("memtrader"))
