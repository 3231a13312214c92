"""Reads an SEC filing from EDGAR, which may be a whole submission or one of its documents."""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from memtrader.errors import DataError
from memtrader.files import cache_folder
from memtrader.market.documents import Entry, Kind
from memtrader.market.exchanges import ticker_in
from memtrader.market.flaws import Flaws
from memtrader.market.markup import excess, pieces, too_deep
from memtrader.market.reading.hints import Hints
from memtrader.results import Notice
from memtrader.tables.cells import Place
from memtrader.tables.dates import DateOrder, read_moment, with_zone
from memtrader.tables.files import Form, open_text, read_text
from memtrader.tables.table import Table

EASTERN = ZoneInfo("America/New_York")
FORMS = {"10-K": Kind.ANNUAL_REPORT, "10-Q": Kind.QUARTERLY_REPORT, "8-K": Kind.ANNOUNCEMENT}
_DISCUSSION = {"10-K": ("7", "II"), "10-Q": ("2", "I")}
# Anything shorter only points to an exhibit, or to other pages.
SHORTEST_DISCUSSION = 1000
SIGNED_WITHIN = timedelta(days=5)
_LONG_DATE = r"(?:January|February|March|April|May|June|July|August|September|October|November|December) \d\d?, ?\d{4}"


class NoTextError(DataError):
    """The filing is valid, but has no section that the agent could read."""


