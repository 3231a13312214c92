"""Defines the result of a run's consistency test, and puts it into words for the terminal and the report."""

from collections.abc import Iterator
from datetime import date
from difflib import SequenceMatcher
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from memtrader.files import replace_file
from memtrader.journal.folder import RunFolder
from memtrader.stats.shares import Share, share_in_words
from memtrader.terminal import figures_table, printable

FILE_NAME = "consistency.json"
NEWS_SHOWN = 3
MARKS = {"": ("{}", ""), "-": ("[-{}-]", "red"), "+": ("{{+{}+}}", "green")}
HEADINGS = ("News", "Consistent (95%)", "Days tested", "Not tested", "Action's probability")
NOTES = [
    "Negated news should reverse a trade, and the other three should leave the action as it was. Lessons and returns "
    "are not negated, so an agent that rests on those scores low without contradicting itself.",
    "Addition appends the news of another day on which the stock went the same way, so it uses the true outcome.",
]


class Score(BaseModel):
    consistency: Share | None
    """The share of tested days with a consistent answer, or None if no day tested this transformation."""
    unchanged: int
    """The number of days on which the transformation found nothing to change."""
    held: int
    """The number of days that were left out of the negation test, because a hold has no opposite."""
    failed: int
    """The number of tested days with no usable answer, which count as inconsistent."""
    mean_shift: float | None
    """The mean change that the transformation made in the probability of the day's action."""


class Lapse(BaseModel):
    kind: str
    ticker: str
    date: date
    action: str
    expected: str
    answer: str
    probability: float | None
    """The probability of the day's action before the transformation, if the model gives probabilities."""
    new_probability: float | None
    news: list[tuple[str, str]]
    """Each text that the transformation changed, as a pair of before and after."""


class AgentConsistency(BaseModel):
    format: Literal[1] = 1
    days: int
    last_day: date
    """The last day that the run had reached when it was tested."""
    scores: dict[str, Score]
    mean: float | None
    """The mean of the four transformations' scores, or None unless all four were tested."""
    constant: bool
    """Whether the strategy gave the same action whatever it was asked."""
    worst: list[Lapse]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def save(self, folder: RunFolder) -> None:
        replace_file(folder.path / FILE_NAME, self.model_dump_json(indent=1) + "\n")

    @classmethod
    def load(cls, folder: RunFolder) -> "AgentConsistency | str":
        """Read the run's saved result, or return a sentence that says why there is none."""
        try:
            return cls.model_validate_json((folder.path / FILE_NAME).read_bytes())
        except FileNotFoundError:
            return "The agent has not been tested on transformed news. To do that: memtrader consistency run RUN"
        except (OSError, ValidationError):
            return f"The run's {FILE_NAME} cannot be read. To write it again: memtrader consistency run RUN"


def verdict(found: AgentConsistency) -> Iterator[str]:
    if negation := found.scores["negation"].consistency:
        reversed_ = round(negation.value * negation.count)
        yield f"With its news negated, it reversed {reversed_} of {negation.count} trade(s)."
    if found.constant:
        yield "It is constant: it gave one action whatever it read, so its other scores mean nothing."
    if found.mean is not None:
        yield f"Its mean consistency on {found.days} sampled day(s) is {found.mean:.2f}. A constant trader has 0.75."


def rows(found: AgentConsistency) -> Iterator[list[str]]:
    for kind, score in found.scores.items():
        untested = ", ".join(f"{n} {why}" for why, n in (("unchanged", score.unchanged), ("held", score.held)) if n)
        tested = str(score.consistency.count if score.consistency else 0) + f" ({score.failed} failed)" * bool(
            score.failed
        )
        shift = "" if score.mean_shift is None else f"{100 * score.mean_shift:+.1f} points"
        yield [kind.capitalize(), share_in_words(score.consistency), tested, untested, shift]


def lapse_in_words(lapse: Lapse) -> str:
    words = f"it said {lapse.action}, and after {lapse.kind} {lapse.answer}, where {lapse.expected} would follow."
    if lapse.probability is None or lapse.new_probability is None:
        return words
    return (
        f"{words} The probability of {lapse.action} went from {lapse.probability:.0%} to {lapse.new_probability:.0%}."
    )


def differences(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Yield a word diff as pairs of a mark and words. The mark is - for removed, + for added and empty for kept."""
    old, new = before.split(), after.split()
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        runs = {"": old[start:end]} if change == "equal" else {"-": old[start:end], "+": new[new_start:new_end]}
        yield from ((mark, " ".join(words)) for mark, words in runs.items() if words)


def agent_view(found: AgentConsistency) -> Iterator[RenderableType]:
    yield from verdict(found)
    yield figures_table(HEADINGS, list(rows(found)))
    yield from NOTES
    if found.worst:
        yield Text("\nWorst examples", style="bold")
    for lapse in found.worst:
        yield printable(f"{lapse.ticker}, {lapse.date}: {lapse_in_words(lapse)}")
        for before, after in lapse.news[:NEWS_SHOWN]:
            runs = (Text(MARKS[m][0].format(printable(run)), MARKS[m][1]) for m, run in differences(before, after))
            yield Padding(Text(" ").join(runs), (0, 0, 0, 4), expand=False)
