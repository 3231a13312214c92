"""Locates the cache folder, and writes files atomically."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("MEMTRADER_CACHE_DIR") or user_cache_path("memtrader"))


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write a text file atomically, so that a reader sees the old file or the new one, never a partial one."""
    draft = path.with_name(f".{path.name}-{uuid.uuid4().hex[:8]}")
    try:
        with draft.open("w", encoding="utf-8") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_file(path: Path, text: str | Iterable[str]) -> None:
    with replacing(path) as file:
        file.writelines([text] if isinstance(text, str) else text)
