"""Reads the JSON files that the `calls` commands keep."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from memtrader.errors import DataError
from memtrader.tables.files import read_text

Stored = TypeVar("Stored", bound=BaseModel)


def read_stored(path: Path, kind: type[Stored], newest: int, what: str) -> Stored:
    try:
        stored = json.loads(read_text(path))
        if stored["format"] > newest:
            raise DataError(f"{path} was written by a later memtrader, in format {stored['format']}. Upgrade.")
        return kind.model_validate(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))} {problem['msg'].removeprefix('Value error, ')}".strip()
        raise DataError(f"{path} is not {what}, or is damaged: {cause}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise DataError(f"{path} is not {what}, or is damaged.") from None
