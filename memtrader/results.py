"""What all results share: typed warnings, and a view that serves the terminal and a notebook alike."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from io import StringIO
from typing import Literal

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
]
ScoreCode = Literal["too_good", "degenerate", "ruined", "delisted", "stale", "benchmark", "other_rules", "decisions"]
PortfolioCode = Literal["weights_cut", "short_history", "no_range", "no_conviction", "orders"]
StudyCode = Literal["unlike", "sampling", "memorisation", "fictional", "others"]
Code = DataCode | IntakeCode | RunCode | ScoreCode | PortfolioCode | StudyCode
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
        for warning in getattr(self, "warnings", ()):
            console.print(Text(printable(f"Warning: {warning}"), style="yellow"))
        return console


@dataclass(frozen=True, repr=False)
class Result(Viewable):
    notices: list[Notice] = field(kw_only=True)
    warnings: list[str] = field(init=False)
    """The notices' messages."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", [notice.message for notice in self.notices])
