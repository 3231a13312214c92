"""What all results share: typed warnings, and a view that serves the terminal and a notebook alike."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from io import StringIO
from typing import Any, Literal

from rich.console import Console, RenderableType
from rich.text import Text

from memtrader.terminal import PIPED_WIDTH, printable

DataCode = Literal[
    "dataset", "prices", "window", "short_warmup", "left_out", "no_news", "untimed", "rescaled", "lost_documents"
]
IntakeCode = Literal["late", "empty", "over_cap", "misquoted", "shortened", "unlabelled", "dropped"]
RunCode = Literal[
    "preset",
    "unfinished",
    "forward",
    "model",
    "cap",
    "placebo",
    "mask",
    "failed",
    "failed_warmup",
    "failed_extended",
    "strategy",
    "template",
    "refused",
    "set_aside",
]
ScoreCode = Literal["too_good", "degenerate", "ruined", "delisted", "stale", "benchmark", "other_rules", "decisions"]
PortfolioCode = Literal[
    "weights_cut", "short_history", "no_range", "no_conviction", "orders", "survivorship", "universe"
]
StudyCode = Literal["unlike", "sampling", "memorisation", "fictional", "others"]
Code = DataCode | IntakeCode | RunCode | ScoreCode | PortfolioCode | StudyCode
ROUTINE = {
    "over_cap": "news item(s) over the daily cap",
    "empty": "empty document(s)",
    "dropped": "day(s) with memories cut to fit the prompt",
}
"""The notices that only count what the config's own limits left out."""
URGENT = ("unfinished", "too_good", "failed", "ruined", "degenerate", "placebo", "other_rules", "model", "forward")
_PARTICULARS = re.compile(r"\S*(?:\d|[A-Z]{2})\S*|\b[A-Z]\b:?")
_AS_HTML = '<pre style="white-space: pre; overflow-x: auto; line-height: 1.25">{code}</pre>'


@dataclass(frozen=True)
class Notice:
    """A warning. Programs go by its code, and people read its message."""

    code: Code
    message: str

    def about(self, subject: object) -> "Notice":
        return Notice(self.code, f"{subject}: {self.message}")


def notices(code: Code, messages: Iterable[str]) -> list[Notice]:
    return [Notice(code, message) for message in messages]


def alike(found: Iterable[Notice]) -> list[list[Notice]]:
    """The warnings in groups that differ only in tickers and numbers, the urgent first. Routine caps are none."""
    groups: dict[tuple[str, str], list[Notice]] = {}
    for notice in (notice for notice in found if notice.code not in ROUTINE):
        groups.setdefault((notice.code, _PARTICULARS.sub("", notice.message)), []).append(notice)
    return sorted(groups.values(), key=lambda group: group[0].code not in URGENT)


def in_brief(group: Sequence[Notice]) -> list[str]:
    if len(group) < 3:
        return [notice.message for notice in group]
    subjects = list(dict.fromkeys(notice.message.split()[0].rstrip(":") for notice in group))[1:]
    named = f", for {', '.join(subjects[:4])}{' and others' * (len(subjects) > 4)}" if subjects else ""
    return [f"{group[0].message} There are {len(group) - 1:,} more like this{named}."]


def brief_warnings(found: Iterable[Notice]) -> list[str]:
    return [message for group in alike(found) for message in in_brief(group)]


def routine_in_words(found: Iterable[Notice]) -> str:
    """Empty if the limits left nothing out."""
    totals: Counter[str] = Counter()
    for notice in found:
        if notice.code in ROUTINE and (count := re.search(r": (\d+) ", notice.message)):
            totals[ROUTINE[notice.code]] += int(count[1])
    return f"Routine limits: {', '.join(f'{n:,} {what}' for what, n in totals.items())}." if totals else ""


class Viewable:
    def view(self) -> Iterable[RenderableType]:
        """What the command prints."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(map(str.rstrip, self._printed().export_text().splitlines()))

    def _repr_html_(self) -> str:
        return self._printed().export_html(code_format=_AS_HTML, inline_styles=True)

    def _printed(self) -> Console:
        as_text = {"markup": False, "emoji": False, "highlight": False, "force_jupyter": False}
        console = Console(file=StringIO(), record=True, width=PIPED_WIDTH, **as_text)  # type: ignore[arg-type]
        for part in self.view():
            console.print(part)
        for warning in brief_warnings(self.notices) if isinstance(self, Result) else getattr(self, "warnings", ()):
            console.print(Text(printable(f"Warning: {warning}"), style="yellow"))
        return console


class ViewableDict(Viewable, dict[str, Any]):
    """A result that is its JSON, and that shows as its command prints it."""

    def __init__(self, keys: Mapping[str, Any], view: Iterable[RenderableType]) -> None:
        super().__init__(keys)
        self.warnings, self._view = keys.get("warnings", ()), list(view)

    def view(self) -> Iterable[RenderableType]:
        return self._view


@dataclass(frozen=True, repr=False)
class Result(Viewable):
    notices: list[Notice] = field(kw_only=True)
    warnings: list[str] = field(init=False)
    """The notices' messages."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", [notice.message for notice in self.notices])
