"""Keeps a run that is under way: its journal, and the memory store beside it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from memtrader.backtest.limits import Limit
from memtrader.config import Config
from memtrader.errors import ConfigError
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


class Recorder:
    """Chroma is opened only for a run that has memories."""

    def __init__(self, folder: RunFolder, journal: Journal, config: Config) -> None:
        self._folder, self._journal, self._config = folder, journal, config
        self._memories = {ticker: journal.memories(ticker) for ticker in config.run.tickers}
        self._manifest = journal.manifest()
        self._limits_written: int | None = None

    @cached_property
    def _store(self) -> MemoryStore:
        return MemoryStore(self._folder.memory, self._memories)

    def start(self) -> Start:
        """Where the run has come to. It mends the store on the way."""
        banks, pasts = {}, {}
        for ticker, memories in self._memories.items():
            live = self._store.memories(ticker, only_alive=True) if memories else []
            banks[ticker] = MemoryBank(self._config.memory, live, _next_id(memories))
            days = [decided.day for decided in self._journal.decided_days(ticker)]
            if self._config.run.schedule is Schedule.NEWS:
                days += [bar.day for bar, _ in self._journal.bars(ticker)]
            pasts[ticker] = Past(max(days, default=None), frozenset(self._journal.arrivals(ticker)))
        instructions = read_instructions(self._journal, self._memories, with_warmup=True)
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
        for ticker, events in (pair for step in steps for pair in step.activity.events.items()):
            if events:
                self._store.put(ticker, [event.memory for event in events])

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
        if "_store" in vars(self):
            self._store.close()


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
    return MemoryBank(config.memory, (memory for memory in journal.memories(ticker) if memory.alive))


def reopen_models(config: Config, journal: Journal, backend: Backend | None) -> ModelSession:
    """It refuses other templates or models than the run began with."""
    manifest = journal.manifest()
    models = ModelSession(config.models(), backend, spent=journal.spending(), identities=manifest.models)
    for name, source in models.templates.files().items():
        if source != manifest.templates.get(name, source):
            raise ConfigError(f"The template {name} has changed since the run began. Restore it, or start a new run.")
    return models


def _next_id(memories: Sequence[Memory]) -> int:
    return max((memory.id for memory in memories), default=0) + 1
