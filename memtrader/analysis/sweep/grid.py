"""Reads a grid file, and lists its runs."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from memtrader.config import AGENT, JOURNAL_FILE, MEMORY, PATH_KEYS, Config, flatten
from memtrader.config.changes import MAY_CHANGE
from memtrader.config.presets import with_preset
from memtrader.config.strategies import check_name
from memtrader.errors import ConfigError, DataError, RunFolderError
from memtrader.journal.folder import RunFolder
from memtrader.journal.records import Manifest
from memtrader.settings import Section, explain
from memtrader.strategy.loading import class_name, file_of, located
from memtrader.tables.files import read_toml


class Window(Section):
    start: date | None = None
    end: date | None = None


class Grid(Section):
    config: Path | None = None
    data: Path | None = None
    strategies: list[str] = Field(default_factory=list)
    models: list[str | dict[str, Any]] = Field(default_factory=list)
    tickers: list[str | list[str]] = Field(default_factory=list)
    windows: list[Window] = Field(default_factory=list)
    repeats: int = Field(1, ge=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    vary: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    variant: str
    """The model, and the settings that the grid varies."""
    config: Config
    varied: tuple[str, ...] = ()
    """Of the limits and addresses, which otherwise leave a run the same run, those that the grid varies."""

    stored_name: str | None = None
    """The name of the folder in which an earlier release made this run, if one did."""

    @property
    def tickers(self) -> str:
        return "+".join(self.config.run.tickers)

    @property
    def window(self) -> str:
        return f"{self.config.run.start or 'the start'} to {self.config.run.end or 'the end'}"

    @property
    def name(self) -> str:
        """Of its folder. It ends in a digest of the experiment, so a grid can be edited and its runs still be found."""
        if self.stored_name:
            return self.stored_name
        # Only what differs from the defaults, so that a key which a later version adds leaves the names as they are.
        usual = Config().settings()
        experiment = {
            key: value
            for key, value in self.config.settings().items()
            if value != usual.get(key) and (key not in MAY_CHANGE or key.startswith("run."))
        } | {key: self.config.settings()[key] for key in self.varied}
        if file := file_of(self.config.run.strategy):  # Edited code is another trial.
            experiment["source"] = hashlib.sha256(file.read_bytes()).hexdigest()
        digest = hashlib.sha256(
            json.dumps([self.variant.partition(", ")[0], experiment], sort_keys=True).encode()
        ).hexdigest()
        model = re.split("[:/]", self.variant.partition(", ")[0])[-1]
        return re.sub(r"[^\w.+]+", "-", f"{model[:30]}-{self.tickers[:20]}-{digest[:8]}").strip("-.")


def read_grid(path: Path, runs: Path) -> list[Trial]:
    """Every run's config is checked here, before any starts. `runs` is the folder that holds them."""
    try:
        grid = Grid.model_validate(read_toml(path))
        trials = list(_trials(grid, path.parent))
    except DataError as error:
        raise ConfigError(str(error)) from error
    except ValidationError as error:
        raise ConfigError(f"{path}: {explain(error, Grid)}") from error
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from error
    if len({(t.variant, t.tickers, t.window, t.config.llm.repeat) for t in trials}) < len(trials):
        raise ConfigError(f"{path} has the same run twice. Give each model its own name, and list each value once.")
    earlier = _runs_of_earlier_releases(runs)
    trials = [_with_folder(trial, earlier) for trial in trials]
    has_earlier_agent = any(manifest.earlier_agent for manifest in earlier.values())
    if has_earlier_agent and any(t.config.run.strategy in (AGENT, MEMORY) and not t.stored_name for t in trials):
        raise RunFolderError(
            f"{runs.parent} has runs of an earlier release's agent, and this grid needs further runs, which today's "
            "agent would make. The two cannot be compared. Choose another --out."
        )
    return trials


