"""Starts and resumes runs. A new run is a folder with no days yet, so both go the same way."""

import logging
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from memtrader.config import AGENT, MEMORY, Config, Settings
from memtrader.config.changes import allowed_changes
from memtrader.config.presets import with_preset
from memtrader.config.strategies import (
    GivenStrategy,
    again,
    given_again,
    open_strategy,
    settled,
    unheeded_by,
    watched_dataset,
)
from memtrader.engine.changing import Wish, decided_until, granted, recorded, spending_after
from memtrader.engine.inheritance import begin
from memtrader.engine.loop import Engine
from memtrader.engine.plan import Plan, make_plan
from memtrader.engine.progress import Progress, ProgressCallback, reporting
from memtrader.engine.splice import Splice, splice
from memtrader.engine.steps import whole_days
from memtrader.errors import (
    ConfigError,
    InputError,
    MemtraderError,
    ModelError,
    RunInterrupted,
    RunStoppedError,
    TemplateFailedError,
)
from memtrader.journal.caveats import bearing_on
from memtrader.journal.database import Journal
from memtrader.journal.folder import OWN_DATA, OWN_PROMPTS, RunFolder
from memtrader.journal.recorder import FinishedDay, Recorder, empty_start, reopen_models
from memtrader.journal.records import Checkpoint, Manifest, Sitting, StepRecord
from memtrader.journal.run import Run
from memtrader.journal.writing import add_earlier_closes, exchanges_of
from memtrader.llm.backend import Backend
from memtrader.llm.hub import trained_until
from memtrader.llm.knowledge import Knowledge
from memtrader.llm.meter import CapReachedError, Meter
from memtrader.llm.session import ModelSession
from memtrader.results import Notice, brief_warnings
from memtrader.rules import Schedule
from memtrader.strategy.attributes import attributes_digest, lent
from memtrader.strategy.day import Strategy
from memtrader.strategy.loading import ASSISTANT, is_built_in, source_digest
from memtrader.strategy.outside import Outside, closed_afterwards
from memtrader.strategy.watching import watching
from memtrader.trust import Pair, confirm

FAILURES_TO_STOP = 5
CatchUp = Callable[[Journal, Config, Strategy], None]
"""A function that gives a new instance of a strategy the state that it had after the journal's last day."""
log = logging.getLogger(__name__)


def run_days(engine: Engine, plan: Plan, strategy: Strategy, report: ProgressCallback) -> Iterator[list[StepRecord]]:
    """Run each day and yield its records. The caller must record them before it asks for the next day."""
    total = len(plan.days)
    done, checkpoint = total - len({step.day for step in engine.steps}), engine.checkpoint
    is_own, attributes = not is_built_in(strategy), None
    for n, steps in enumerate(whole_days(engine.steps)):
        if not n:
            report(Progress(done, total, steps[0].day, not steps[0].is_scored, {}))
            attributes = attributes_digest(strategy) if is_own else None
        records = [engine.run(step) for step in steps]
        if not n:
            _note_edit(checkpoint, strategy, steps[0].day)
        if is_own and not checkpoint.changes_attributes:
            checkpoint.changes_attributes = not attributes or attributes != attributes_digest(strategy)
        yield records
        done += len({step.day for step in steps})
        signals = {ticker: made.signal for record in records for ticker, made in record.decisions.items()}
        day = records[-1].day
        report(
            Progress(done, total, day, not records[-1].is_scored, {t: signal.action for t, signal in signals.items()})
        )
        for ticker, signal in signals.items():
            # The run stops at each multiple of the limit, so that a resumed run gets as many new tries.
            if (failures := checkpoint.failures[ticker]) and failures % FAILURES_TO_STOP == 0:
                raise RunStoppedError(
                    f"{ticker} failed {failures} decisions in a row, last on {day} ({signal.reason})."
                )


def _note_edit(checkpoint: Checkpoint, strategy: Strategy, day: date) -> None:
    source = source_digest(strategy)
    if checkpoint.source and source and source != checkpoint.source:
        checkpoint.was_edited = True
        edited = f"The strategy's code was edited before {day}, so the earlier days are those of other code."
        checkpoint.warn(Notice("strategy", edited, "edited"))
    checkpoint.source = source


def _pairs_in_use(config: Config) -> list[Pair]:
    return [] if config.llm.offline else config.pairs


class Resumption(NamedTuple):
    config: Config
    """The config to go on with, whose paths hold from the working folder."""
    manifest: Manifest
    """The manifest with the settings that change."""
    plan: Plan | None
    """The plan of the run, or None if it is finished."""


