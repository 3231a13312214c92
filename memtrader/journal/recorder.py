"""Keeps a run that is under way: its journal, and the memory store beside it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from memtrader.config import Config
from memtrader.errors import ConfigError
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.journal.records import Checkpoint, Start, StepRecord
from memtrader.journal.writing import add_step
from memtrader.llm.backend import Backend
from memtrader.llm.session import ModelSession
from memtrader.market.prices import Bar
from memtrader.market.view import Past
from memtrader.memory.bank import MemoryBank
from memtrader.memory.layers import Memory
from memtrader.memory.store import MemoryStore


class Recorder:
    """Chroma is opened only for a run that has memories."""

    def __init__(self, folder: RunFolder, journal: Journal, config: Config) -> None:
        self._folder, self._journal, self._config = folder, journal, config
        self._memories = {ticker: journal.memories(ticker) for ticker in config.run.tickers}
        self._manifest = journal.manifest()

    @cached_property
    def _store(self) -> MemoryStore:
        return MemoryStore(self._folder.memory, self._memories)

    def start(self) -> Start:
        """Where the run has come to. It mends the store on the way."""
        banks, pasts = {}, {}
        for ticker, memories in self._memories.items():
            live = self._store.memories(ticker, only_alive=True) if memories else []
            banks[ticker] = MemoryBank(self._config.memory, live, _next_id(memories))
            decided = self._journal.decided_days(ticker)
            pasts[ticker] = Past(decided[-1].day if decided else None, frozenset(self._journal.arrivals(ticker)))
        return Start(banks, pasts, self._journal.checkpoint())

    def add(
        self,
        steps: Sequence[StepRecord],
        bars: Iterable[tuple[str, Bar]],
        scales: Mapping[str, float],
        checkpoint: Checkpoint,
        models: ModelSession,
    ) -> None:
        """All in one transaction."""
        with self._journal.transaction():
            self._journal.add_bars(bars, scales)
            for step in steps:
                add_step(self._journal, step)
            self._journal.set_checkpoint(checkpoint)
            self.add_usage(models)
        for ticker, events in (pair for step in steps for pair in step.activity.events.items()):
            if events:
                self._store.put(ticker, [event.memory for event in events])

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
