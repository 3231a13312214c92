"""A ticker's documents (news, announcements, reports and earnings calls), market-wide news, and where they are kept."""

import hashlib
import json
import pickle
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import StrEnum
from operator import attrgetter, itemgetter
from tempfile import SpooledTemporaryFile
from typing import NamedTuple, overload

from memtrader.market.calendar import Calendar
from memtrader.market.flaws import Flaws
from memtrader.rules import Moment
from memtrader.tables.cells import Place
from memtrader.tables.columns import plain_name
from memtrader.tables.dates import with_zone


class Kind(StrEnum):
    NEWS = "news"
    ANNOUNCEMENT = "announcement"
    QUARTERLY_REPORT = "quarterly_report"
    ANNUAL_REPORT = "annual_report"
    CALL = "call"


KINDS = {plain_name(kind): kind for kind in Kind} | {
    "": Kind.NEWS,
    "8k": Kind.ANNOUNCEMENT,
    "10q": Kind.QUARTERLY_REPORT,
    "10k": Kind.ANNUAL_REPORT,
    "8ka": Kind.ANNOUNCEMENT,
    "10qa": Kind.QUARTERLY_REPORT,
    "10ka": Kind.ANNUAL_REPORT,
    "pressrelease": Kind.ANNOUNCEMENT,
    "earningscall": Kind.CALL,
}
SENTIMENTS = ("positive", "negative", "neutral")

ZONELESS = "document(s) have a time with no zone, read as UTC-12, the latest there is; set timezone in dataset.toml"
REVISED = "document(s) were revised more than a day after they were published, and are shown only from then"


@dataclass(frozen=True, slots=True)
class Document:
    published: date | datetime
    """The time of publication, with a time zone, or only the date if the time is unknown."""
    kind: Kind
    title: str
    text: str
    sentiment: str | None = None
    not_before: tuple[date | datetime, ...] = ()
    """Times before which the document stays hidden, such as a revision's. They do not affect the fingerprint."""
    fingerprint: str = field(init=False, compare=False, repr=False)
    """A hash that identifies the document by its time, kind, title and text, ignoring time zone and whitespace."""

    def known_by(self, calendar: Calendar, moment: Moment) -> datetime:
        held = (at.astimezone(UTC) if isinstance(at, datetime) else calendar.end_of(at) for at in self.not_before)
        return max([calendar.known_by(self.published, moment), *held])

    @property
    def published_at(self) -> date | datetime:
        """An alias of `published`, under the name that a dataset's files use."""
        return self.published

    @property
    def day(self) -> date:
        return _date_of(self.published)

    def __post_init__(self) -> None:
        moment = self.published.astimezone(UTC) if isinstance(self.published, datetime) else self.published
        parts = [moment.isoformat(), self.kind.value, self.title.split(), self.text.split()]
        object.__setattr__(self, "fingerprint", hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20])


class Entry(NamedTuple):
    """A document as it was read from a file, with its location. Unlike a Document's, its times may lack a zone."""

    place: Place
    published: date | datetime
    kind: Kind
    title: str
    text: str
    updated: date | datetime | None = None
    sentiment: str = ""
    source: str = ""
    url: str = ""
    corrected: date | datetime | None = None
    """The true time of publication, if the source is known to report an earlier one."""
    as_written: "Entry | None" = None
    """The entry before its text or time was corrected. Release 0.1 stored this form, so imports match it too."""

    def as_corrected(self) -> "Entry":
        return self._replace(published=self.corrected, corrected=None) if self.corrected else self

    @property
    def day(self) -> date:
        return _date_of(self.published)

    @property
    def is_zoneless(self) -> bool:
        return isinstance(self.published, datetime) and self.published.tzinfo is None

    def document(self, zone: tzinfo | None, flaws: Flaws) -> Document:
        """Convert the entry to a Document. Times without a time zone are read in `zone`."""
        published = self.published
        if isinstance(published, datetime) and published.tzinfo is None:
            published = with_zone(published, zone)
            if zone is None:
                flaws.add(ZONELESS, self.place)
        held = [self.corrected] if self.corrected else []
        # The file has the revised text, which may mention events after the first publication.
        if isinstance(self.updated, datetime):
            updated = with_zone(self.updated, zone)
            held += [updated, updated.date()] if updated.time() == time() else [updated]
            delay = updated - published if isinstance(published, datetime) else updated.date() - published
            if delay > timedelta():
                published = updated if isinstance(published, datetime) else updated.date()
        else:
            held += [self.updated] if self.updated else []
            delay = (self.updated or self.day) - self.day
        if delay > timedelta(days=1):
            flaws.add(REVISED, self.place)
        return Document(published, self.kind, self.title, self.text, self.sentiment or None, tuple(held))


def _date_of(moment: date | datetime) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


IN_MEMORY = 64 * 2**20
"""The number of bytes of documents that stay in memory before they are moved to a temporary file."""
_FIELDS = [field.name for field in fields(Document)]
_values = attrgetter(*_FIELDS)


class Shelf:
    """Keeps a dataset's documents in a temporary file, since years of news for an index would not fit in memory."""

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


Timed = tuple[datetime, Document]


class MarketNews:
    """All the documents in one file of market-wide news, including those from the future.

    Every ticker sees this news. The file is sorted once, however many tickers share it.
    """

    def __init__(self, documents: Sequence[Document], calendars: Sequence[Calendar]) -> None:
        """A document with only a date becomes visible at the latest time that any of the `calendars` gives."""
        self.documents, self.calendars = documents, calendars
        self._timed: dict[Moment, list[Timed]] = {}

    def between(self, start: datetime, end: datetime, moment: Moment) -> list[Timed]:
        """Return the documents that become visible after `start` and no later than `end`, each with that time."""
        if moment not in self._timed:
            pairs = ((max(d.known_by(calendar, moment) for calendar in self.calendars), d) for d in self.documents)
            self._timed[moment] = sorted(pairs, key=itemgetter(0))
        timed = self._timed[moment]
        return timed[bisect_right(timed, start, key=itemgetter(0)) : bisect_right(timed, end, key=itemgetter(0))]


def known_since(starts: Mapping[MarketNews, datetime], now: datetime, moment: Moment) -> list[Document]:
    """Return the documents that appeared between each file's start time and `now`, oldest first, without duplicates."""
    timed = sorted((pair for news, start in starts.items() for pair in news.between(start, now, moment)), key=in_order)
    return list({document.fingerprint: document for _, document in timed}.values())


def in_order(pair: Timed) -> tuple[datetime, str, str, str, str]:
    """Return a sort key that orders documents by time and then by content, whatever their order in the file."""
    known, document = pair
    return known, document.title, document.text, document.kind, document.sentiment or ""
