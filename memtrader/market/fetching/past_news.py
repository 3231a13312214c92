"""Asks a news service for the days that a dataset lacks, and records which days have been fetched."""

import logging
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from memtrader.errors import FetchError
from memtrader.market.editing import Changes, Edit, editing
from memtrader.market.fetching import ledger
from memtrader.market.fetching.adding import add_news
from memtrader.market.fetching.ledger import DAY, UNSETTLED, FetchLedger, Span, today
from memtrader.market.fetching.news import Archive, Finnhub, NewsTopic

QUIET = timedelta(days=30)
log = logging.getLogger(__name__)


class NoNewsError(FetchError):
    """The news service responded, but has no news about the company."""


@dataclass(frozen=True)
class PastNews:
    archive: Archive
    company: NewsTopic
    first: date
    last: date

    def fetch_at_once(self, edit: Edit, done: FetchLedger) -> None:
        name, ticker = self.archive.name, self.company.ticker
        for first, last in done.missing(ticker, name, self.first, self.last):
            log.info("Fetching %s's news of %s from %s to %s", name, ticker, first, last)
            days = self._add((first, last), edit)
            none = f"{name} has no news of {ticker} from {first} to"
            if not days and not done.spans(ticker, name):
                raise NoNewsError(f"{none} {last}. Check how far back your plan goes, or pass --news gdelt or none.")
            # An empty response may be an outage or a free plan's limit, so it is not recorded as fetched.
            if not days:
                edit.warn(f"{none} {last}. Those days will be asked for again.")
                continue
            if (earliest := min(days)) - first > QUIET:
                edit.warn(f"{none} {earliest}. Your plan may not go back so far.")
                first = earliest
            for source in (name, ledger.CORRECTED) if isinstance(self.archive, Finnhub) else (name,):
                done.record(ticker, source, first, min(last, today() - UNSETTLED))

    def fetch_in_steps(self, step: timedelta, folder: Path, changes: Changes) -> None:
        """Fetch the news a few days at a time, saving each step so that an interrupted fetch can resume."""
        name, ticker, before = self.archive.name, self.company.ticker, FetchLedger.load(folder)
        missing = before.missing(ticker, name, self.first, self.last)
        spans = [
            (first + n * step, min(last, first + (n + 1) * step - DAY))
            for first, last in missing
            for n in range((last - first) // step + 1)
        ]
        silent, found = list[Span](), 0
        # The latest first, since a service may refuse what is too old.
        for number, span in enumerate(reversed(spans), start=1):
            about = f"{name}'s news of {ticker} from {span[0]} to {span[1]}"
            log.info("%d/%d  Fetching %s (%d so far)", number, len(spans), about, found)
            with editing(folder, changes) as edit:
                days, done = self._add(span, edit), FetchLedger.load(folder)
                found, silent = found + len(days), silent if days else [*silent, span]
                if days:  # An empty response may be an outage.
                    done.record(ticker, name, span[0], min(span[1], today() - UNSETTLED))
                    edit.add_file(ledger.FILE_NAME, done.text())
        if spans and not found and not before.spans(ticker, name):
            raise NoNewsError(f"{name} has no news of {ticker} from {self.first} to {self.last}.")
        if (quiet := sum((last - first).days + 1 for first, last in silent)) >= step.days:
            changes.warnings.append(
                f"{name} has no news of {ticker} for {quiet} days, first on {silent[-1][0]}. "
                "They will be asked for again."
            )

    def _add(self, span: Span, edit: Edit) -> list[date]:
        warnings: list[str] = []
        days = add_news(self.archive.name, self.company.ticker, self.archive.news(self.company, *span, warnings), edit)
        edit.warn(*warnings)
        return days
