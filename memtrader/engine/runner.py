"""Starts and resumes runs. A new run is a folder with no days yet, so both go the same way."""

import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from memtrader.agent.services import AgentServices
from memtrader.config import Config, Settings
from memtrader.config.changes import allowed_changes
from memtrader.config.strategies import agent_services
from memtrader.engine.inheritance import begin, standing_in
from memtrader.engine.loop import DayLoop, Progress
from memtrader.engine.plan import Plan, make_plan
from memtrader.engine.splice import splice
from memtrader.engine.steps import Engine
from memtrader.errors import ConfigError, InputError, MemtraderError, ModelError, RunInterrupted, RunStoppedError
from memtrader.journal.database import Journal, Manifest
from memtrader.journal.folder import OWN_DATA, OWN_PROMPTS, RunFolder
from memtrader.journal.run import Run
from memtrader.llm.backend import Backend
from memtrader.llm.meter import CapReachedError, Meter
from memtrader.llm.session import ModelSession
from memtrader.memory.store import MemoryStore

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    folder: RunFolder
    backend: Backend | None = None
    report: Callable[[Progress], None] | None = None

    def start(self, config: Config, keep_data: bool = False) -> Run:
        """`keep_data` copies the dataset into the run folder."""
        run = config.run
        plan, inheritance = begin(config)
        config = config.with_settings({"run.tickers": list(plan.histories)})
        data = Path(run.data or "").resolve()
        with ModelSession(config.models(), self.backend) as models:
            agent = agent_services(config, models)
            inherited = inheritance.standings(plan, data, models.identities["embeddings"]) if inheritance else {}
            resolved = {
                "run.data": OWN_DATA if keep_data else data,
                "run.start": plan.start,
                "run.end": plan.days[-1],
                "run.warmup": run.warmup_days,
                "run.memory_from": run.memory_from and run.memory_from.resolve(),
                "intake.sentiment_model": config.intake.sentiment_model and config.intake.sentiment_model.resolve(),
                "agent.mode": agent.mode,
                "prompts.folder": OWN_PROMPTS,
            }
            manifest = Manifest(
                version=version("memtrader"),
                config=config.with_settings(resolved),
                templates=models.templates.files(),
                models=models.identities,
                origin=plan.origin,
                periods_per_year=plan.periods_per_year,
                fictional=plan.fictional,
                warnings=plan.warnings,
            )
            self.folder.create(manifest, inherited, data if keep_data else None)
            with self.folder.writing() as journal, self._explaining_stops(journal):
                return self._write(config, plan, agent, models, journal, manifest)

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
                if changes:
                    stored = manifest.config.with_settings(changes)
                    with journal.transaction():
                        journal.set_manifest(manifest.model_copy(update={"config": stored}))
                        journal.set_spending(Meter(config.prices, earlier=journal.spending()).spending())
                    self.folder.save_config(stored)
                with closing(self._open_store(config, journal)):
                    return self._export()
            plan = make_plan(config.run, origin=manifest.origin, decide_ahead=is_forward)
            stored = manifest.config.with_settings({**changes, "run.end": max(plan.days[-1], last_day or plan.start)})
            amended = manifest.model_copy(update={"config": stored, "is_forward": is_forward})
            with reopen_models(config, journal, self.backend) as models:
                agent = agent_services(config, models)
                with self._explaining_stops(journal):
                    return self._write(config, plan, agent, models, journal, amended)

    def _write(
        self,
        config: Config,
        plan: Plan,
        agent: AgentServices,
        models: ModelSession,
        journal: Journal,
        manifest: Manifest,
    ) -> Run:
        joined = splice(plan, journal, config.run.protocol.moment)
        warnings = [*plan.warnings, *joined.warnings]
        with journal.transaction():
            journal.set_manifest(manifest.model_copy(update={"warnings": warnings}))
            journal.set_delistings(plan.delistings)
            journal.add_bars(joined.late_bars, joined.scales)
        self.folder.save_config(manifest.config)
        log.info("Writing the run to %s", self.folder.path)
        for warning in warnings:
            log.warning("%s", warning)
        with closing(self._open_store(config, journal)) as store:
            standings = {t: standing_in(journal, t, store.memories(t, only_alive=True)) for t in config.run.tickers}
            models.embedder.check_width(m.vector for own in standings.values() for m in own.memories)
            desk = Engine(config, plan, agent, standings)
            self.folder.decisions.unlink(missing_ok=True)  # Or a kill would leave a stale one.
            try:
                DayLoop(plan, joined.scales, models.meter, journal, store).run(desk, self.report or (lambda _: None))
            except BaseException as stop:
                models.stop(stop)
                # What stopped the run, such as a full disk, may stop this too, and is the error to report.
                with suppress(MemtraderError, OSError):
                    self._finish(models, journal)
                raise
            return self._finish(models, journal)

    @contextmanager
    def _explaining_stops(self, journal: Journal) -> Iterator[None]:
        to_continue = f"To continue: memtrader resume {self._quoted_path}"
        try:
            yield
        except InputError:
            raise
        except CapReachedError as error:
            raise RunStoppedError(f"{error} {to_continue} --set {error.key}=MORE", self.folder.path) from error
        except MemtraderError as error:
            never_worked = isinstance(error, ModelError) and not journal.last_day()
            afresh = "No day is done, so to change the model, delete the run. " if never_worked else ""
            raise RunStoppedError(f"{error} {afresh}{to_continue}", self.folder.path) from error
        except OSError as error:
            cause = f"{error.filename or self.folder.path} cannot be written: {error.strerror or error}."
            raise RunStoppedError(f"{cause} {to_continue}", self.folder.path) from error
        except KeyboardInterrupt:
            raise RunInterrupted(f"Interrupted. {to_continue}", self.folder.path) from None

    @property
    def _quoted_path(self) -> str:
        return shlex.quote(str(self.folder.path))

    def _open_store(self, config: Config, journal: Journal) -> MemoryStore:
        return MemoryStore(self.folder.memory, {ticker: journal.memories(ticker) for ticker in config.run.tickers})

    def _finish(self, models: ModelSession, journal: Journal) -> Run:
        with journal.transaction():
            journal.set_spending(models.meter.spending())
        return self._export()

    def _export(self) -> Run:
        run = Run(self.folder.path)
        self.folder.save_decisions(run.decisions())
        return run


def reopen_models(config: Config, journal: Journal, backend: Backend | None) -> ModelSession:
    """It refuses other templates or models than the run began with."""
    manifest = journal.manifest()
    models = ModelSession(config.models(), backend, spent=journal.spending(), identities=manifest.models)
    for name, source in models.templates.files().items():
        if source != manifest.templates.get(name, source):
            raise ConfigError(f"The template {name} has changed since the run began. Restore it, or start a new run.")
    return models