@dataclass(frozen=True)
class Runner:
    folder: RunFolder
    backend: Backend | None = None
    progress: ProgressCallback | bool | None = None
    strategy: GivenStrategy = None
    is_morning: bool = False
    """Whether to go on to each market's next open. The brief then has the warnings."""

    def start(self, config: Config, keep_data: bool = False) -> Run:
        """Create the run folder and decide every day. `keep_data` copies the dataset into that folder."""
        config = with_preset(config, self.backend)
        run = config.run
        confirm(_pairs_in_use(config))
        plan, inheritance = begin(config, self.is_morning)
        config = config.with_settings({"run.tickers": list(plan.histories)})
        data = Path(run.data or "").resolve()
        with lent(self.strategy), ModelSession(config.models(), self.backend) as models:
            with watching(watched_dataset(config)) as peeks:
                strategy = open_strategy(config, models, self.strategy)
            start = inheritance.start(plan, config, models) if inheritance else empty_start(config)
            resolved = {
                "run.data": OWN_DATA if keep_data else data,
                "run.start": plan.start,
                "run.end": max(plan.days[-1], plan.start),
                "run.warmup": run.warmup_days,
                "run.memory_from": run.memory_from and run.memory_from.resolve(),
                "intake.sentiment_model": config.intake.sentiment_model and config.intake.sentiment_model.resolve(),
                "prompts.folder": OWN_PROMPTS,
            }
            manifest = Manifest(
                version=version("memtrader"),
                config=settled(config, strategy).with_settings(resolved),
                templates=models.templates.files(),
                models=models.identities,
                origin=plan.origin,
                periods_per_year=plan.periods_per_year,
                fictional=plan.fictional,
                notices=plan.notices,
                is_forward=self.is_morning,
                config_notices=[
                    *_trained_on_the_window(models, plan.days[0]),
                    *peeks,
                    *unheeded_by(strategy, config, plan.histories.values(), (plan.start, plan.days[-1])),
                ],
                knowledge=Knowledge.kept(models.cache, models.identities.get("decisions", {}), plan.fictional),
            )
            earlier = {ticker: plan.earlier_bars(history) for ticker, history in plan.histories.items()}
            self.folder.create(manifest, start, earlier, data if keep_data else None)
            with self.folder.writing() as journal, self._explaining_stops(journal):
                joined = splice(plan, journal, manifest)
                self._save(journal, joined)
                with closed_afterwards(strategy, is_whole_run=True):
                    self._write(config, joined, strategy, models, journal)
                return self._run()

    def resume(self, settings: Settings, catch_up: CatchUp) -> Run:
        return self._go_on(partial(self._resumption, settings=settings), catch_up)

    def go_live(self, wish: Wish, catch_up: CatchUp) -> Run:
        """Make the change that the user wishes for, if any, and decide every day up to each market's next open."""

        def resumption(journal: Journal) -> Resumption:
            confirm(_pairs_in_use(wish.config))
            config, manifest = granted(wish, journal, self.backend)
            manifest = manifest.model_copy(update={"is_forward": True})
            config = config.with_settings({"run.end": None})
            return Resumption(config, manifest, make_plan(config, date.min, manifest, True, decided_until(journal)))

        return self._go_on(resumption, catch_up)

    def _go_on(self, resumption: Callable[[Journal], Resumption], catch_up: CatchUp) -> Run:
        # Once an earlier release's journal is migrated, that release cannot open it. So it stays as it is unless the
        # run has something to change, and nothing that can be known beforehand stands in the way.
        if self.folder.has_old_format():
            with self.folder.lock(), self.folder.journal() as journal:
                config, manifest, plan = resumption(journal)
                if not plan and manifest == journal.manifest():
                    return self._refresh(config, journal, manifest.config)
                if plan:
                    splice(plan, journal, manifest)
                    trial = config.with_settings({"prompts.folder": None})
                    with reopen_models(trial, manifest, journal.spending(), self.backend, may_mend=True) as models:
                        open_strategy(trial, models, given_again(manifest.config.run.strategy, self.strategy))
        with self.folder.writing() as journal:
            before, last_day = journal.manifest(), journal.last_day()
            self.folder.save_templates(before.templates)
            config, manifest, plan = resumption(journal)
            if not plan:
                return self._refresh(config, journal, manifest.config)
            end = max(plan.days[-1], last_day or plan.start, plan.start)
            amended: dict[str, object] = {"config": manifest.config.with_settings({"run.end": end})}
            amended |= {"version": version("memtrader")} if manifest.earlier_release or not last_day else {}
            joined = splice(plan, journal, manifest.model_copy(update=amended))
            del plan
            if self.is_morning and _is_idle(joined, before):
                return self._run()
            spent = spending_after(journal, manifest)
            with (
                lent(self.strategy),
                reopen_models(config, manifest, spent, self.backend, manifest.has_failed_template) as models,
            ):
                manifest = _with_mended_templates(joined.manifest, models.templates.files(), last_day)
                strategy = open_strategy(config, models, given_again(manifest.config.run.strategy, self.strategy))
                if manifest.changes != before.changes:
                    found = _after_change(strategy, config, joined.plan, manifest.changes[-1].day)
                    manifest.config_notices = list(dict.fromkeys([*manifest.config_notices, *found]))
                with self._explaining_stops(journal):
                    with closed_afterwards(strategy, is_whole_run=True):
                        if last_day and _may_keep_state(strategy):
                            catch_up(journal, config, strategy)
                        self._save(journal, replace(joined, manifest=manifest))
                        self._write(config, joined, strategy, models, journal)
                    return self._run()

    def _resumption(self, journal: Journal, settings: Settings) -> Resumption:
        manifest, last_day = journal.manifest(), journal.last_day()
        config = Config.load(self.folder.config).with_own(settings)
        # Today's agent has longer prompts and slower reasons, so a run may adjust those two as it takes over.
        is_handover = manifest.earlier_agent and not journal.count_decisions(replayable=True)
        changes = allowed_changes(
            self.folder.path, manifest.config, config, ["agent.prompt_tokens", "agent.write_reason"] * bool(is_handover)
        )
        if last_day and config.run.end and config.run.end < last_day:
            raise ConfigError(
                f"{self.folder.path} has decided up to {last_day}, and decisions are final. To score a shorter "
                f"window: memtrader score {self._quoted_path} --end {config.run.end}"
            )
        is_forward = manifest.is_forward or "run.end" in changes
        amended = manifest.model_copy(
            update={"config": manifest.config.with_settings(changes), "is_forward": is_forward}
        )
        if last_day == manifest.config.run.end and not is_forward:
            return Resumption(config, amended, None)
        given_again(manifest.config.run.strategy, self.strategy)  # Refuse a missing strategy before reading any data.
        confirm(_pairs_in_use(config))
        return Resumption(config, amended, make_plan(config, stored=amended, decide_ahead=is_forward))

    def _refresh(self, config: Config, journal: Journal, stored: Config) -> Run:
        """Give a finished run its new spending caps and token prices, and restore a missing vector store."""
        if stored != (manifest := journal.manifest()).config:
            with journal.transaction():
                journal.set_manifest(manifest.model_copy(update={"config": stored}))
                journal.set_spending(Meter(config.prices, earlier=journal.spending()).spending())
            self.folder.save_config(stored)
        Recorder(self.folder, journal, config).close()
        return self._run()

    def _save(self, journal: Journal, joined: Splice) -> None:
        """Save the settings and what the dataset has gained, before any new day is decided."""
        before, manifest, plan = journal.manifest(), joined.manifest, joined.plan
        self.folder.remove_exports()
        # After a kill between the two, the next morning takes the file's new settings for a change.
        self.folder.save_config(manifest.config)
        with journal.transaction():
            if manifest.changes != before.changes:
                manifest = recorded(journal, manifest)
            newcomers = [h for ticker, h in plan.histories.items() if ticker not in before.origin.first_days]
            add_earlier_closes(journal, {history.ticker: plan.earlier_bars(history) for history in newcomers})
            journal.set_manifest(manifest)
            journal.set_delistings(plan.delistings)
            journal.add_bars(joined.late_bars, joined.scales)

    def _write(
        self, config: Config, joined: Splice, strategy: Strategy, models: ModelSession, journal: Journal
    ) -> None:
        plan, manifest = joined.plan, journal.manifest()
        log.info("Writing the run to %s", self.folder.path)
        for pair in _pairs_in_use(config):
            log.info("In this run, %s.", pair)
        about_data = bearing_on(plan.notices, config.run.strategy in (AGENT, MEMORY))
        for warning in () if self.is_morning else brief_warnings([*manifest.config_notices, *about_data]):
            log.warning("%s", warning)
        with (
            closing(Recorder(self.folder, journal, config)) as recorder,
            recorder.metering(models),
            reporting(self.progress) as report,
        ):
            engine = Engine(plan, config, strategy, models, recorder.start)
            sitting = Sitting(last_bars=plan.last_bars, delisted=engine.delisted, changes=len(manifest.changes))
            try:
                if config.run.strategy in (AGENT, MEMORY):
                    recorder.store.open()  # Before any thread starts, since it may change the working folder briefly.
                if config.run.strategy == AGENT:
                    models.send_ahead("intake", engine.readings())
                for steps in run_days(engine, plan, strategy, report):
                    bars = [pair for step in steps for pair in plan.bars_of(step.day, step.tickers)]
                    checkpoint = engine.checkpoint.model_dump_json()
                    day = FinishedDay(steps, bars, joined.scales, list(engine.limits()), checkpoint)
                    recorder.add(day, models, sitting, may_wait=_is_free(steps, strategy))
                recorder.commit(models, sitting)
                with journal.transaction():  # With no new day, a bar that has come since may still hold a stop.
                    recorder.add_limits(engine.limits())
                    journal.set_manifest(journal.manifest().model_copy(update={"coming": plan.coming}))
            except BaseException as stop:
                models.stop(stop)
                # What stopped the run, such as a full disk, may stop this too, and is the error to report.
                with suppress(MemtraderError, OSError):
                    recorder.commit(models, sitting)
                    with journal.transaction():
                        recorder.add_usage(models)
                        if isinstance(stop, TemplateFailedError):
                            journal.set_manifest(journal.manifest().model_copy(update={"has_failed_template": True}))
                raise

    @contextmanager
    def _explaining_stops(self, journal: Journal) -> Iterator[None]:
        path, strategy = self.folder.path, journal.manifest().config.run.strategy
        command = "daily" if self.is_morning else "mcp" if strategy == ASSISTANT else "resume"
        advice = f"To continue: memtrader {command} {self._quoted_path} {again(strategy)}".strip()
        try:
            yield
        except TemplateFailedError as error:
            raise TemplateFailedError(f"{error} Mend it in {path / OWN_PROMPTS}. {advice}") from error
        except InputError:
            raise
        except CapReachedError as error:
            raise RunStoppedError(str(error), path, f"{advice} --set {error.key}=MORE") from error
        except MemtraderError as error:
            if isinstance(error, ModelError) and not journal.last_day():
                advice = f"No day was finished. To use another model, delete the run and start again. {advice}"
            raise RunStoppedError(str(error), path, advice) from error
        except OSError as error:
            cause = f"{error.filename or path} cannot be written: {error.strerror or error}."
            raise RunStoppedError(cause, path, advice) from error
        except KeyboardInterrupt:
            raise RunInterrupted("Interrupted.", path, advice) from None

    @property
    def _quoted_path(self) -> str:
        return shlex.quote(str(self.folder.path))

    def _run(self) -> Run:
        return Run(self.folder.path)


