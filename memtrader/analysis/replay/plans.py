"""Builds the market data for a replay, from the dataset as the run read it or from the run's own journal."""

from dataclasses import replace
from datetime import timedelta

from memtrader.config import Config
from memtrader.engine.plan import Plan, make_plan
from memtrader.engine.splice import as_read, lost_documents, splice
from memtrader.errors import DataError
from memtrader.journal.database import Journal
from memtrader.journal.portfolio import read_bars, read_market
from memtrader.market.calendar import Calendar
from memtrader.market.dataset import History
from memtrader.market.documents import Document, Kind
from memtrader.rules import Schedule


class ChangedDataError(DataError):
    """The dataset is there, but is no longer what the run read."""


def plan_from_dataset(journal: Journal, config: Config) -> tuple[Plan, dict[str, bool]]:
    """Return the plan that the run had, and whether each harmless cause of a difference applies to its dataset."""
    manifest, moment = journal.manifest(), config.run.protocol.moment
    plan = make_plan(config.run, origin=manifest.origin, decide_ahead=manifest.is_forward)
    scales, histories = splice(plan, journal, moment).scales, {}
    for ticker, history in plan.histories.items():
        if lost := lost_documents(ticker, plan, journal):
            raise ChangedDataError(f"{len(lost)} document(s) of {ticker} are changed or gone in the dataset.")
        histories[ticker] = as_read(history, journal, scales[ticker])
        if decided := journal.decided_days(ticker):  # Documents may have been added to its past since.
            read, last = journal.arrivals(ticker), decided[-1].made_at
            kept = [
                d for d in history.documents if d.fingerprint in read or d.known_by(history.calendar, moment) > last
            ]
            histories[ticker] = replace(histories[ticker], documents=kept)
    benchmark = plan.benchmark and as_read(plan.benchmark, journal, scales[plan.benchmark.ticker])
    return replace(plan, histories=histories, benchmark=benchmark), {
        "the dataset's prices were rescaled since": set(scales.values()) != {1},
        "universe.csv has changed": plan.universe != manifest.universe,
        "it was extended, and the market's news or the features, which are not journalled, may have changed": (
            manifest.is_forward and any(h.market_news or h.features.rows for h in plan.readable)
        ),
    }


def plan_from_journal(journal: Journal) -> Plan:
    """Return a plan with the journal's own bars and days, and no documents."""
    manifest, run = journal.manifest(), journal.manifest().config.run
    origin, market, histories, days_of = manifest.origin, read_market(journal, run.tickers, None), {}, {}
    calendars: dict[tuple[object, ...], Calendar] = {}
    for ticker, bars in market.bars.items():
        decided, first = journal.decided_days(ticker), origin.first_days[ticker]
        days_of[ticker] = sorted({bar.day for bar in bars if bar.day >= first} | {each.day for each in decided})
        days = sorted({first, *days_of[ticker], *(bar.day for bar in bars)})
        if (key := (origin.calendars[ticker], *days)) not in calendars:
            calendars[key] = Calendar(origin.calendars[ticker], days[0], days[-1], days)
        # Under this schedule a decision is due when a document has come, whatever it said.
        times = [each.made_at - timedelta(seconds=1) for each in decided] if run.schedule is Schedule.NEWS else []
        documents = [Document(at, Kind.NEWS, "", "") for at in times]
        history = History(ticker, origin.names[ticker], list(bars), documents, calendars[key])
        histories[ticker] = replace(history, aliases=origin.aliases.get(ticker, ()), universe=manifest.universe)
    every, index = sorted({day for days in days_of.values() for day in days}), None
    if (name := origin.benchmark) in origin.calendars.keys() - histories.keys() and (bars := read_bars(journal, name)):
        calendar = Calendar(origin.calendars[name], min(every[0], bars[0].day), every[-1], [bar.day for bar in bars])
        index = History(name, name, list(bars), [], calendar)
    by_day = {
        history.ticker: {bar.day: bar for bar in history.bars} for history in filter(None, [*histories.values(), index])
    }
    facts = (manifest.periods_per_year, manifest.fictional, manifest.notices, journal.delistings(), index)
    return Plan(
        origin, histories, days_of, every, run.start or every[0], by_day, *facts, manifest.coming, manifest.universe
    )
