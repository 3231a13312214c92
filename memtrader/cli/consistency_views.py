"""What the `consistency` commands print, apart from the forecasters' tables."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from memtrader.report import consistency_words as words
from memtrader.report.figures_table import figures_table
from memtrader.report.terminal_text import printable

if TYPE_CHECKING:
    from memtrader.consistency.probe import Probe
    from memtrader.consistency.transforms import Change
    from memtrader.runs.findings.consistency import AgentConsistency

NEWS_SHOWN = 3
MARKS = {"": ("{}", ""), "-": ("[-{}-]", "red"), "+": ("{{+{}+}}", "green")}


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
            *map(words.share_in_words, (each.consistency, each.negative, each.positive)),
            f"{each.negative.count} and {each.positive.count}",
            str(each.skipped),
        ]
        for each in probes
    ]
    yield figures_table(["Model", "Both", "Negative words", "Positive words", "Sentences", "Skipped"], rows)
    yield "Both is the mean of the two, so a model that always prefers the upward word has 50%."
    yield "A sentence is skipped where the word or its opposite is more than one token."


def agent_view(found: "AgentConsistency") -> Iterator[RenderableType]:
    yield from words.verdict(found)
    yield figures_table(words.HEADINGS, list(words.rows(found)))
    yield from words.NOTES
    if found.worst:
        yield Text("\nWorst examples", style="bold")
    for lapse in found.worst:
        yield printable(f"{lapse.ticker}, {lapse.date}: {words.lapse_in_words(lapse)}")
        for before, after in lapse.news[:NEWS_SHOWN]:
            runs = (
                Text(MARKS[m][0].format(printable(run)), MARKS[m][1]) for m, run in words.differences(before, after)
            )
            yield Padding(Text(" ").join(runs), (0, 0, 0, 4), expand=False)