def _is_free(steps: Sequence[StepRecord], strategy: Strategy) -> bool:
    """Tell whether a day can be decided again at no cost: it asked no model or program, and was not decided live."""
    is_live = any(made.recorded_at for step in steps for made in step.decisions.values())
    has_asked = any(any(exchanges_of(step).values()) for step in steps)
    return not (is_live or has_asked or isinstance(strategy, Outside))


def _may_keep_state(strategy: Strategy) -> bool:
    return not (strategy.is_stateless if isinstance(strategy, Outside) else is_built_in(strategy))


def _is_idle(joined: Splice, stored: Manifest) -> bool:
    """Tell whether the run has nothing to decide or to record, so that no model needs to be opened."""
    # On the news schedule, news may still make a decision due for an open that was passed without one.
    reached = {} if stored.config.run.schedule is Schedule.NEWS else stored.coming
    done = {(ticker, session.day) for ticker, session in reached.items() if session.is_reached}
    left = {(ticker, day) for ticker, days in joined.plan.days_of.items() for day in days}
    is_same = joined.manifest.model_dump() == stored.model_dump() and joined.plan.coming == stored.coming
    return is_same and not joined.late_bars and left <= done


def _after_change(strategy: Strategy, config: Config, plan: Plan, day: date) -> list[Notice]:
    return unheeded_by(strategy, config, plan.histories.values(), (min(day, plan.days[-1]), plan.days[-1]))


def _with_mended_templates(manifest: Manifest, files: Mapping[str, str], last_day: date | None) -> Manifest:
    mended = {name: files[name] for name, source in manifest.templates.items() if files.get(name, source) != source}
    said = [f"The template {name} was mended after {last_day}, so earlier days had another." for name in mended]
    changes = {"templates": manifest.templates | mended, "has_failed_template": False}
    found = [*manifest.config_notices, *(Notice("template", each) for each in said if last_day)]
    return manifest.model_copy(update={**changes, "config_notices": found})


def _trained_on_the_window(models: ModelSession, first_day: date) -> Iterator[Notice]:
    for model in dict.fromkeys(job.model for job in models.settings.jobs.values()):
        if (last := trained_until(model)) and last >= first_day:
            learned = f"{model} was fine-tuned on texts dated up to {last}, and this run begins on {first_day}."
            yield Notice("model", f"{learned} The model may therefore know what happened during the run.")
