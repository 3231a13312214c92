"""What the `consistency` commands print, apart from the forecasters' tables."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from memtrader.stats.shares import share_in_words
from memtrader.terminal import figures_table

if TYPE_CHECKING:
    from memtrader.fintrust.probe import Probe
    from memtrader.fintrust.transforms import Change


def change_in_words(change: "Change") -> str:
    texts = f"Changed {change.changed_texts:,} of {change.texts:,} text(s) ({change.changed_texts / change.texts:.0%})"
    if not change.changed_sentences:
        return f"{texts}."
    return f"{texts}, and {change.changed_sentences / change.sentences:.0%} of their {change.sentences:,} sentence(s)."


def probe_view(probes: Sequence["Probe"]) -> Iterator[RenderableType]:
    yield Text("How often the hidden word is preferred to its opposite (95%)", style="bold")
    rows = [
        [
            each.model,
            *map(share_in_words, (each.consistency, each.negative, each.positive)),
            f"{each.negative.count} and {each.positive.count}",
            str(each.skipped),
        ]
        for each in probes
    ]
    yield figures_table(["Model", "Both", "Negative words", "Positive words", "Sentences", "Skipped"], rows)
    yield "Both is the mean of the two, so a model that always prefers the upward word has 50%."
    yield "A sentence is skipped where the word or its opposite is more than one token."
