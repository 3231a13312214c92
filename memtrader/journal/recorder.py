"""Records a run that is under way, and reads back the state from which it goes on."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from typing import NamedTuple

from memtrader.backtest.limits import Limit
from memtrader.config import Config
from memtrader.errors import ConfigError, MemtraderError
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.journal.portfolio import read_instructions
from memtrader.journal.records import Checkpoint, Manifest, SessionBar, Sitting, Start, StepRecord
from memtrader.journal.sittings import save_sitting
from memtrader.journal.writing import add_step
from memtrader.llm.backend import Backend
from memtrader.llm.meter import Spending
from memtrader.llm.session import ModelSession
from memtrader.market.view import Past
from memtrader.memory.bank import MemoryBank
from memtrader.memory.store import MemoryStore
from memtrader.rules import Schedule

LONGEST_WAIT = 0.5
"""The seconds for which days are gathered into one commit, since waiting for the disk outlasts a quick day."""


class FinishedDay(NamedTuple):
    steps: Sequence[StepRecord]
    bars: Sequence[SessionBar]
    scales: Mapping[str, float]
    limits: Sequence[Limit]
    """All the limits that the run has hit so far."""
    checkpoint: str
    """The checkpoint after the day, as JSON."""


class Recorder:
    """Writes each day to the journal, and gives the run's memory banks their vector store."""

    def __init__(self, folder: RunFolder, journal: Journal, config: Config) -> None:
        self._folder, self._journal, self._manifest = folder, journal, journal.manifest()
        self._limits_written: int | None = None
        self._waiting, self._committed_at = list[FinishedDay](), -math.inf
        self.start = start_after(journal, config, dict.fromkeys(config.run.tickers, date.max), journal.checkpoint())
        """The state from which the run goes on."""
        banks = self.start.banks
        self.store = MemoryStore(folder.memory, lambda: {ticker: bank.vectors for ticker, bank in banks.items()})
        for ticker, bank in banks.items():
            bank.search = partial(self.store.neighbours, ticker)

    @contextmanager
    def metering(self, models: ModelSession) -> Iterator[None]:
        """Save each of the models' calls before it is sent, so that a kill between two days hides none."""
        with self._journal.transaction():
            self.add_usage(models)
        models.meter.save_in(self._folder.path)
        try:
            yield
        finally:
            models.meter.save_in(None)
            with suppress(MemtraderError, OSError):  # If the disk is full, the meter's file stays and is read instead.
                self._journal.absorb_spending()

    def add(self, day: FinishedDay, models: ModelSession, sitting: Sitting, may_wait: bool) -> None:
        """Record a day. If it `may_wait`, as one that costs nothing to decide again does, it shares a later commit."""
        self._waiting.append(day)
        if not may_wait or time.monotonic() - self._committed_at >= LONGEST_WAIT:
            self.commit(models, sitting)

    def commit(self, models: ModelSession, sitting: Sitting) -> None:
        """Write the waiting days' decisions, bars, limits, checkpoint and model usage in one transaction."""
        days, self._waiting = self._waiting, []
        if not days:
            return
        with self._journal.transaction():
            for day in days:
                self._journal.add_bars(day.bars, day.scales)
                sitting.reached |= {ticker: bar.day for ticker, bar, hours, _ in day.bars if hours}
                for step in day.steps:
                    sitting.reached |= {t: max(step.day, sitting.reached.get(t, step.day)) for t in step.decisions}
                    add_step(self._journal, step)
            save_sitting(self._journal, sitting)
            self.add_limits(days[-1].limits)
            self._journal.set_checkpoint(days[-1].checkpoint)
            self.add_usage(models)
        self._committed_at = time.monotonic()

    def add_limits(self, limits: Sequence[Limit]) -> None:
        """Write the limits that were hit and are not yet recorded, given all of the run's. It needs a transaction.

        The first call writes them all anew, since a bar that arrived late may have changed what the account did.
        """
        self._journal.add_limits(limits[self._limits_written or 0 :], replacing=self._limits_written is None)
        self._limits_written = len(limits)

    def add_usage(self, models: ModelSession) -> None:
        """Record the models' spending so far and their identities. It needs a transaction."""
        self._journal.set_spending(models.meter.spending())
        if models.identities != self._manifest.models:
            self._manifest = self._manifest.model_copy(update={"models": dict(models.identities)})
            self._journal.set_manifest(self._manifest)

    def close(self) -> None:
        self.store.close()


def start_after(journal: Journal, config: Config, last_days: Mapping[str, date], checkpoint: Checkpoint) -> Start:
    """Return the run's state after each ticker's last day. `checkpoint` is the one that those days left."""
    banks, pasts, instructions = {}, {}, read_instructions(journal, config.run.tickers, with_warmup=True)
    is_listed = checkpoint.lists_documents(config.run)
    for ticker in config.run.tickers:
        day = last_days.get(ticker, date.min)
        instructions[ticker] = [each for each in instructions[ticker] if each.day <= day]
        banks[ticker] = live_memories(journal, ticker, config, day)
        days = [each.day for each in instructions[ticker]]
        if config.run.schedule is Schedule.NEWS:
            days += [bar.day for bar, _ in journal.bars(ticker)]
        read = journal.fingerprints(ticker)
        read = read - later if (later := journal.fingerprints(ticker, after=day)) else read
        pasts[ticker] = Past(max((each for each in days if each <= day), default=None), read, is_listed)
    return Start(banks, pasts, checkpoint, instructions, edits=journal.manifest().edits)


def first_start(journal: Journal, config: Config) -> Start:
    """Return the state in which the run began, with any memories that it inherited."""
    banks, pasts = {}, {}
    for ticker in config.run.tickers:
        memories = journal.memories(ticker, inherited=True)
        banks[ticker] = MemoryBank(config.memory, memories, max((m.id for m in memories), default=0) + 1)
        pasts[ticker] = Past(read=frozenset(key for key, day in journal.arrivals(ticker).items() if day is None))
    return Start(banks, pasts, edits=journal.manifest().edits)


def empty_start(config: Config) -> Start:
    return Start({ticker: MemoryBank(config.memory) for ticker in config.run.tickers})


def live_memories(journal: Journal, ticker: str, config: Config, day: date = date.max) -> MemoryBank:
    live, next_id = journal.memories(ticker, alive_on=day), journal.last_memory_id(ticker, day) + 1
    return MemoryBank(config.memory, live, next_id, cache_name=f"{ticker} in {journal.path.resolve()}")


def reopen_models(
    config: Config, manifest: Manifest, spent: Iterable[Spending], backend: Backend | None, may_mend: bool = False
) -> ModelSession:
    """Open a stored run's models. Other models are refused, and so are changed templates unless `may_mend`."""
    models = ModelSession(config.models(), backend, spent=spent, identities=dict(manifest.models))
    for name, source in models.templates.files().items():
        if source != manifest.templates.get(name, source) and not may_mend:
            raise ConfigError(f"The template {name} has changed since the run began. Restore it, or start a new run.")
    return models
