"""Makes a page's data small. The page unpacks each part when it is first wanted."""

import base64
import gzip
import json
from collections.abc import Iterable


def packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 3, mtime=0)).decode()


def packed_json(value: object) -> str:
    """A day's prompt mostly repeats the last one's, so this is about a tenth of the size."""
    return packed(json.dumps(value, separators=(",", ":")).encode())


def rounded(values: Iterable[float], digits: int = 5) -> list[float | None]:
    return [round(float(value), digits) if value == value else None for value in values]
