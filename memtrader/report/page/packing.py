"""Compresses the data that a page embeds. The page decompresses each part when it first needs it."""

import base64
import gzip
import json
from collections.abc import Iterable


def packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 3, mtime=0)).decode()


def packed_json(value: object) -> str:
    """Return a value as gzipped JSON in base64. Prompts repeat from day to day, so they shrink to about a tenth."""
    return packed(json.dumps(value, separators=(",", ":")).encode())


def rounded(values: Iterable[float], digits: int = 5) -> list[float | None]:
    return [round(float(value), digits) if value == value else None for value in values]
