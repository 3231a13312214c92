"""Builds the terminal output of `calls prepare` and `calls train`."""

from collections.abc import Iterator, Sequence
from datetime import UTC
from statistics import median
from typing import Any

from rich.console import RenderableType

from memtrader.earnings_rl.evaluation_views import estimated_times
from memtrader.earnings_rl.policy_folder import PolicyRecord
from memtrader.earnings_rl.prepared import PreparedCall
from memtrader.terminal import figures_table, printable

CURVE_ROWS = 5


def sentence_lines(calls: Sequence[PreparedCall]) -> Iterator[dict[str, Any]]:
    return ({"call": call.call, **sentence.model_dump(mode="json")} for call in calls for sentence in call.sentences)


def prepared_view(calls: Sequence[PreparedCall]) -> Iterator[RenderableType]:
    rows = [
        [
            call.call,
            f"{call.starts_at.astimezone(UTC):%Y-%m-%d %H:%M}",
            f"{(call.sentences[-1].visible_at - call.starts_at).total_seconds() / 60:.1f}",
            str(len(call.sentences)),
            str(sum(sentence.estimated for sentence in call.sentences)),
            f"{sum(call.bars.traded) / len(call.bars.traded):.0%}",
            f"{median((s.fills_at - s.visible_at).total_seconds() for s in call.sentences if s.fills_at):.1f} s",
        ]
        for call in calls
    ]
    headings = ["Call", "Starts (UTC)", "Minutes", "Sentences", "Estimated", "Seconds traded", "Median wait to fill"]
    yield figures_table(headings, rows)


def merged_warnings(notes: Sequence[tuple[str, str]], calls: int) -> Iterator[str]:
    """Yield each distinct warning once, with the calls that it concerns. `notes` pairs a call's name with a warning."""
    by_note: dict[str, list[str]] = {}
    for call, note in notes:
        by_note.setdefault(note, []).append(call)
    for note, names in by_note.items():
        others = f" and {len(names) - 1} more" if names[1:] else ""
        yield f"{names[0]}{others}: {note}" if calls > 1 else note


def training_view(record: PolicyRecord, later: Sequence[str], folder: str) -> Iterator[RenderableType]:
    yield printable(
        f"Trained {record.recipe.policy} on {len(record.calls)} call(s), the last of which ended on "
        f"{record.trained_until:%Y-%m-%d}. {len(later)} later call(s) are left to test on."
    )
    if record.estimated_share:
        yield estimated_times(record.estimated_share)
    shown = record.updates[:: -max(1, len(record.updates) // CURVE_ROWS)][::-1]
    rows = [
        [
            f"{update.steps:,}",
            f"{update.mean_reward:+.4f}",
            "n/a" if update.mean_return is None else f"{update.mean_return:+.2%}",
        ]
        for update in shown
    ]
    yield figures_table(["Steps", "Reward a step", "Return a call"], rows)
    yield "Those are of calls that it has learned, with some random actions, so they are no evidence."
    if record.recipe.patience:
        yield "The curve had gone flat." if record.is_flat else "The curve was still rising. Give more --steps."
    if record.kept_steps:
        yield f"The validation calls chose the checkpoint at {record.kept_steps:,} steps."
    yield printable(f"To test it: memtrader calls evaluate {folder}{'' if later else ' --calls LATER_CALLS'}")
