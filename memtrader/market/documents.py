"""Reads a ticker's news, announcements, reports and calls."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from enum import StrEnum
from pathlib import Path
from typing import Any

from memtrader.market.prices import DATE_ORDER_FIX
from memtrader.tables.dates import DateOrder, date_order, read_moment, with_zone
from memtrader.tables.files import plain_name, read_records
from memtrader.tables.table import Cell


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
}
SENTIMENTS = ("positive", "negative", "neutral")

UNDATED = "have no readable published_at and are left out"
EMPTY = "have no title or text and are left out"
ZONELESS = "have a time with no zone, which is read as UTC-12, the latest there is; set timezone in dataset.toml"
MISLABELLED = f"have a sentiment that is none of {', '.join(SENTIMENTS)}, which is ignored"


@dataclass(frozen=True)
class Document:
    published: date | datetime
    """A moment with a zone, or a date where the time is unknown."""
    kind: Kind
    title: str
    text: str
    sentiment: str | None = None

    @property
    def day(self) -> date:
        """The date as written."""
        return self.published.date() if isinstance(self.published, datetime) else self.published

    @property
    def fingerprint(self) -> str:
        """Tells a document from others, whatever its line, zone or spacing, and whether or not it has a sentiment."""
        moment = self.published.astimezone(UTC) if isinstance(self.published, datetime) else self.published
        parts = [moment.isoformat(), self.kind.value, self.title.split(), self.text.split()]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def read_documents(
    path: Path, zone: tzinfo | None = None, order: DateOrder | None = None
) -> tuple[list[Document], list[str]]:
    """The documents, and warnings about the file. `zone` is that of times written without one."""
    records = [(Cell(path, line, _text(record, "publishedat")), record) for line, record in read_records(path)]
    order = date_order((cell for cell, _ in records), order, DATE_ORDER_FIX)
    documents = []
    lines: dict[str, list[int]] = defaultdict(list)
    for cell, record in records:
        kind = KINDS.get(plain_name(_text(record, "kind")))
        if kind is None:
            raise cell.error(f"the kind {record['kind']!r} is none of {', '.join(Kind)}, 8-K, 10-Q and 10-K.")
        title, text, sentiment = _text(record, "title"), _text(record, "text"), _text(record, "sentiment").lower()
        published = read_moment(cell.text, order)
        if published is None or not (title or text):
            lines[UNDATED if published is None else EMPTY].append(cell.line)
            continue
        if isinstance(published, datetime) and published.tzinfo is None:
            if published.time() == time():  # How pandas and spreadsheets save a plain date.
                published = published.date()
            else:
                published = with_zone(published, zone)
                if zone is None:
                    lines[ZONELESS].append(cell.line)
        if sentiment and sentiment not in SENTIMENTS:
            lines[MISLABELLED].append(cell.line)
        label = sentiment if sentiment in SENTIMENTS else None
        documents.append(Document(published, kind, title, text, label))
    warnings = [f"{path.name}: {len(at)} document(s), first on line {at[0]}, {what}." for what, at in lines.items()]
    at_midnight = sum(isinstance(d.published, datetime) and d.published.time() == time() for d in documents)
    if at_midnight > max(1, len(documents) / 10):
        warnings.append(
            f"{path.name}: {at_midnight} documents are stamped at exactly midnight. If their real times are unknown, "
            "write the date alone, or the agent reads them before they were published."
        )
    return documents, warnings


def _text(record: dict[str, Any], key: str) -> str:
    value = record.get(key)
    if isinstance(value, list):
        value = "\n".join(map(str, value))
    # pandas writes a missing value as NaN, which is not equal to itself.
    text = "" if value is None or value != value else str(value).strip()
    return text.encode(errors="replace").decode()  # JSON can carry half of a surrogate pair.
