"""The agent's consistency, as it is kept in the run's folder for the report."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from memtrader.files import replace_file
from memtrader.journal.folder import RunFolder
from memtrader.stats.shares import Share

FILE_NAME = "consistency.json"


class Score(BaseModel):
    consistency: Share | None
    """Over the days that tested it, if any did."""
    unchanged: int
    """Days on which the transformation found nothing to change."""
    held: int
    """Days left out of negation, because a hold has no opposite."""
    failed: int
    """Tested days with no usable answer, which count as inconsistent."""
    mean_shift: float | None
    """In the probability of the day's action."""


class Lapse(BaseModel):
    kind: str
    ticker: str
    date: date
    action: str
    expected: str
    answer: str
    probability: float | None
    """Of the day's action."""
    new_probability: float | None
    news: list[tuple[str, str]]
    """Each changed text, before and after."""


class AgentConsistency(BaseModel):
    format: Literal[1] = 1
    days: int
    last_day: date
    """How far the run had come."""
    scores: dict[str, Score]
    mean: float | None
    """Of the four, if all were tested."""
    constant: bool
    """Whether it gave one action, whatever it was asked."""
    worst: list[Lapse]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def save(self, folder: RunFolder) -> None:
        replace_file(folder.path / FILE_NAME, self.model_dump_json(indent=1) + "\n")

    @classmethod
    def load(cls, folder: RunFolder) -> "AgentConsistency | str":
        """Or why there is none."""
        try:
            return cls.model_validate_json((folder.path / FILE_NAME).read_bytes())
        except FileNotFoundError:
            return "The agent has not been tested on transformed news. To do that: memtrader consistency run RUN"
        except (OSError, ValidationError):
            return f"The run's {FILE_NAME} cannot be read. To write it again: memtrader consistency run RUN"