def _runs_of_earlier_releases(runs: Path) -> dict[str, Manifest]:
    """Return the manifests of the sweep's runs that an earlier release finished, by the names of their folders."""
    found = {}
    for path in sorted(runs.glob(f"[!.]*/{JOURNAL_FILE}")):
        with suppress(RunFolderError), RunFolder(path.parent).journal() as journal:
            manifest = journal.manifest()
            if manifest.earlier_release and manifest.earlier_release.last_day == manifest.config.run.end:
                found[path.parent.name] = manifest
    return found


def _with_folder(trial: Trial, earlier: Mapping[str, Manifest]) -> Trial:
    """Apply the trial's preset, and give it the finished run of an earlier release that has its settings, if any.

    Such a run's name came from that release's defaults, so it is found by the settings that the grid names.
    """
    stated = {key: value for key, value in trial.config.settings().items() if key in trial.config.chosen()}
    compared = [key for key in stated if key in trial.varied or key not in (*MAY_CHANGE, "run.start", "prompts.folder")]
    wanted, trial = trial.config.run, replace(trial, config=with_preset(trial.config))
    for name, manifest in earlier.items():
        stored, run = manifest.config.settings(), manifest.config.run
        # A stored window has been moved inwards to the nearest trading days.
        shifts = ((run.start, wanted.start), (wanted.end, run.end))
        if all(stored.get(key) == stated[key] for key in compared) and all(
            0 <= (later - sooner).days < 5 for later, sooner in shifts if later and sooner
        ):
            return replace(trial, stored_name=name)
    return trial


def _trials(grid: Grid, folder: Path) -> Iterator[Trial]:
    base = Config.load(folder / grid.config) if grid.config else Config()
    varied = ({"run.strategy": grid.strategies} if grid.strategies else {}) | dict(flatten(grid.vary))
    if odd := [key for key, values in varied.items() if not isinstance(values, list) or not values]:
        raise ConfigError(f"vary.{odd[0]} should be a list of the values to try.")
    if axes_keys := [
        key for key in varied if key in ("run.tickers", "run.start", "run.end", "llm.model", "llm.repeat")
    ]:
        raise ConfigError(f"Vary {axes_keys[0]} with tickers, windows, models or repeats.")
    limits = tuple(key for key in varied if key in MAY_CHANGE and not key.startswith("run."))
    windows = [{f"run.{key}": day for key, day in window if day} for window in grid.windows] or [{}]
    tickers = [{"run.tickers": portfolio} for portfolio in grid.tickers] or [{}]
    axes = (grid.models or [{}], list(product(*varied.values())), windows, tickers, range(grid.repeats))
    for model, values, window, traded, repeat in product(*axes):
        of_model = {"llm.model": model} if isinstance(model, str) else dict(flatten(model))
        name, choice = of_model.pop("name", None), dict(zip(varied, values, strict=True))
        data = {"run.data": grid.data} if grid.data else {}
        settings = {**data, **dict(flatten(grid.settings)), **of_model, **choice, **window, **traded}
        paths = {key: folder / Path(str(settings[key])).expanduser() for key in PATH_KEYS if key in settings}
        config = base.with_settings({**settings, **paths, "llm.repeat": repeat})
        config = config.with_settings({k: Path(v).resolve() for k in PATH_KEYS if (v := config.settings()[k])})
        if not config.run.tickers or not config.run.data:
            raise ConfigError("A grid needs tickers and data.")
        check_name(config.run.strategy)
        config = config.with_settings({"run.strategy": (strategy := located(config.run.strategy, folder.resolve()))})
        if (file := file_of(strategy)) and not file.is_file():
            raise ConfigError(f"The strategy's file {file} does not exist.")
        choice.pop("run.strategy", None)
        names = [] if strategy == AGENT else [class_name(strategy)]
        names += [str(name or config.llm.model)] if strategy == AGENT or grid.models else []
        labels = (
            f"{key}={value if isinstance(value, str) else json.dumps(value, default=str)}"
            for key, value in choice.items()
        )
        yield Trial(", ".join([*names, *labels]), config, limits)
