"""Reports and press releases from the SEC's EDGAR, through edgartools, which keeps to the SEC's rate limit."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from memtrader.errors import ConfigError, FetchError, MemtraderError
from memtrader.keys import load_keys
from memtrader.market.documents import Entry
from memtrader.market.edgartools import edgartools
from memtrader.market.reading.filings import NoTextError, acceptance_time, filing_entries

CONTACT = "EDGAR_IDENTITY"
WHY_CONTACT = "The SEC asks everyone who downloads filings for a name and an email address, which go to the SEC alone."
log = logging.getLogger(__name__)


def contact() -> str:
    """From the environment or `.env`, or else from the user at a terminal."""
    load_keys([CONTACT])
    given = os.environ.get(CONTACT, "").strip()
    if not given and sys.stdin and sys.stdin.isatty():
        question = f"{WHY_CONTACT}\nTo be asked no more, set {CONTACT} in .env.\nYour name and email address: "
        print(question, end="", file=sys.stderr, flush=True)
        given = sys.stdin.readline().strip()
    if not given:
        raise ConfigError(
            f'{WHY_CONTACT} Put {CONTACT}="YOUR NAME YOUR-ADDRESS" in the environment or in .env. To do without '
            "filings, use memtrader data fetch with --no-filings."
        )
    address = re.search(r"\S+@\S+\.\w+\S*", given)
    if not address or not re.search(r"\w", given.replace(address[0], "")) or not re.fullmatch(r"[ -~]+", given):
        raise ConfigError(f"The SEC needs a name and then an email address, without accents. {given!r} is not that.")
    return given


class Edgar:
    def __init__(self, identity: str) -> None:
        self._identity = identity

    def company(self, ticker: str) -> Any | None:
        """None if the SEC lists no such ticker."""
        with self._asking():
            from edgar import Company
            from edgar.exceptions import CompanyNotFoundError

            try:
                company = Company(ticker)
            except CompanyNotFoundError:
                return None
            if not len(company.get_filings(trigger_full_load=False)):
                raise FetchError(f"EDGAR's list of filings for {ticker} is empty. Try again later.")
            return company

    def filings(self, company: Any, forms: Sequence[str], first: date, last: date) -> tuple[list[Entry], list[str]]:
        """The documents, and a warning for each filing that gave none."""
        entries, warnings = [], []
        with self._asking():
            # The first page has the latest thousand filings, and older pages cost a request each.
            listed = company.get_filings(trigger_full_load=False)
            is_older = min(listed.data["filing_date"].to_pylist()) >= first
            span = f"{first}:{last}"
            wanted = company.get_filings(
                form=list(forms), filing_date=span, amendments=False, trigger_full_load=is_older
            )
            for filing in wanted:
                label = f"{company.name}'s {filing.form} of {filing.filing_date}"
                log.info("Reading %s", label)
                submission = filing.full_text_submission()
                if not (accepted := acceptance_time(submission)):
                    raise FetchError(f"EDGAR's answer for {label} is not a filing. Try again later.")
                try:
                    entries += filing_entries(Path(label), submission, accepted, filing.homepage_url)
                except NoTextError as error:
                    warnings.append(f"{error} It is left out.")
        return entries, warnings

    @contextmanager
    def _asking(self) -> Iterator[None]:
        with edgartools():
            from edgar import set_identity
            from edgar.exceptions import TooManyRequestsError

            set_identity(self._identity)
            try:
                yield
            except MemtraderError:
                raise
            except TooManyRequestsError as error:
                raise FetchError(
                    "EDGAR says that its rate limit is reached. Wait ten minutes: asking sooner makes the wait longer."
                ) from error
            except Exception as error:  # edgartools passes on whatever its HTTP library and its parsing raise.
                cause = " ".join(str(error).split())[:200]
                raise FetchError(f"EDGAR could not be read ({type(error).__name__}: {cause}).") from error
