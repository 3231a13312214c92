"""The types for a value in a file and its location, which let errors name the file and line."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from memtrader.errors import DataError

MISSING = {"", "-", "--", "na", "n/a", "#n/a", "nan", "nat", "null", "none"}


class Place(NamedTuple):
    path: Path
    number: int
    unit: str = "line"
    """The thing that `number` counts: `line`, or `row` in a workbook or Parquet file, or `item` in nested data."""

    def __str__(self) -> str:
        return f"{self.path}, {self.unit} {self.number}"

    def error(self, cause: str) -> DataError:
        error = PlacedError(f"{self}: {cause}")
        error.place = self
        return error


class PlacedError(DataError):
    place: Place


class Cell(NamedTuple):
    place: Place
    value: object

    @property
    def text(self) -> str:
        return text_of(self.value)

    @property
    def missing(self) -> bool:
        return self.text.casefold() in MISSING

    def error(self, cause: str) -> DataError:
        return self.place.error(cause)


Record = Mapping[str, Any]
Row = tuple[Place, Record]


def text_of(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list):
        return "\n".join(map(text_of, value)).strip()
    # pandas writes a missing value as NaN, which is not equal to itself.
    return "" if value is None or value != value else str(value)


def counted(places: Sequence[Place], what: str) -> Iterator[str]:
    """Yield one warning that counts the places and names the first, or nothing if there are no places."""
    if places:
        yield f"{len(places)} {what}. The first is {places[0]}."
