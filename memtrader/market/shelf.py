"""Keeps documents in a temporary file, since years of news for a whole index would not fit in memory."""

import pickle
import weakref
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import overload

from memtrader.market.documents import Document

IN_MEMORY = 64 * 2**20
"""The number of bytes of documents that stay in memory before they are moved to a temporary file."""
_FIELDS = [field.name for field in fields(Document)]
_values = attrgetter(*_FIELDS)


class Shelf:
    """A temporary store for the documents of all the tickers in a dataset."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, documents: Iterable[Document]) -> "Shelved":
        places, end = array("q"), self._file.seek(0, 2)
        for document in documents:
            places.append(end)
            end += self._file.write(pickle.dumps(_values(document)))
        return Shelved(self, places)

    def take(self, place: int) -> Document:
        self._file.seek(place)
        # A frozen dataclass's own unpickling takes three times as long.
        document = object.__new__(Document)
        for name, value in zip(_FIELDS, pickle.load(self._file), strict=True):
            object.__setattr__(document, name, value)
        return document


class Shelved(Sequence[Document]):
    def __init__(self, shelf: Shelf, places: "array[int]") -> None:
        self._shelf, self._places = shelf, places

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, at: int) -> Document: ...

    @overload
    def __getitem__(self, at: slice) -> "Shelved": ...

    def __getitem__(self, at: int | slice) -> "Document | Shelved":
        return Shelved(self._shelf, self._places[at]) if isinstance(at, slice) else self._shelf.take(self._places[at])
