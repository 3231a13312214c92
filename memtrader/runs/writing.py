"""Starts and resumes runs. A new run is a folder with no days yet, so both go the same way."""

import logging
import shlex
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from memtrader.errors import ConfigError, ModelError, RunStoppedError
from memtrader.llm.backend import Backend
from memtrader.llm.cache import Cache
from memtrader.memory.store import MemoryStore
from memtrader.runs.config import PATH_KEYS, Config, Settings
from memtrader.runs.equipment import Equipment, equip
from memtrader.runs.folder import OWN_DATA, OWN_PROMPTS, RunFolder
from memtrader.runs.journal import Journal, Manifest
from memtrader.runs.loop import DayLoop, Progress
from memtrader.runs.plan import Plan, make_plan
from memtrader.runs.run import Run

MAY_CHANGE = (
    "run.data",
    "llm.base_url",
    "llm.api_key_env",
    "llm.timeout",
    "llm.retries",
    "llm.max_output_tokens",
    "llm.device",
)
MAY_CHANGE_IN_MODEL = ("address", "max_output_tokens")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Writer:
    folder: RunFolder
    backend: Backend | None = None
    report: Callable[[Progress], None] | None = None

    def start(self, config: Config, keep_data: bool = False) -> Run:
        """`keep_data` copies the dataset into the run folder."""
        plan = make_plan(config.run)
        with closing(Cache()) as cache:
            equipment = equip(config, cache, self.backend)
            resolved = {
                "run.data": OWN_DATA if keep_data else Path(config.run.data or "").resolve(),
                "run.start": plan.start,
                "run.end": plan.days[-1],
                "agent.mode": equipment.mode,
                "prompts.folder": OWN_PROMPTS,
            }
            manifest = Manifest(
                version=version("memtrader"),
                config=config.with_settings(resolved),
                templates=equipment.faculties.templates.files(),
                models=equipment.models,
                benchmark=plan.benchmark,
                periods_per_year=plan.periods_per_year,
                fictional=plan.fictional,
                warnings=plan.warnings,
            )
            self.folder.create(manifest, config.run.data if keep_data else None)
            with self.folder.journal() as journal, self.folder.lock():
                return self._write(config, plan, equipment, journal)

    def resume(self, settings: Settings) -> Run:
        with self.folder.journal() as journal, self.folder.lock(), closing(Cache()) as cache:
            manifest = journal.manifest()
            config = Config.load(self.folder.config).with_settings(settings)
            changes = self._allowed_changes(manifest.config, config)
            if journal.last_day() == manifest.config.run.end:
                with closing(self._open_store(config, journal)):
                    return self._finish()
            plan = make_plan(config.run)
            equipment = equip(config, cache, self.backend)
            _check_equipment(manifest, equipment)
            warnings = list(dict.fromkeys([*manifest.warnings, *plan.warnings]))
            stored = manifest.config.with_settings(changes)
            return self._write(
                config, plan, equipment, journal, manifest.model_copy(update={"config": stored, "warnings": warnings})
            )

    def _write(
        self, config: Config, plan: Plan, equipment: Equipment, journal: Journal, amended: Manifest | None = None
    ) -> Run:
        log.info("Writing the run to %s", self.folder.path)
        to_continue = f"To continue: memtrader resume {shlex.quote(str(self.folder.path))}"
        for warning in plan.warnings:
            log.warning(warning)
        with closing(self._open_store(config, journal)) as store:
            loop = DayLoop(config, plan, equipment, journal, store)
            loop.check_the_past()
            if amended:
                journal.amend(amended)
                self.folder.save_config(amended.config)
            self.folder.decisions.unlink(missing_ok=True)  # Or a kill would leave a stale one.
            try:
                loop.run(self.report or (lambda _: None))
            except (ModelError, RunStoppedError) as error:
                afresh = "" if journal.last_day() else "No day is done, so to change the model, delete the run. "
                raise RunStoppedError(f"{error} {afresh}{to_continue}") from error
            except KeyboardInterrupt as interrupt:
                interrupt.add_note(to_continue)
                raise
            finally:
                run = self._finish()
        return run

    def _open_store(self, config: Config, journal: Journal) -> MemoryStore:
        return MemoryStore(self.folder.memory, {ticker: journal.memories(ticker) for ticker in config.run.tickers})

    def _finish(self) -> Run:
        run = Run(self.folder.path)
        self.folder.save_decisions(run.decisions())
        return run

    def _allowed_changes(self, stored: Config, wanted: Config) -> Settings:
        before, after = stored.settings(), wanted.settings()
        for key in PATH_KEYS:
            before[key] = str((self.folder.path / before[key]).resolve())
            after[key] = after[key] and str(Path(after[key]).resolve())
        changes = {key: value for key, value in after.items() if value != before[key]}
        if key := next((key for key in changes if key not in MAY_CHANGE), ""):
            raise ConfigError(
                f"{key} cannot change within a run (it was {before[key]!r}, and is now {after[key]!r}). "
                f"Start a new run. These may change: {', '.join(MAY_CHANGE)}."
            )
        return changes


def _check_equipment(manifest: Manifest, equipment: Equipment) -> None:
    for file_name, source in equipment.faculties.templates.files().items():
        if source != manifest.templates.get(file_name, source):
            raise ConfigError(
                f"The template {file_name} has changed since the run began. Restore it, or start a new run."
            )
    for job, then in manifest.models.items():
        now = equipment.models[job]
        for key in sorted((then.keys() | now.keys()) - set(MAY_CHANGE_IN_MODEL)):
            if then.get(key) != now.get(key):
                raise ConfigError(
                    f"The model for {job} is not the one that the run began with: its {key} was {then.get(key)}, "
                    f"and is now {now.get(key)}. Start a new run."
                )
