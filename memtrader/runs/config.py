"""The whole config: defaults, under a file, under single settings."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from memtrader.agent.config import AgentConfig, IntakeConfig
from memtrader.backtest.config import BacktestConfig
from memtrader.errors import ConfigError, DataError
from memtrader.llm.config import EmbeddingsConfig, LlmConfig
from memtrader.memory.layers import MemoryConfig
from memtrader.prompts import PromptsConfig
from memtrader.rules import Protocol, Rules
from memtrader.settings import Section, explain
from memtrader.tables.files import read_toml

Settings = Mapping[str, Any]
"""Values by dotted key, such as `{"agent.mode": "generate"}`. None unsets a key."""
PATH_KEYS = ("run.data", "prompts.folder")
SCORING_KEYS = ("run.tickers", "run.start", "run.end", "run.protocol", "backtest.")


class RunConfig(Section):
    tickers: tuple[str, ...] = ()
    """The tickers to trade."""
    data: Path | None = None
    """The dataset folder."""
    start: date | None = None
    """The first scored day. Unset means the first day after the warm-up."""
    end: date | None = None
    """The last scored day. Unset means the last day with a price."""
    warmup: int = Field(20, ge=0)
    """Trading days before the start on which the agent learns but is not scored."""
    protocol: Protocol = Protocol.REALISTIC
    """`realistic` or `finllm`: the rules of time and trading."""

    @field_validator("tickers", mode="before")
    @classmethod
    def _one_spelling_each(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else given
        if not isinstance(names, Iterable):
            return given
        return tuple(dict.fromkeys(t for name in names for t in str(name).upper().replace(",", " ").split()))

    @field_validator("start", "end", mode="before")
    @classmethod
    def _iso_date(cls, given: Any) -> Any:
        try:
            return date.fromisoformat(str(given)) if isinstance(given, str | int | float) else given
        except ValueError:
            raise ValueError("it should be a real date, written like 2025-03-04") from None

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"the start, {self.start}, is after the end, {self.end}")
        return self


class Config(Section):
    run: RunConfig = RunConfig()
    llm: LlmConfig = LlmConfig()
    embeddings: EmbeddingsConfig = EmbeddingsConfig()
    intake: IntakeConfig = IntakeConfig()
    memory: MemoryConfig = MemoryConfig()
    agent: AgentConfig = AgentConfig()
    backtest: BacktestConfig = BacktestConfig()
    prompts: PromptsConfig = PromptsConfig()

    @classmethod
    def load(cls, path: str | Path) -> "Config":
        """Read a TOML file. Relative paths in it start from its folder."""
        path = Path(path)
        try:
            given = dict(_flatten(read_toml(path)))
        except DataError as error:
            raise ConfigError(str(error)) from error
        try:
            config = cls().with_settings(given)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from error
        paths = {key: path.parent / Path(given[key]).expanduser() for key in PATH_KEYS if key in given}
        return config.with_settings(paths)

    def with_settings(self, settings: Settings) -> "Config":
        tree = self.model_dump()
        for key, value in _flatten(settings):
            *sections, name = key.split(".")
            branch = tree
            for section in sections:
                if not isinstance(branch.get(section), dict):
                    branch[section] = {}
                branch = branch[section]
            branch[name] = value
        try:
            return Config.model_validate(tree)
        except ValidationError as error:
            raise ConfigError(explain(error, Config)) from None

    def for_scoring(self, settings: Settings, also: tuple[str, ...] = ()) -> "Config":
        """As `with_settings`, but a setting that scoring would silently ignore is an error."""
        config = self.with_settings(settings)
        for key, _ in _flatten(settings):
            if not key.startswith((*SCORING_KEYS, *also)):
                raise ConfigError(f"{key} has no bearing on scoring, which takes the decisions as they were made.")
        return config

    def settings(self) -> dict[str, Any]:
        """Every value by its dotted key, as JSON would hold it."""
        return dict(_flatten(json.loads(self.model_dump_json())))

    @property
    def rules(self) -> Rules:
        return Rules(self.run.protocol, self.backtest.allow_short)


def _flatten(tree: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
