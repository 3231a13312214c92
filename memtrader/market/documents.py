"""A ticker's news, announcements, reports and calls."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import StrEnum
from typing import NamedTuple

from memtrader.market.flaws import Flaws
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
AT_MIDNIGHT = (
    "document(s) are stamped at exactly midnight. If their real times are unknown, write the date alone, or the agent "
    "reads them before they were published"
)


@dataclass(frozen=True, slots=True)
class Document:
    published: date | datetime
    """A moment with a zone, or a date where the time is unknown."""
    kind: Kind
    title: str
    text: str
    sentiment: str | None = None

    @property
    def day(self) -> date:
        return _date_of(self.published)

    @property
    def fingerprint(self) -> str:
        """Tells a document from others, whatever its line, zone or spacing, and whether or not it has a sentiment."""
        moment = self.published.astimezone(UTC) if isinstance(self.published, datetime) else self.published
        parts = [moment.isoformat(), self.kind.value, self.title.split(), self.text.split()]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


class Entry(NamedTuple):
    """A document as a file has it. Its times may lack a zone."""

    place: Place
    published: date | datetime
    kind: Kind
    title: str
    text: str
    updated: datetime | None = None
    sentiment: str = ""
    source: str = ""
    url: str = ""

    @property
    def day(self) -> date:
        return _date_of(self.published)

    @property
    def is_zoneless(self) -> bool:
        return isinstance(self.published, datetime) and self.published.tzinfo is None

    @property
    def is_at_midnight(self) -> bool:
        return isinstance(self.published, datetime) and self.published.time() == time()

    def document(self, zone: tzinfo | None, flaws: Flaws) -> Document:
        """`zone` is that of times written without one."""
        published = self.published
        if isinstance(published, datetime) and published.tzinfo is None:
            published = with_zone(published, zone)
            if zone is None:
                flaws.add(ZONELESS, self.place)
        if self.updated:
            # The text is the revised one, which may tell of what happened in between.
            updated = with_zone(self.updated, zone)
            delay = updated - published if isinstance(published, datetime) else updated.date() - published
            if delay > timedelta(days=1):
                flaws.add(REVISED, self.place)
            if delay > timedelta():
                published = updated if isinstance(published, datetime) else updated.date()
        return Document(published, self.kind, self.title, self.text, self.sentiment or None)


def stand_for_dates(at_midnight: int, total: int) -> bool:
    """Whether a file has more times of exactly midnight than real news would."""
    return at_midnight > max(1, total / 10)


def documents_of(entries: Iterable[Entry], zone: tzinfo | None, flaws: Flaws) -> list[Document]:
    documents, at_midnight = [], []
    for entry in entries:
        documents.append(entry.document(zone, flaws))
        if entry.is_at_midnight:
            at_midnight.append(entry.place)
    if stand_for_dates(len(at_midnight), len(documents)):
        for place in at_midnight:
            flaws.add(AT_MIDNIGHT, place)
    return documents


def _date_of(moment: date | datetime) -> date:
    """As written."""
    return moment.date() if isinstance(moment, datetime) else moment
