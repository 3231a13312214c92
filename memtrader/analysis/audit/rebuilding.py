"""What a run is rebuilt from: its dataset as the run read it, or its own journal."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import partial
from importlib.metadata import version
from pathlib import Path

from memtrader.agent.context import Context
from memtrader.agent.intake import Intake
from memtrader.agent.intake_records import DocumentBatch, IntakeResult
from memtrader.agent.strategy import MemoryAgent
from memtrader.agent.surroundings import Surroundings
from memtrader.analysis.audit.account import AccountCheck
from memtrader.analysis.audit.recorded_models import UNEMBEDDED, Difference, RecordedModels
from memtrader.analysis.audit.replay import Replay
from memtrader.config import Config
from memtrader.config.strategies import GivenStrategy, open_strategy
from memtrader.engine.plan import Plan, make_plan
from memtrader.engine.splice import as_read, lost_documents, splice
from memtrader.errors import ConfigError, DataError
from memtrader.journal.account import read_bars, read_market
from memtrader.journal.database import Journal
from memtrader.llm.cache import Cache
from memtrader.llm.session import ModelSession
from memtrader.market.calendar import Calendar
from memtrader.market.dataset import History
from memtrader.market.documents import Document, Kind
from memtrader.rules import Schedule
from memtrader.strategy.day import Strategy
from memtrader.strategy.loading import source_digest


class ChangedDataError(DataError):
    """The dataset is there, but is no longer what the run read."""


@dataclass(frozen=True)
class Rebuild:
    plan: Plan
    replay: Replay
    account: AccountCheck
    doubts: dict[str, bool]
    """What may explain a difference without any fault in the run, and whether each holds."""

    @property
    def instants(self) -> list[tuple[date, datetime]]:
        return sorted({(decided.day, decided.made_at) for days in self.replay.decided.values() for decided in days})

    def first_difference(self) -> Difference | None:
        last = max(instant for _, instant in self.instants)
        return self.replay.first_difference(self.plan, last) or self.account.unlike_journal()

    def doubt(self, difference: Difference) -> str:
        doubts = {**self.doubts, "a hosted embedder's vectors are not cached": UNEMBEDDED in difference.rebuilt}
        return next((doubt for doubt, holds in doubts.items() if holds), "")


def with_own_templates(journal: Journal, prompts: Path) -> Config:
    """The run's config. Its templates are written from the journal into that empty folder."""
    manifest = journal.manifest()
    for name, source in manifest.templates.items():
        (prompts / Path(name).name).write_text(source, encoding="utf-8")
    return manifest.config.with_settings({"prompts.folder": prompts})


def from_dataset(journal: Journal, config: Config, cache: Cache, given: GivenStrategy) -> Rebuild:
    manifest = journal.manifest()
    plan = make_plan(config.run, origin=manifest.origin, decide_ahead=manifest.is_forward)
    scales = splice(plan, journal, config.run.protocol.moment).scales
    for ticker in plan.histories:
        if lost := lost_documents(ticker, plan, journal):
            raise ChangedDataError(f"{len(lost)} document(s) of {ticker} are changed or gone in the dataset.")
    models, new_strategy = RecordedModels(journal, config, cache), partial(_new_strategy, config, given)
    replay = Replay(journal, config, models, new_strategy)
    histories = {t: replay.as_it_was(as_read(h, journal, scales[t])) for t, h in plan.histories.items()}
    benchmark = plan.benchmark and as_read(plan.benchmark, journal, scales[plan.benchmark.ticker])
    doubts = _doubts(journal, new_strategy(models)) | {
        "the dataset's prices were rescaled since": set(scales.values()) != {1},
        "universe.csv has changed": plan.universe != manifest.universe,
        "it was extended, and the market's news or the features, which are not journalled, may have changed": (
            manifest.is_forward and any(h.market_news or h.features.rows for h in plan.readable)
        ),
    }
    return Rebuild(replace(plan, histories=histories, benchmark=benchmark), replay, AccountCheck(journal), doubts)


def from_journal(journal: Journal, config: Config, given: GivenStrategy) -> Rebuild:
    """The memory agent gets what intake handed it at the time, so no document is needed."""
    models = RecordedModels(journal, config, None)
    stored = journal.rows("SELECT ticker, date, made_at, context FROM days")
    moments = {(ticker, datetime.fromisoformat(at)): (day, context) for ticker, day, at, context in stored}

    def intake_of(batch: DocumentBatch) -> IntakeResult:
        intake = models.intakes.get((batch.ticker, moments.get((batch.ticker, batch.now), ("",))[0]))
        return IntakeResult(list(intake.items) if intake else [])

    def surroundings(ticker: str, now: datetime) -> Surroundings:
        context = Context.model_validate_json(moments.get((ticker, now), ("", None))[1] or "{}")
        return Surroundings(context.market_returns, context.market_news, context.features)

    def new_strategy(session: ModelSession) -> Strategy:
        if isinstance(strategy := _new_strategy(config, given, session), MemoryAgent):
            strategy.services.intake = _RecordedIntake(**vars(strategy.services.intake), look_up=intake_of)
            strategy.services.surroundings = lambda market, index, hide: surroundings(market.ticker, market.now)
        return strategy

    replay = Replay(journal, config, models, new_strategy)
    return Rebuild(_plan(journal, config), replay, AccountCheck(journal), _doubts(journal, new_strategy(models)))


@dataclass(frozen=True)
class _RecordedIntake(Intake):
    look_up: Callable[[DocumentBatch], IntakeResult] = field(kw_only=True)

    def take(self, batches: Sequence[DocumentBatch]) -> list[IntakeResult]:
        return list(map(self.look_up, batches))


def _plan(journal: Journal, config: Config) -> Plan:
    manifest, run = journal.manifest(), config.run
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


def _doubts(journal: Journal, strategy: Strategy) -> dict[str, bool]:
    checkpoint, digest, made_by = journal.checkpoint(), source_digest(strategy), journal.manifest().version
    is_edited = checkpoint.was_edited or bool(checkpoint.source and digest and checkpoint.source != digest)
    return {
        "the strategy's class has been edited": is_edited,
        "a template was mended halfway": any(n.code == "template" for n in journal.manifest().config_notices),
        f"it was made by version {made_by}": made_by != version("memtrader"),
    }


def _new_strategy(config: Config, given: GivenStrategy, models: ModelSession) -> Strategy:
    """Each rebuild needs one that has seen nothing."""
    try:
        unused = deepcopy(given)
    except Exception as error:  # Whatever it holds may refuse to be copied, in any way.
        raise ConfigError(f"The strategy cannot be copied for each rebuild ({error}). Pass its class.") from error
    return open_strategy(config, models, unused)
