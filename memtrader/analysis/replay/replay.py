"""The one way to decide a past day again: run the engine up to it, with the journal in place of the models.

Each day that comes out is compared with the journal. `audit`, `replay`, `why` and `consistency run` all build on this.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, date, datetime
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from memtrader.agent.agent import MemoryAgent
from memtrader.agent.context import Context, Surroundings
from memtrader.agent.trader import AgentSignal
from memtrader.analysis.replay.plans import (
    Days,
    as_it_was,
    plan_from_dataset,
    plan_from_journal,
    sittings_of,
    stretches,
)
from memtrader.analysis.replay.recorded_models import (
    UNEMBEDDED,
    Difference,
    DifferenceFound,
    RecordedIntake,
    RecordedModels,
    Recording,
    Replies,
    UnaskedError,
    first_unlike,
)
from memtrader.analysis.replay.recorded_program import RecordedProgram, read_tool_uses, uses_as_text
from memtrader.config import Config
from memtrader.config.changes import state_after_change
from memtrader.config.strategies import GivenStrategy, fresh, given_again, open_strategy, watched_dataset
from memtrader.engine.loop import Engine
from memtrader.engine.plan import NEVER, Plan
from memtrader.engine.steps import Step
from memtrader.journal.database import Journal, day_of
from memtrader.journal.portfolio import read_instructions
from memtrader.journal.recorder import first_start, start_after
from memtrader.journal.records import EarlierRelease, Sitting, StepRecord
from memtrader.journal.writing import day_row
from memtrader.llm.cache import Cache
from memtrader.llm.session import ModelSession
from memtrader.market.view import MarketView
from memtrader.prompts import as_text, stored_prompt
from memtrader.rules import Moment
from memtrader.strategy.day import Strategy
from memtrader.strategy.loading import is_program, source_digest
from memtrader.strategy.outside import closed_afterwards
from memtrader.strategy.watching import PEEKED, watching

SIGNAL = ("conviction", "weight", "volatility")
COMPARED = ("prompt", "prior", "decision", *SIGNAL, "position")
_compared = itemgetter(*COMPARED)
TOOL_CALLS = "tool call"
END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class Part(NamedTuple):
    """The decisions of a replay up to an instant, with the plan on which to make them."""

    until: datetime
    plan: Plan


@contextmanager
def open_replay(
    journal: Journal, strategy: GivenStrategy, data: Path | None = None, only: str | None = None
) -> Iterator["Replay"]:
    """Prepare to replay a run from its dataset at `data`, or else from what intake handed to its agent.

    With `only`, just that ticker is decided again, and the account takes the others' decisions from the journal.
    """
    with TemporaryDirectory() as prompts, closing(Cache()) if data else nullcontext() as cache:
        manifest = journal.manifest()
        for name, source in manifest.templates.items():
            Path(prompts, Path(name).name).write_text(source, encoding="utf-8")
        config = manifest.config.with_settings({"prompts.folder": prompts, **({"run.data": data} if data else {})})
        yield Replay(journal, config, strategy, cache, None if config.memory.shared else only)


def to_replay_with(stored: str, given: GivenStrategy) -> GivenStrategy:
    """Return the strategy for a replay. It is None for a program that is not given, whose recorded calls are made."""
    return None if given is None and is_program(stored) else given_again(stored, given)


def left_to(earlier: EarlierRelease) -> str:
    """Say which days an earlier release's agent decided, and how they can be decided again."""
    return (
        f"The days up to {earlier.last_day} were decided by the agent of memtrader {earlier.name}, so only release "
        f"{earlier.name} can decide them again, from a copy of the run that no later release has resumed."
    )


def document_read_too_early(journal: Journal) -> str | None:
    """Describe the first document that, by the journal's own times, was read before it was published."""
    decides_at_close = journal.manifest().config.run.protocol.moment is Moment.CLOSE
    for ticker, day, made_at, published in journal.documents_read():
        if "T" in published:
            is_early = datetime.fromisoformat(published) > datetime.fromisoformat(made_at)
        else:  # A document with a bare date is known at that day's close, at the earliest.
            is_early = published > day if decides_at_close else published >= day
        if is_early:
            return f"On {day}, {ticker} read a document that was published at {published}."
    return None


