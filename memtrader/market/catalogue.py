"""Lists documents by their times, kinds and fingerprints, so that years of news are searched without reading a text."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from memtrader.market.calendar import Calendar
from memtrader.market.documents import Document, Kind
from memtrader.rules import Moment

Rows = NDArray[np.void]
Instants = NDArray[np.int64]
"""Times as microseconds since 1970."""
ROW = np.dtype(
    [
        ("file", "<i4"),
        ("number", "<i4"),  # The number by which the file's reader knows the document.
        ("fingerprint", "S20"),
        ("kind", "u1"),
        ("day", "<i4"),  # Days are ordinals.
        ("is_timed", "?"),
        ("instant", "<i8"),  # The latest among the time of publication and the times in `not_before`.
        ("held_day", "<i4"),  # The latest plain date in `not_before`, or 0.
    ]
)
_CODES = {kind: code for code, kind in enumerate(Kind)}
_EPOCH, _MICROSECOND, _ALWAYS = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1), -(2**63)


class Reader(NamedTuple):
    """The functions that fetch one of a file's documents by its number."""

    document: Callable[[int], Document]
    words: Callable[[int], tuple[str, str]] | None = None
    """A quicker way to the title and the text alone, if the file has one."""


class Catalogue(Sequence[Document]):
    """A sequence of documents, each of which is read only when it is asked for."""

    def __init__(self, rows: Rows, readers: Sequence[Reader]) -> None:
        self._rows, self._readers = rows, readers

    @classmethod
    def of(cls, documents: Iterable[Document]) -> "Catalogue":
        """Return the documents as a catalogue, which those of a dataset already are."""
        if isinstance(documents, Catalogue):
            return documents
        listed = list(documents)
        return cls(rows_of(enumerate(listed)), [Reader(listed.__getitem__)])

    @classmethod
    def of_files(cls, files: Sequence[tuple[Rows, Reader]]) -> "Catalogue":
        rows = np.concatenate([np.empty(0, ROW), *(rows for rows, _ in files)])
        rows["file"] = np.repeat(np.arange(len(files)), [len(rows) for rows, _ in files])
        return cls(rows, [reader for _, reader in files])

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, at: int) -> Document: ...

    @overload
    def __getitem__(self, at: slice | NDArray[Any]) -> "Catalogue": ...

    def __getitem__(self, at: int | slice | NDArray[Any]) -> "Document | Catalogue":
        if isinstance(at, slice | np.ndarray):
            return Catalogue(self._rows[at], self._readers)
        row = self._rows[at]
        return self._readers[int(row["file"])].document(int(row["number"]))

    def __iter__(self) -> Iterator[Document]:
        return (reader.document(number) for reader, number in self._places())

    def rewritten(self, rewrite: Callable[[Document], Document]) -> "Catalogue":
        """Return the catalogue with each document passed through `rewrite` as it is read. Times and kinds must stay."""

        def through(reader: Reader) -> Reader:
            return Reader(lambda number: rewrite(reader.document(number)))

        return Catalogue(self._rows, list(map(through, self._readers)))

    def followed_by(self, documents: Sequence[Document]) -> "Catalogue":
        rows = rows_of(enumerate(documents))
        rows["file"] = len(self._readers)
        return Catalogue(np.concatenate([self._rows, rows]), [*self._readers, Reader(documents.__getitem__)])

    def words(self) -> Iterator[tuple[date, str, str]]:
        """Yield the day, the title and the text of each document."""
        for (reader, number), day in zip(self._places(), self._rows["day"].tolist(), strict=True):
            title, text = reader.words(number) if reader.words else ((d := reader.document(number)).title, d.text)
            yield date.fromordinal(day), title, text

    def fingerprints(self) -> list[str]:
        return list(map(bytes.decode, self._rows["fingerprint"].tolist()))

    def days(self) -> list[date]:
        """Return the days that have a document, in order."""
        return list(map(date.fromordinal, np.unique(self._rows["day"]).tolist()))

    def is_kind(self, kind: Kind) -> NDArray[np.bool_]:
        return np.asarray(self._rows["kind"] == _CODES[kind])

    def is_among(self, fingerprints: Collection[str]) -> NDArray[np.bool_]:
        return np.isin(self._rows["fingerprint"], np.array(list(fingerprints), ROW["fingerprint"]))

    def news(self) -> "Catalogue":
        return self[self.is_kind(Kind.NEWS)]

    def untimed(self) -> "Catalogue":
        return self[~self._rows["is_timed"]]

    def between(self, first: date, last: date) -> "Catalogue":
        return self[(first.toordinal() <= self._rows["day"]) & (self._rows["day"] <= last.toordinal())]

    def latest_days(self, count: int) -> "Catalogue":
        """Return the documents of as many of the latest days as it takes to have `count` of them."""
        days = self._rows["day"]
        return self[days >= np.sort(days)[-count]] if count < len(days) else self

    def known_by(self, calendar: Calendar, moment: Moment) -> Instants:
        """Return what `Document.known_by` gives for each document."""
        rows = self._rows
        published = _of_days(np.where(rows["is_timed"], 0, rows["day"]), lambda day: calendar.known_by(day, moment))
        return np.asarray(np.maximum.reduce([rows["instant"], published, _of_days(rows["held_day"], calendar.end_of)]))

    def _places(self) -> Iterator[tuple[Reader, int]]:
        return zip(
            map(self._readers.__getitem__, self._rows["file"].tolist()), self._rows["number"].tolist(), strict=True
        )


def rows_of(numbered: Iterable[tuple[int, Document]]) -> Rows:
    rows = []
    for number, document in numbered:
        times = (instant(at) for at in (document.published, *document.not_before) if isinstance(at, datetime))
        held = (at.toordinal() for at in document.not_before if not isinstance(at, datetime))
        facts = (document.fingerprint, _CODES[document.kind], document.day.toordinal())
        is_timed = isinstance(document.published, datetime)
        rows.append((0, number, *facts, is_timed, max(times, default=_ALWAYS), max(held, default=0)))
    return np.array(rows, ROW)


def instant(at: datetime) -> int:
    return (at - _EPOCH) // _MICROSECOND


def _of_days(days: NDArray[Any], time_of: Callable[[date], datetime]) -> Instants:
    distinct, places = np.unique(days, return_inverse=True)
    times = [instant(time_of(date.fromordinal(day))) if day else _ALWAYS for day in distinct.tolist()]
    return np.array(times, np.int64)[places]
