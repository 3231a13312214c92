"""Starts and resumes runs. A new run is a folder with no days yet, so both go the same way."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from memtrader.config import AGENT, MEMORY, Config, Settings
from memtrader.config.changes import allowed_changes
from memtrader.config.presets import preset_notices, with_preset
from memtrader.config.strategies import GivenStrategy, again, given_again, open_strategy, settled
from memtrader.engine.days import run_days
from memtrader.engine.inheritance import begin
from memtrader.engine.loop import Engine
from memtrader.engine.plan import Plan, make_plan
from memtrader.engine.progress import ProgressCallback, reporting
from memtrader.engine.splice import as_read, splice
from memtrader.errors import ConfigError, InputError, MemtraderError, ModelError, RunInterrupted, RunStoppedError
from memtrader.journal.caveats import bearing_on
from memtrader.journal.database import Journal
from memtrader.journal.folder import OWN_DATA, OWN_PROMPTS, RunFolder
from memtrader.journal.recorder import Recorder, empty_start, reopen_models
from memtrader.journal.records import Manifest
from memtrader.journal.run import Run
from memtrader.llm.backend import Backend
from memtrader.llm.meter import CapReachedError, Meter
from memtrader.llm.session import ModelSession
from memtrader.strategy.day import Strategy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    folder: RunFolder
    backend: Backend | None = None
    progress: ProgressCallback | bool | None = None
    strategy: GivenStrategy = None

    def start(self, config: Config, keep_data: bool = False) -> Run:
        """`keep_data` copies the dataset into the run folder."""
        config_notices, config = preset_notices(config), with_preset(config, self.backend)
        run = config.run
        plan, inheritance = begin(config)
        config = config.with_settings({"run.tickers": list(plan.histories)})
        data = Path(run.data or "").resolve()
        with ModelSession(config.models(), self.backend) as models:
            strategy = open_strategy(config, models, self.strategy)
            start = inheritance.start(plan, config, models) if inheritance else empty_start(config)
            resolved = {
                "run.data": OWN_DATA if keep_data else data,
                "run.start": plan.start,
                "run.end": plan.days[-1],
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
                config_notices=config_notices,
            )
            earlier = {ticker: plan.earlier_bars(history) for ticker, history in plan.histories.items()}
            self.folder.create(manifest, start, earlier, data if keep_data else None)
            with self.folder.writing() as journal, self._explaining_stops(journal):
                self._write(config, plan, strategy, models, journal, manifest)
                del plan, strategy  # Reading a large run needs their room.
                return self._export()

    def resume(self, settings: Settings) -> Run:
        with self.folder.writing() as journal:
            manifest, last_day = journal.manifest(), journal.last_day()
            config = Config.load(self.folder.config).with_settings(settings)
            changes = allowed_changes(self.folder.path, manifest.config, config)
            if last_day and config.run.end and config.run.end < last_day:
                raise ConfigError(
                    f"{self.folder.path} has decided up to {last_day}, and decisions are final. To score a shorter "
                    f"window: memtrader score {self._quoted_path} --end {config.run.end}"
                )
            is_forward = manifest.is_forward or "run.end" in changes
            if last_day == manifest.config.run.end and not is_forward:
                return self._refresh(config, journal, manifest.config.with_settings(changes))
            given = given_again(manifest.config.run.strategy, self.strategy)
            plan = make_plan(config.run, origin=manifest.origin, decide_ahead=is_forward)
            stored = manifest.config.with_settings({**changes, "run.end": max(plan.days[-1], last_day or plan.start)})
            amended = manifest.model_copy(update={"config": stored, "is_forward": is_forward})
            with reopen_models(config, journal, self.backend) as models:
                strategy = open_strategy(config, models, given)
                with self._explaining_stops(journal):
                    self._write(config, plan, strategy, models, journal, amended)
                    del plan, strategy
                    return self._export()

    def _refresh(self, config: Config, journal: Journal, stored: Config) -> Run:
        """A finished run takes its new limits and prices, and gets back any of its files that are missing."""
        if stored != (manifest := journal.manifest()).config:
            with journal.transaction():
                journal.set_manifest(manifest.model_copy(update={"config": stored}))
                journal.set_spending(Meter(config.prices, earlier=journal.spending()).spending())
            self.folder.save_config(stored)
        Recorder(self.folder, journal, config).close()
        return self._export()

    def _write(
        self, config: Config, plan: Plan, strategy: Strategy, models: ModelSession, journal: Journal, manifest: Manifest
    ) -> None:
        joined = splice(plan, journal, config.run.protocol.moment)
        notices = [*plan.notices, *joined.notices]
        with journal.transaction():
            journal.set_manifest(manifest.model_copy(update={"notices": notices, "coming": plan.coming}))
            journal.set_delistings(plan.delistings)
            journal.add_bars(joined.late_bars, joined.scales)
        self.folder.save_config(manifest.config)
        log.info("Writing the run to %s", self.folder.path)
        for notice in (*manifest.config_notices, *bearing_on(notices, config.run.strategy in (AGENT, MEMORY))):
            log.warning("%s", notice.message)
        with closing(Recorder(self.folder, journal, config)) as recorder, reporting(self.progress) as report:
            start = recorder.start()
            market = plan.market({t: as_read(h, journal, joined.scales[t]) for t, h in plan.histories.items()})
            engine = Engine(plan, config, strategy, models, start, market)
            self.folder.decisions.unlink(missing_ok=True)  # Or a kill would leave a stale one.
            try:
                for steps in run_days(engine, plan, strategy, report):
                    bars = [pair for step in steps for pair in plan.bars_of(step.day, step.tickers)]
                    recorder.add(steps, bars, joined.scales, engine.limits(), engine.checkpoint, models)
                with journal.transaction():  # With no new day, a bar that has come since may still hold a stop.
                    recorder.add_limits(engine.limits())
            except BaseException as stop:
                models.stop(stop)
                # What stopped the run, such as a full disk, may stop this too, and is the error to report.
                with suppress(MemtraderError, OSError):
                    with journal.transaction():
                        recorder.add_usage(models)
                    self._export()
                raise

    @contextmanager
    def _explaining_stops(self, journal: Journal) -> Iterator[None]:
        path, strategy = self.folder.path, journal.manifest().config.run.strategy
        advice = f"To continue: memtrader resume {self._quoted_path} {again(strategy)}".strip()
        try:
            yield
        except InputError:
            raise
        except CapReachedError as error:
            raise RunStoppedError(str(error), path, f"{advice} --set {error.key}=MORE") from error
        except MemtraderError as error:
            if isinstance(error, ModelError) and not journal.last_day():
                advice = f"No day is done, so to change the model, delete the run. {advice}"
            raise RunStoppedError(str(error), path, advice) from error
        except OSError as error:
            cause = f"{error.filename or path} cannot be written: {error.strerror or error}."
            raise RunStoppedError(cause, path, advice) from error
        except KeyboardInterrupt:
            raise RunInterrupted("Interrupted.", path, advice) from None

    @property
    def _quoted_path(self) -> str:
        return shlex.quote(str(self.folder.path))

    def _export(self) -> Run:
        run = Run(self.folder.path)
        self.folder.save_decisions(line for lines in run.decision_batches() for line in lines)
        return run
