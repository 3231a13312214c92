"""Runs the engine one whole day at a time, reports progress, and stops a run whose decisions keep failing."""

from collections.abc import Iterator
from datetime import date

from memtrader.engine.loop import Engine
from memtrader.engine.plan import Plan
from memtrader.engine.progress import Progress, ProgressCallback
from memtrader.engine.steps import whole_days
from memtrader.errors import RunStoppedError
from memtrader.journal.records import Checkpoint, StepRecord
from memtrader.results import Notice
from memtrader.strategy.day import Strategy
from memtrader.strategy.loading import attributes_digest, source_digest

FAILURES_TO_STOP = 5


def run_days(engine: Engine, plan: Plan, strategy: Strategy, report: ProgressCallback) -> Iterator[list[StepRecord]]:
    """Run each day and yield its records. The caller must save them to the journal before it asks for the next day."""
    total = len(plan.days)
    done, checkpoint = total - len({step.day for step in engine.steps}), engine.checkpoint
    attributes = attributes_digest(strategy) if done else None
    for n, steps in enumerate(whole_days(engine.steps)):
        if not n:
            report(Progress(done, total, steps[0].day, steps[0].day < plan.start, {}))
        records = [engine.run(step) for step in steps]
        if not n:
            _note_changes(checkpoint, strategy, attributes, steps[0].day)
        yield records
        done += len({step.day for step in steps})
        signals = {ticker: made.signal for record in records for ticker, made in record.decisions.items()}
        day = records[-1].day
        report(Progress(done, total, day, day < plan.start, {t: signal.action for t, signal in signals.items()}))
        for ticker, signal in signals.items():
            # The run stops at each multiple of the limit, so that a resumed run gets as many new tries.
            if (failures := checkpoint.failures[ticker]) and failures % FAILURES_TO_STOP == 0:
                raise RunStoppedError(
                    f"{ticker} failed {failures} decisions in a row, last on {day} ({signal.reason})."
                )


def _note_changes(checkpoint: Checkpoint, strategy: Strategy, attributes: str | None, day: date) -> None:
    """Warn of changes to the strategy that would make a resumed run differ from an uninterrupted one.

    `attributes` is the digest of the strategy's attributes from before it decided `day`.
    """
    source, found = source_digest(strategy), []
    if checkpoint.source and source and source != checkpoint.source:
        checkpoint.was_edited = True
        edited = f"The strategy's class was edited before {day}, so the earlier days are those of other code."
        found.append(Notice("strategy", edited, "edited"))
    if attributes and attributes != attributes_digest(strategy):
        unsaved = (
            f"The run was resumed on {day}, and the strategy changes its own attributes, which are not saved. Keep "
            "whatever it needs from earlier days in day.state."
        )
        found.append(Notice("strategy", unsaved, "unsaved_attributes"))
    checkpoint.source, checkpoint.notices = source, list(dict.fromkeys([*checkpoint.notices, *found]))