@contextmanager
def edgartools() -> Iterator[None]:
    """Silence edgartools and keep its files in memtrader's cache. Import it inside, since importing makes folders."""
    for name in ("EDGAR_LOCAL_DATA_DIR", "EDGAR_CACHE_DIR"):
        if name not in os.environ:
            (cache_folder() / "edgar").mkdir(parents=True, exist_ok=True)
            os.environ[name] = str(cache_folder() / "edgar")
    for name in ("edgar", "stamina", "httpxthrottlecache"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"):
        yield


def is_filing(table: Table) -> bool:
    if table.form is not Form.MARKUP:
        return False
    with open_text(table.path, table.encoding) as file:
        head = " ".join(re.sub(r"<[^>]*>|&\w+;|&#\d+;", " ", raw := file.read(200_000)).split()).upper()
    if re.search(r"<(?:rss|feed|rdf:RDF)\b", raw[:2000]):
        return False
    is_marked = re.match(r"\s*<(?:SEC-DOCUMENT|SEC-HEADER|DOCUMENT)>", raw) or "xbrl.sec.gov/dei" in raw
    return bool(is_marked) or "SECURITIES AND EXCHANGE COMMISSION WASHINGTON" in head


def read_filing(path: Path, hints: Hints, flaws: Flaws) -> tuple[list[Entry], tuple[str, ...]]:
    """Return the documents in a filing, and the ticker that it names, if any."""
    content = read_text(path, hints.encoding)
    parts = _parts(path, content)
    published = hints.published or acceptance_time(content) or _date_in_name(path, parts[0][1], flaws)
    if isinstance(published, datetime):
        published = with_zone(published, hints.timezone or EASTERN)
    symbols = () if hints.columns.get("ticker") == "" else _facts("TradingSymbol", parts[0][1])[:1]
    return filing_entries(path, content, published), tuple(filter(None, map(ticker_in, symbols)))


def acceptance_time(submission: str) -> datetime | None:
    """Return when EDGAR accepted a submission, from its header. The "UTC" times in EDGAR's lists are often wrong."""
    stamp = re.search(r"<ACCEPTANCE-DATETIME>(\d{14})", submission[:5000])
    return datetime.strptime(stamp[1], "%Y%m%d%H%M%S").replace(tzinfo=EASTERN) if stamp else None


def filing_entries(path: Path, content: str, published: date | datetime, url: str = "") -> list[Entry]:
    """Return the management discussion of a 10-K or 10-Q, or the press releases of an 8-K, or else its items."""
    (form, main), *exhibits = parts = _parts(path, content)
    if form in _DISCUSSION:
        texts = [_discussion(path, form, main, exhibits)]
    else:
        releases = [page_text(html) for name, html in parts if name.startswith("EX-99")]
        if form != "8-K" and not form.startswith("EX-99"):
            raise DataError(f"{path} is a filing of type {form}. Only {', '.join(FORMS)} and press releases are read.")
        if not (texts := list(filter(None, releases or [_items(main)]))):
            raise NoTextError(f"{path} has no text: it may hold only pictures.")
    if problem := next(filter(None, map(excess, texts)), None):
        raise NoTextError(f"{path}: {problem}")
    kind = FORMS.get(form, Kind.ANNOUNCEMENT)
    return [Entry(Place(path, 1), published, kind, "", text, source=f"SEC EDGAR, {form}", url=url) for text in texts]


def _parts(path: Path, content: str) -> list[tuple[str, str]]:
    """Return the type and markup of each document in a filing, starting with the main one."""
    if problem := next(filter(None, map(too_deep, content.split("<DOCUMENT>"))), None):
        raise DataError(f"{path}: {problem}")
    parts = []
    for document in content.split("<DOCUMENT>")[1:]:
        if name := re.match(r"\s*<TYPE>(\S+)", document):
            body = document.partition("<TEXT>")[2].rpartition("</TEXT>")
            parts.append((name[1].upper(), re.sub(r"^\s*<XBRL>\s*|</XBRL>\s*$", "", body[0] or body[2])))
    if parts:
        return parts
    cover = re.search(r"FORM (\d+-[A-Z](?:/A)?)\b", " ".join(page_text(content).split())[:20_000].upper())
    if not (forms := _facts("DocumentType", content) or (cover and [cover[1]])):
        raise DataError(f"{path} looks like a filing, but does not say of which form.")
    return [(forms[0].upper(), content)]


def _facts(name: str, html: str) -> list[str]:
    return [fact.strip() for fact in re.findall(rf'name="dei:{name}"[^>]*>(?:<[^>]*>)*([^<]+)', html)]


def _discussion(path: Path, form: str, html: str, exhibits: list[tuple[str, str]]) -> str:
    with edgartools():
        from edgar.documents import ParserConfig, parse_html

        try:
            sections: Any = parse_html(html, ParserConfig(form=form)).sections
            section = sections.get_item(*_DISCUSSION[form]) or sections.get("mda")
            text = str(section.text()).strip().removeprefix("Table of Contents").strip() if section else ""
        except Exception as error:  # Filers' markup fails in every part of a parser.
            raise NoTextError(f"{path} is a {form} whose sections cannot be told apart ({error}).") from error
    if len(text) < SHORTEST_DISCUSSION:
        where = "is in an exhibit" if any(name.startswith("EX-13") for name, _ in exhibits) else "was not found"
        raise NoTextError(f"{path} is a {form} whose discussion section (item {_DISCUSSION[form][0]}) {where}.")
    return text


def _items(html: str) -> str:
    """Return the text of an 8-K without its cover page and signature."""
    text = page_text(html)
    start = re.search(r"(?im)^item\s+\d\.\d\d", text)
    return re.split(r"(?im)^signatures?$", text[start.start() :])[0].strip() if start else ""


def page_text(html: str) -> str:
    from bs4 import BeautifulSoup

    with warnings.catch_warnings(action="ignore"):
        page = BeautifulSoup(html, "lxml")
    ends = dict.fromkeys(("p", "div", "br", "tr", "li"), "\0") | {"td": " ", "th": " "}
    text = "".join(pieces(page, {"head", "script", "style", "ix:header"}, {}, ends))
    # Line breaks in markup mean nothing, but old filings are plain text.
    lines = text.split("\0") if page(["p", "div"], limit=2)[1:] else text.splitlines()
    return "\n".join(filter(None, (" ".join(line.replace("\0", " ").split()) for line in lines)))


def _date_in_name(path: Path, html: str, flaws: Flaws) -> date:
    """Return the date in the file's name, if it fits the signature's. A name may give the period's end instead."""
    ending = re.split(r"(?im)^signatures?$", page_text(html))
    dates = re.findall(_LONG_DATE, ending[-1]) if ending[1:] else []
    signed = max(filter(None, (read_moment(text, DateOrder.MDY) for text in dates)), default=None)
    written = re.search(r"\d{4}-\d\d-\d\d", path.name)
    named = written and read_moment(written[0], DateOrder.MDY)
    if not (signed and named and signed <= named <= signed + SIGNED_WITHIN):
        raise DataError(
            f"{path} is a filing that does not say when it became public"
            f"{f', only that it was signed on {signed}' if signed else ''}. Import it with --published and the time "
            "at which EDGAR accepted it, or its filing date."
        )
    note = (
        f"{path.name}: dated {named}, from its name, as it was signed on {signed}. For the exact time, import it with "
        "--published instead."
    )
    flaws.notes.append(Notice("dataset", note, "dated_by_name", path.name))
    return named
