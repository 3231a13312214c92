"""Joins the current dataset to the days that a run has already recorded, which are never rewritten."""

from dataclasses import dataclass, replace
from datetime import date

from memtrader.engine.plan import Plan
from memtrader.errors import DataError
from memtrader.journal.database import Journal
from memtrader.journal.portfolio import read_bars
from memtrader.journal.records import SessionBar
from memtrader.market.dataset import History
from memtrader.market.rescaling import PriceChangedError, rescaling
from memtrader.results import Notice, notices
from memtrader.rules import Moment


@dataclass(frozen=True)
class Splice:
    scales: dict[str, float]
    """The factor that converts each ticker's prices in the dataset to the scale of its prices in the journal."""
    late_bars: list[SessionBar]
    """The bars that have now arrived for days that were decided before they had a bar."""
    notices: list[Notice]


def splice(plan: Plan, journal: Journal, moment: Moment) -> Splice:
    """Match the dataset to the journal. Raise DataError if past prices differ by more than a change of scale."""
    scales, late_bars, warnings = {}, [], []
    for ticker, bars in plan.bars.items():
        stored = journal.bars(ticker)
        try:
            rescaled = rescaling(stored, bars)
        except PriceChangedError as error:
            raise _refusal(ticker, str(error)) from None
        scales[ticker] = rescaled.scale
        late = (
            f"{ticker}: the prices up to {day} were adjusted, as for a dividend, after the run had passed that day. "
            "It keeps the returns that it saw, so its results lack that dividend."
            for day in rescaled.late_dividends
        )
        warnings += notices("rescaled", late, "late_dividend", ticker)
        known = {bar.day for bar, _ in stored}
        if ticker in plan.histories:
            lived = _days_lived(ticker, plan, journal, moment, known)
            warnings += notices("lost_documents", _losses(ticker, plan, journal), "changed_or_gone", ticker)
        else:
            lived = {day for day in plan.days if day <= (journal.last_day() or date.min)}
        late_bars += [plan.session_bar(ticker, day) for day in sorted(lived - known) if day in bars]
    return Splice(scales, late_bars, warnings)


def _days_lived(ticker: str, plan: Plan, journal: Journal, moment: Moment, with_bars: set[date]) -> set[date]:
    decided, calendar = journal.decided_days(ticker), plan.histories[ticker].calendar
    lived = {day for day, _, _ in decided} | with_bars
    last = max(lived, default=date.min)
    if added := [day for day in plan.days_of[ticker] if day < last and day not in lived]:
        raise _refusal(ticker, f"it now has a bar on {added[0]}, a day that the run has passed without one")
    if not decided:
        return lived
    first, last = calendar.number(plan.first_days[ticker]), decided[-1].day
    redone = last in calendar.days and (last, calendar.number(last) - first, calendar.decision_time(last, moment))
    if decided[-1] != redone:
        raise DataError(
            f"The calendar of {ticker} has changed since the run read it, by an edit or in a later version. Start a "
            "new run, or name the one that this had under [calendars] in dataset.toml."
        )
    return lived


def as_read(history: History, journal: Journal, scale: float) -> History:
    """Rescale a history, and put in the journal's own bars, since a vendor's later copies differ in the last digits."""
    bars = {bar.day: bar.scaled(scale) for bar in history.bars}
    return replace(history, bars=list((bars | {bar.day: bar for bar in read_bars(journal, history.ticker)}).values()))


def lost_documents(ticker: str, plan: Plan, journal: Journal) -> list[str]:
    """For each document that the run read but the dataset no longer has, return the day on which it was read."""
    present = {document.fingerprint for document in plan.histories[ticker].documents}
    return sorted(day for key, day in journal.arrivals(ticker).items() if day and key not in present)


def _losses(ticker: str, plan: Plan, journal: Journal) -> list[str]:
    if not (lost := lost_documents(ticker, plan, journal)):
        return []
    return [
        f"{ticker}: {len(lost)} document(s) that the agent has read, first on {lost[0]}, are changed or gone in the "
        "dataset. Its memories of them stay, and a changed one counts as a late document."
    ]


def _refusal(ticker: str, change: str) -> DataError:
    return DataError(
        f"The past prices of {ticker} have changed since the run read them: {change}. Only a rescaling, as after a "
        "dividend or a split, is accepted. Restore them, or go on in a new run with --memory-from."
    )
