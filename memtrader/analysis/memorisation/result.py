"""Holds and displays the result of a memorisation test."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from memtrader.analysis.memorisation.estimating import FEWEST_MONTHS, Month, Verdict
from memtrader.llm.meter import Usage
from memtrader.llm.usage_views import usage_in_words
from memtrader.results import Result
from memtrader.terminal import figures_table, printable

VERDICTS: dict[Verdict, str] = {
    "ends": "The model remembers this market up to about {until}. Its training may go on a few months more.",
    "goes_on": "The model remembers this market up to {until} or later. The test cannot tell where that ends.",
    "not_by_name": (
        "The test cannot tell where the model's knowledge ends. It beats chance, but as much with the names masked: it "
        "may know how the whole market moved, or the headlines may give their dates away."
    ),
    "nothing": (
        "The test cannot tell where the model's knowledge ends: it did no better than chance. It may still have read "
        "about these months, so go by its published cutoff."
    ),
    "too_few": f"The test cannot tell where the model's knowledge ends: it needs {FEWEST_MONTHS + 1} months of data.",
}


@dataclass(frozen=True, repr=False)
class MemorisationTest(Result):
    model: str
    verdict: Verdict
    cutoff: str | None
    """The last day of the last month that the model may remember, or None if the test found no memorisation."""
    months: list[Month]
    kinds: dict[str, Month]
    """The model's accuracy over all months, for each kind of question: `returns` and `events`."""
    usage: Usage

    @property
    def remembers(self) -> bool:
        return self.cutoff is not None

    def view(self) -> Iterator[RenderableType]:
        yield Text(VERDICTS[self.verdict].format(until=self.cutoff), style="bold")
        rows = [
            (m.month, str(m.questions), f"{m.right:.0%}", f"{m.masked:.0%}")
            for m in (*self.months, *self.kinds.values())
        ]
        yield figures_table(["Chance is 50%", "Questions", "Right", "Right with names masked"], rows)
        yield printable(f"Asking {self.model} took {usage_in_words(self.usage)}.")

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, "remembers": self.remembers, **asdict(self)}
