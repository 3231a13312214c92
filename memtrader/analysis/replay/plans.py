"""Rebuilds the plan that a run had, as a whole and as it was in each of the run's sittings."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta

from memtrader.config import Config
from memtrader.engine.plan import Plan, make_plan
from memtrader.engine.splice import lost_documents, splice
from memtrader.errors import DataError
from memtrader.journal.database import Journal
from memtrader.journal.portfolio import read_bars, read_quoted_market
from memtrader.journal.records import Manifest, Sitting
from memtrader.journal.sittings import read_sittings
from memtrader.market.calendar import Calendar
from memtrader.market.catalogue import Catalogue, instant
from memtrader.market.dataset import History
from memtrader.market.documents import Document, Kind
from memtrader.rules import Schedule

Days = dict[str, list[date]]


class ChangedDataError(DataError):
    """The dataset is there, but is no longer what the run read."""


def plan_from_dataset(journal: Journal, config: Config, allows_loss: bool = False) -> tuple[Plan, dict[str, bool]]:
    """Return the plan that the run had, and whether each harmless cause of a difference applies to its dataset."""
    manifest, moment = journal.manifest(), config.run.protocol.moment
    joined = splice(make_plan(config, stored=manifest, decide_ahead=manifest.is_forward), journal, manifest)
    plan, histories, has_loss = joined.plan, dict(joined.plan.histories), False
    is_listed = journal.lists_documents()
    for ticker, history in plan.histories.items():
        has_loss |= bool(lost := lost_documents(ticker, plan, journal))
        if lost and not allows_loss:
            raise ChangedDataError(f"{len(lost)} document(s) of {ticker} are changed or gone in the dataset.")
        # Documents may have been added to the run's past since.
        if is_listed and (decided := journal.decided_days(ticker)):
            documents = Catalogue.of(history.documents)
            known, calendar = documents.known_by(history.calendar, moment), history.calendar
            is_kept = known > instant(decided[-1].made_at)
            if earlier := calendar.number(plan.first_days[ticker]):  # News from before the run can only be searched.
                is_before_run = known <= instant(calendar.decision_times(moment)[earlier - 1])
                is_kept |= is_before_run & documents.is_kind(Kind.NEWS)
            histories[ticker] = replace(
                history, documents=documents[is_kept | documents.is_among(journal.fingerprints(ticker))]
            )
    universe = manifest.universe if manifest.universe.live_since < date.max else plan.universe
    return replace(plan, histories=histories, universe=universe), {
        "the dataset's prices were rescaled since": set(joined.scales.values()) != {1},
        "documents that it read are changed or gone": has_loss,
        "universe.csv has changed": universe != manifest.universe,
        "it was extended, and the market's news, the features or the notes may have changed": (
            manifest.is_forward
            and any(h.market_news or h.features.rows or h.market_features.rows or h.notes for h in plan.readable)
        ),
    }


def plan_from_journal(journal: Journal) -> Plan:
    """Rebuild a run's plan from its journal alone. Under the news schedule, blank documents make decisions due."""
    manifest, run = journal.manifest(), journal.manifest().config.run
    origin, market, histories, days_of = manifest.origin, read_quoted_market(journal, run.tickers, None), {}, {}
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
        origin,
        histories,
        days_of,
        every,
        run.start or every[0],
        by_day,
        *facts,
        manifest.coming,
        manifest.universe,
        journal.rates(),
        manifest.turns,
    )


def sittings_of(journal: Journal) -> list[Sitting]:
    """Return the run's sittings, with one more at each end for any days that they do not cover."""
    manifest = journal.manifest()
    earlier = manifest.earlier_release.last_days if manifest.earlier_release else {}
    every = dict.fromkeys(manifest.config.run.tickers, date.max)
    first, last = (
        Sitting(last_bars={}, delisted=None, changes=count, reached=reached)
        for count, reached in ((0, earlier), (len(manifest.changes), every))
    )
    return [first, *read_sittings(journal), last]


def stretches(
    sittings: Sequence[Sitting], lived: Days, late: Mapping[str, Collection[date]]
) -> Iterator[tuple[Sitting, Days]]:
    """Yield the days that the run went through without reading its dataset again, each time with their sitting.

    A run that found `late` documents on a day had been resumed there, even if it knew of no other bar.
    """
    done = dict.fromkeys(lived, 0)
    for sitting in sittings:
        ends = {t: max(done[t], bisect_right(own, sitting.reached.get(t, date.min))) for t, own in lived.items()}
        days, done = {ticker: own[done[ticker] : ends[ticker]] for ticker, own in lived.items()}, ends
        cuts = sorted({day for ticker, own in days.items() for day in own[1:] if day in late[ticker]})
        for first, end in zip((date.min, *cuts), (*cuts, date.max), strict=True):
            if any((part := {t: [day for day in own if first <= day < end] for t, own in days.items()}).values()):
                yield sitting, part


def as_it_was(plan: Plan, era: Manifest, sitting: Sitting, days: Days, unseen: Mapping[str, Collection[str]]) -> Plan:
    """Return the plan of these days, with the tickers and bars of their sitting and without the `unseen` documents."""

    def known(history: History) -> History:
        end = bisect_right(history.bars, sitting.last_bars.get(history.ticker, date.max), key=lambda bar: bar.day)
        documents = history.documents
        if fingerprints := unseen.get(history.ticker):
            documents = (listed := Catalogue.of(documents))[~listed.is_among(fingerprints)]
        return replace(history, bars=history.bars[:end], documents=documents)

    return replace(
        plan,
        histories={t: known(history) for t, history in plan.histories.items() if t in era.config.run.tickers},
        benchmark=plan.benchmark and known(plan.benchmark),
        days_of={ticker: own for ticker, own in days.items() if own},
        delistings=plan.delistings if sitting.delisted is None else dict.fromkeys(sitting.delisted, date.min),
        turns=era.turns,
    )
