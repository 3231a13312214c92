"""Keeps a run that is under way: its journal, and the memory store beside it."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from memtrader.backtest.limits import Limit
from memtrader.config import Config
from memtrader.errors import ConfigError, MemtraderError
from memtrader.journal.account import read_instructions
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.journal.records import Checkpoint, SessionBar, Start, StepRecord
from memtrader.journal.writing import add_step
from memtrader.llm.backend import Backend
from memtrader.llm.session import ModelSession
from memtrader.market.view import Past
from memtrader.memory.bank import MemoryBank
from memtrader.memory.layers import Memory
from memtrader.memory.store import MemoryStore
from memtrader.rules import Schedule

log = logging.getLogger(__name__)


class Recorder:
    """The journal takes each day, and Chroma the live memories once the run stops."""

    def __init__(self, folder: RunFolder, journal: Journal, config: Config) -> None:
        self._folder, self._journal, self._config = folder, journal, config
        self._manifest = journal.manifest()
        self._limits_written: int | None = None

    def start(self) -> Start:
        """Where the run has come to."""
        banks, pasts = {}, {}
        for ticker in self._config.run.tickers:
            banks[ticker] = live_memories(self._journal, ticker, self._config)
            days = [decided.day for decided in self._journal.decided_days(ticker)]
            if self._config.run.schedule is Schedule.NEWS:
                days += [bar.day for bar, _ in self._journal.bars(ticker)]
            pasts[ticker] = Past(max(days, default=None), frozenset(self._journal.arrivals(ticker)))
        instructions = read_instructions(self._journal, self._config.run.tickers, with_warmup=True)
        return Start(banks, pasts, self._journal.checkpoint(), instructions)

    def add(
        self,
        steps: Sequence[StepRecord],
        bars: Iterable[SessionBar],
        scales: Mapping[str, float],
        limits: Sequence[Limit],
        checkpoint: Checkpoint,
        models: ModelSession,
    ) -> None:
        """All in one transaction."""
        with self._journal.transaction():
            self._journal.add_bars(bars, scales)
            for step in steps:
                add_step(self._journal, step)
            self.add_limits(limits)
            self._journal.set_checkpoint(checkpoint)
            self.add_usage(models)

    def add_limits(self, limits: Sequence[Limit]) -> None:
        """All the run's so far, within a transaction. The first call writes them anew, since a bar that has come late
        may have changed what the account did."""
        self._journal.add_limits(limits[self._limits_written or 0 :], replacing=self._limits_written is None)
        self._limits_written = len(limits)

    def add_usage(self, models: ModelSession) -> None:
        """Within a transaction."""
        self._journal.set_spending(models.meter.spending())
        if models.identities != self._manifest.models:
            self._manifest = self._manifest.model_copy(update={"models": dict(models.identities)})
            self._journal.set_manifest(self._manifest)

    def close(self) -> None:
        """The journal has every memory, so a failure here stops nothing."""
        try:
            if self._journal.rows("SELECT 1 FROM memories LIMIT 1"):
                MemoryStore(self._folder.memory, self._config.run.tickers, self._live).close()
        except MemtraderError as error:
            log.warning("%s The journal has every memory, and memtrader resume rebuilds the store from it.", error)

    def _live(self, ticker: str) -> list[Memory]:
        return live_memories(self._journal, ticker, self._config).live


def first_start(journal: Journal, config: Config) -> Start:
    """Where the run began, with what it inherited."""
    banks, pasts = {}, {}
    for ticker in config.run.tickers:
        memories = journal.memories(ticker, inherited=True)
        banks[ticker] = MemoryBank(config.memory, memories, _next_id(memories))
        pasts[ticker] = Past(read=frozenset(key for key, day in journal.arrivals(ticker).items() if day is None))
    return Start(banks, pasts)


def empty_start(config: Config) -> Start:
    return Start({ticker: MemoryBank(config.memory) for ticker in config.run.tickers})


def live_memories(journal: Journal, ticker: str, config: Config) -> MemoryBank:
    ((last,),) = journal.rows("SELECT coalesce(max(id), 0) FROM memories WHERE ticker = ?", ticker)
    return MemoryBank(config.memory, journal.memories(ticker, only_alive=True), last + 1)


def reopen_models(config: Config, journal: Journal, backend: Backend | None, may_mend: bool = False) -> ModelSession:
    """It refuses other templates or models than the run began with."""
    manifest = journal.manifest()
    models = ModelSession(config.models(), backend, spent=journal.spending(), identities=manifest.models)
    for name, source in models.templates.files().items():
        if source != manifest.templates.get(name, source) and not may_mend:
            raise ConfigError(f"The template {name} has changed since the run began. Restore it, or start a new run.")
    return models


def _next_id(memories: Sequence[Memory]) -> int:
    return max((memory.id for memory in memories), default=0) + 1