class Replay:
    """Decides a run's days again. It reads the journal once, when it is made, so the run may go on meanwhile.

    Days that an earlier release's agent decided are left out: the replay begins where that agent stopped.
    """

    is_strict = True
    """Whether documents must all be there, and a program must make the very same calls."""

    def __init__(
        self, journal: Journal, config: Config, strategy: GivenStrategy, cache: Cache | None, only: str | None
    ) -> None:
        manifest, tickers = journal.manifest(), (only,) if only else config.run.tickers
        self._config, self._strategy, self._has_dataset = config, strategy, cache is not None
        self.is_transcript = strategy is None and is_program(config.run.strategy)
        """Whether the program's recorded calls take the place of the program."""
        self._recording, earlier = Recording(journal, only), manifest.earlier_agent
        usable = manifest.model_copy(update={"config": config})
        self._eras = [usable.after_changes(count) for count in range(len(manifest.changes) + 1)]
        """The manifest after each number of the run's changes."""
        self._models = [
            RecordedModels(replies, self._recording.vectors, era.config, cache)
            for replies, era in zip(self._recording.replies, self._eras, strict=True)
        ]
        self._sittings, self._uses = sittings_of(journal), read_tool_uses(journal)
        since = {ticker: (earlier.last_days if earlier else {}).get(ticker, date.min) for ticker in tickers}
        self._rows = {(t, r["date"]): r for t in tickers for r in journal.day_rows(t) if r["date"] > str(since[t])}
        decided = {ticker: journal.decided_days(ticker) for ticker in tickers}
        self.clock: dict[tuple[str, date], datetime] = {}
        """The instant that the run had come to when it decided each ticker's day.

        That is later than the decision's own moment if its market lagged, or if it warmed up a ticker that was added.
        """
        latest = NEVER
        for ticker, day, made_at in journal.rows("SELECT ticker, date, made_at FROM days ORDER BY rowid"):
            if (ticker, day) in self._rows:
                self.clock[ticker, day_of(day)] = latest = max(latest, datetime.fromisoformat(made_at))
        self.moments = sorted({(day, at) for (_, day), at in self.clock.items()})
        """The date and the instant of every step at which the run decided something."""
        self._days = {t: sorted({d.day for d in decided[t]} | {bar.day for bar, _ in journal.bars(t)}) for t in tickers}
        self._changes, self._outcomes = _by_day(journal.memory_changes, tickers), _by_day(journal.outcomes, tickers)
        self._late = {ticker: dict[date, list[str]]() for ticker in tickers}
        """The documents that each ticker read on a day on which some had arrived late."""
        for ticker in tickers:
            days = {
                day for (t, day), row in self._rows.items() if t == ticker and json.loads(row["intake"]).get("late")
            }
            for fingerprint, day in journal.arrivals(ticker).items() if days else ():
                if day in days:
                    self._late[ticker].setdefault(day_of(day), []).append(fingerprint)
        if earlier:
            self._start = start_after(journal, config, earlier.last_days, earlier.checkpoint)
        else:
            self._start = first_start(journal, config)
        self._start.instructions.update(
            read_instructions(journal, {*config.run.tickers} - {*tickers}, with_warmup=True)
        )
        self.plan, doubts = (
            plan_from_dataset(journal, config, not self.is_strict) if cache else (plan_from_journal(journal), {})
        )
        with watching(watched_dataset(config)) as peeks:
            checkpoint, digest = journal.checkpoint(), source_digest(self.new_strategy(self._models[-1]))
        self.peeks = peeks
        """The notices that the strategy opened a file of the dataset, while it was built or replayed."""
        self._doubts = {
            "the strategy's code has been edited": (
                checkpoint.was_edited or bool(checkpoint.source and digest and checkpoint.source != digest)
            ),
            "a template was mended halfway": any(notice.code == "template" for notice in manifest.config_notices),
            f"it was made by version {manifest.version}": manifest.version != version("memtrader"),
            "an earlier release began it": bool(manifest.earlier_release and not earlier),
            **doubts,
        }

    def steps(
        self,
        until: datetime = END_OF_TIME,
        before_step: Callable[[Engine, Step], None] = lambda *_: None,
        parts: Iterable[Part] | None = None,
    ) -> Iterator[StepRecord]:
        """Decide the run's days again, up to an instant. Raises DifferenceFound where one departs from the journal.

        With `parts`, the run stops at the end of each, and is resumed with the next part's plan.
        """
        start, count, strategy, reached = deepcopy(self._start), 0, None, dict.fromkeys(self._days, date.min)
        with ExitStack() as opened:
            for plan, sitting, days_of in self._stretches([Part(until, self.plan)] if parts is None else parts):
                era, models = self._eras[sitting.changes], self._models[sitting.changes]
                if any(change.settings for change in era.changes[count:]):
                    start.checkpoint.state = state_after_change(era.config, start.checkpoint.state)
                if strategy is None or (sitting.changes != count and isinstance(strategy, MemoryAgent)):
                    strategy = self._recorded_strategy(era.config, models)
                    opened.enter_context(closed_afterwards(None if strategy is self._strategy else strategy))
                count, reached = sitting.changes, reached | {t: own[-1] for t, own in days_of.items() if own}
                unseen = {
                    t: [key for d, keys in own.items() if d > reached[t] for key in keys]
                    for t, own in self._late.items()
                }
                banks = {ticker: start.banks[ticker] for ticker in era.config.run.tickers}
                part = as_it_was(plan, era, sitting, days_of, unseen)
                engine = Engine(part, era.config, strategy, models, replace(start, banks=banks))
                for step in engine.steps:
                    before_step(engine, step)
                    yield self._checked_step(engine, step, models.replies)
                start.pasts.update(engine.pasts())
                self.peeks += [notice for notice in engine.checkpoint.notices if notice.kind == PEEKED]

    def _stretches(self, parts: Iterable[Part]) -> Iterator[tuple[Plan, Sitting, Days]]:
        moment, done = self._config.run.protocol.moment, dict.fromkeys(self._days, 0)
        for until, plan in parts:
            lived: Days = {}
            for ticker, days in self._days.items():
                calendar, lived[ticker] = plan.histories[ticker].calendar, []
                for day in days[done[ticker] :]:
                    if max(self.clock.get((ticker, day), NEVER), calendar.decision_time(day, moment)) > until:
                        break
                    lived[ticker].append(day)
                done[ticker] += len(lived[ticker])
            yield from ((plan, *stretch) for stretch in stretches(self._sittings, lived, self._late))

    def first_difference(self, parts: Iterable[Part] | None = None) -> Difference | None:
        try:
            for _ in self.steps(max((at for _, at in self.moments), default=END_OF_TIME), parts=parts):
                pass
        except DifferenceFound as found:
            return found.difference
        return None

    def doubt(self, difference: Difference) -> str:
        """Name what may explain a difference without any fault in the run, or return an empty string."""
        is_uncached = self._has_dataset and UNEMBEDDED in difference.rebuilt
        doubts = {**self._doubts, "a hosted embedder's vectors are not cached": is_uncached}
        doubts["the dataset's earlier prices, news or features have changed"] = (
            self.is_transcript and difference.what == TOOL_CALLS
        )
        return next((doubt for doubt, holds in doubts.items() if holds), "")

    def new_strategy(self, models: ModelSession, config: Config | None = None) -> Strategy:
        """Return an instance of the run's strategy that has seen no day yet, by default with the latest settings."""
        if self.is_transcript:
            problems = {key: row["problem"] for key, row in self._rows.items() if row["problem"]}
            return RecordedProgram(self._config, self._uses, problems)
        return open_strategy(config or self._config, models, fresh(self._strategy))

    def _recorded_strategy(self, config: Config, models: ModelSession) -> Strategy:
        """Return a new strategy. Without the dataset, the agent gets from the journal what it read there.

        So does an agent that decided ahead of its open, for the market's news, the features and the notes. They have
        no time of arrival, and the dataset may have gained some between the real moment and the nominal one.
        """
        if not isinstance(strategy := self.new_strategy(models, config), MemoryAgent):
            return strategy
        rows = {(ticker, datetime.fromisoformat(row["made_at"])): row for (ticker, _), row in self._rows.items()}
        from_dataset = strategy.setup.surroundings

        def surroundings(market: MarketView, *others: Any) -> Surroundings:
            row = rows.get((market.ticker, market.now), {})
            if self._has_dataset and not row.get("recorded_at"):
                return from_dataset(market, *others)
            context = Context.model_validate_json(row.get("context") or "{}")
            return Surroundings(*(getattr(context, name) for name in Surroundings._fields))

        strategy.setup.surroundings = surroundings
        if not self._has_dataset:
            items = {key: self._recording.items.get((key[0], row["date"]), []) for key, row in rows.items()}
            strategy.intake = RecordedIntake(**vars(strategy.intake), items=items)
        return strategy

    def _checked_step(self, engine: Engine, step: Step, replies: Replies) -> StepRecord:
        """Run one step and compare it with the journal."""
        replies.today = str(step.day)
        try:
            record = engine.run(step)
        except UnaskedError as unasked:
            raise DifferenceFound(replies.nearest(str(unasked))) from None
        if self.is_strict and (first := next(iter(record.decisions), None)):
            then, now = map(uses_as_text, (self._uses.get((first, str(step.day)), ()), record.activity.tool_uses))
            if then != now:
                raise DifferenceFound(Difference(None, str(step.day), TOOL_CALLS, *first_unlike(then, now)))
        for ticker in step.tickers:
            if difference := self._difference(record, ticker):
                raise DifferenceFound(difference)
        return record

    def _difference(self, record: StepRecord, ticker: str) -> Difference | None:
        key = (ticker, str(record.day))
        if not all(decided := (key in self._rows, ticker in record.decisions)):
            return Difference(*key, "schedule", *("a decision" * each for each in decided)) if any(decided) else None
        memories = ((event.change, event.memory) for event in record.activity.events[ticker])
        changes = [(memory.id, change, memory.layer, memory.importance, memory.text) for change, memory in memories]
        signal = record.decisions[ticker].signal
        settled = signal.lessons if isinstance(signal, AgentSignal) else []
        outcomes = [(str(outcome.decision.day), outcome.move.stock, outcome.right) for outcome, _ in settled]
        then = (_compared(self._rows[key]), self._changes.get(key, []), self._outcomes.get(key, []))
        if then == (now := (_compared(day_row(record, ticker)), changes, outcomes)):
            return None
        stored, rebuilt = _as_text(*then), _as_text(*now)
        for what in stored:
            if stored[what] != rebuilt[what]:
                return Difference(*key, what, *first_unlike(stored[what], rebuilt[what]))
        return None


