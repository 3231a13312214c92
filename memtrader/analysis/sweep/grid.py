"""Reads a grid file, and lists its runs."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from memtrader.agent.config import Preset
from memtrader.config import AGENT, PATH_KEYS, Config, flatten
from memtrader.config.changes import MAY_CHANGE
from memtrader.config.presets import with_preset
from memtrader.config.strategies import check_name
from memtrader.errors import ConfigError, DataError, RunFolderError
from memtrader.journal.folder import RunFolder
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

    @property
    def tickers(self) -> str:
        return "+".join(self.config.run.tickers)

    @property
    def window(self) -> str:
        return f"{self.config.run.start or 'the start'} to {self.config.run.end or 'the end'}"

    @property
    def name(self) -> str:
        """Of its folder. It ends in a digest of the experiment, so a grid can be edited and its runs still be found."""
        # Only what differs from the defaults, so that a key which a later version adds leaves the names as they are.
        usual = Config().settings()
        experiment = {
            key: value
            for key, value in self.config.settings().items()
            if value != usual.get(key) and (key not in MAY_CHANGE or key.startswith("run."))
            if (key, value) != ("agent.preset", "classic")  # So that release 0.1's runs keep their names.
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
        trials, classic = (
            [_as_found(trial, runs) for trial in _trials(grid, path.parent, preset)] for preset in (None, "classic")
        )
    except DataError as error:
        raise ConfigError(str(error)) from error
    except ValidationError as error:
        raise ConfigError(f"{path}: {explain(error, Grid)}") from error
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from error
    if len({(t.variant, t.tickers, t.window, t.config.llm.repeat) for t in trials}) < len(trials):
        raise ConfigError(f"{path} has the same run twice. Give each model its own name, and list each value once.")
    # A sweep that release 0.1 began goes on with its agent.
    begun = [sum((runs / trial.name).exists() for trial in version) for version in (trials, classic)]
    return classic if begun[1] > begun[0] else trials


def _as_found(trial: Trial, runs: Path) -> Trial:
    """A run that was made before the grid varied a limit, or by release 0.1, stays with the values that it has."""
    unvaried = replace(trial, varied=())
    if not trial.varied or (runs / trial.name).exists():
        return trial
    try:
        with RunFolder(runs / unvaried.name).journal() as journal:
            stored, wanted = journal.manifest().config.settings(), trial.config.settings()
    except RunFolderError:
        return trial
    return unvaried if all(stored[key] == wanted[key] for key in trial.varied) else trial


def _trials(grid: Grid, folder: Path, preset: Preset | None) -> Iterator[Trial]:
    """`preset` is for those that name none."""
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
        config = with_preset(config.with_settings({"agent.preset": config.agent.preset or preset}))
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
