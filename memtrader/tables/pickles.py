"""Loads a pickle of plain data, dates and numbers. Anything else could run code, and is refused."""

import io
import pickle
import pickletools
import struct
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from memtrader.errors import DataError
from memtrader.tables.files import LARGEST_FILE, LARGEST_PIECE, check_size
from memtrader.tables.nested import TOO_DEEP, unpacked_size

_NUMBERS = {"f8": "d", "f4": "f", "f2": "e", "i8": "q", "i4": "i", "i2": "h", "u8": "Q", "u4": "I", "b1": "?"}
# Hashing a tuple that is nested this deeply would overflow the interpreter's stack.
_MOST_TUPLES_IN_A_ROW = 1000


class _NumberType:
    """A safe replacement for NumPy's dtype, which a pickle could use to hold arbitrary objects."""

    def __init__(self, code: str, *_: object) -> None:
        self.code, self.order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"

    def read(self, raw: bytes) -> object:
        if self.code.startswith("U"):
            return raw.decode("utf-32-be" if self.order == ">" else "utf-32-le")
        return struct.unpack(self.order + _NUMBERS[self.code], raw)[0]


_ADMITTED: dict[str, Callable[..., object]] = {
    "datetime.date": date,
    "datetime.datetime": datetime,
    "datetime.timedelta": timedelta,
    "datetime.timezone": timezone,
    "collections.OrderedDict": dict,
    "collections.defaultdict": lambda *_: {},
    "builtins.dict": dict,
    "builtins.list": list,
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # How old protocols write bytes.
    "numpy.dtype": _NumberType,
    "numpy.core.multiarray.scalar": _NumberType.read,
    "numpy._core.multiarray.scalar": _NumberType.read,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module.replace('__builtin__', 'builtins')}.{name}"
        if full_name not in _ADMITTED:
            raise DataError(
                f"holds {full_name[:80]}, which is not plain data. Loading that could run code, so it is refused. "
                "Save the data as CSV, Parquet or JSON."
            )
        # The wrapper protects the real callable, since a pickle can set attributes on whatever it is given.
        return lambda *arguments: _ADMITTED[full_name](*arguments)


def read_pickle(path: Path) -> object:
    check_size(path, LARGEST_PIECE)
    raw = path.read_bytes()
    try:
        _check_steps(raw)
        value = _Unpickler(io.BytesIO(raw)).load()
        if unpacked_size(value) > LARGEST_FILE:
            raise DataError("repeats its parts until it is larger than any file may be.")
    except DataError as error:
        raise DataError(f"{path} {error}") from None
    except RecursionError:
        raise DataError(f"{path} is {TOO_DEEP}.") from None
    except Exception as error:  # Unpickling raises whatever the damage leads to.
        raise DataError(f"{path} is a damaged pickle ({type(error).__name__}: {str(error)[:80]}).") from error
    return value


def _check_steps(raw: bytes) -> None:
    """Scan a pickle's opcodes, and raise if loading it would exhaust the memory or the stack."""
    tuples = 0
    for step, argument, _ in pickletools.genops(raw):
        if step.name.endswith("PUT") and isinstance(argument, int) and argument > len(raw):
            raise ValueError("a reference is out of range")
        if not step.name.endswith(("PUT", "MEMOIZE", "FRAME")):
            tuples = tuples + 1 if step.name.startswith("TUPLE") else 0
        if tuples > _MOST_TUPLES_IN_A_ROW:
            raise RecursionError