def _by_day(read: Callable[[str], Iterable[Any]], tickers: Iterable[str]) -> dict[tuple[str, str], list[Any]]:
    """Group the rows that `read` returns for each ticker by their first column, which is a date."""
    grouped = defaultdict(list)
    for ticker in tickers:
        for day, *rest in read(ticker):
            grouped[ticker, day].append(tuple(rest))
    return grouped


def _as_text(values: Iterable[Any], changes: Iterable[Any], outcomes: Iterable[Any]) -> dict[str, str]:
    """Word a decision's parts with their numbers rounded, since another processor may differ in the last digits."""
    row = dict(zip(COMPARED, values, strict=True))
    prior = json.loads(row["prior"] or "null")
    return {
        "memories": "\n".join("[{}] {} {} {:.6f} {}".format(*change) for change in changes),
        "prompt": as_text(stored_prompt(json.loads(row["prompt"]))),
        "prior": ", ".join(f"{mean:.9f}" for mean in (prior["means"] if prior else ())),
        "decision": str(json.loads(row["decision"] or "null")),
        "signal": ", ".join(f"{key} {row[key]:.6g}" for key in SIGNAL if row[key] is not None),
        "position": str(row["position"]),
        "outcomes": "\n".join(sorted(f"{day} {change:.4f} {(right and 1) or 0}" for day, change, right in outcomes)),
    }
