"""Defines an audit's result, which is saved in the run's folder for the report."""

from collections.abc import Iterator
from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from rich.console import RenderableType
from rich.text import Text

from memtrader.files import replace_file
from memtrader.journal.folder import RunFolder
from memtrader.results import Viewable
from memtrader.terminal import printable

FILE_NAME = "audit.json"


def difference_in_words(first: dict[str, str | None] | None) -> Iterator[str]:
    if first:
        whose = f" of {first['ticker']}" if first["ticker"] else ""
        yield printable(f"The first difference is in the {first['what']}{whose} on {first['date']}.")
        yield printable(f"  In the journal: {first['journal'] or '(nothing)'}")
        yield printable(f"  Rebuilt:        {first['rebuilt'] or '(nothing)'}")


class Audit(Viewable, BaseModel):
    format: Literal[1] = 1
    passed: bool | None
    """Whether the audit passed, or None if it could not be run in full."""
    reason: str
    last_day: date | None = None
    """The last day that the run had reached when it was audited."""
    days: list[date] = []
    """The sampled days, after each of which the data was scrambled."""
    difference: dict[str, str | None] | None = None
    checked: list[str] = []
    cannot_see: list[str] = []
    """The kinds of look-ahead that a passed audit does not rule out."""
    chain: dict[str, str | int | None] | None = None
    """The number of `decisions` in a forward test's hash chain and its `head`, or None if it is absent or broken."""

    def __str__(self) -> str:
        return repr(self)  # Pydantic's own would list the fields.

    @property
    def headline(self) -> str:
        if self.passed is None:
            return "The run could be audited only in part." if self.checked else "The run could not be audited."
        return "The audit passed." if self.passed else "The audit failed."

    def view(self) -> Iterator[RenderableType]:
        yield Text(self.headline, style="bold" if self.passed else "bold red")
        yield printable(self.reason)
        yield from difference_in_words(self.difference)
        if self.days:
            yield f"Days sampled: {', '.join(map(str, self.days))}."
        for heading, listed in (("It checked:", self.checked), ("It cannot see:", self.cannot_see)):
            if listed:
                yield printable(heading)
                yield from (printable(f"- {point}") for point in listed)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def save(self, folder: RunFolder) -> None:
        replace_file(folder.path / FILE_NAME, self.model_dump_json(indent=1) + "\n")

    @classmethod
    def load(cls, folder: RunFolder) -> "Audit | None":
        try:
            return cls.model_validate_json((folder.path / FILE_NAME).read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):
            return cls(passed=None, reason=f"Its {FILE_NAME} cannot be read. Audit it again.")
