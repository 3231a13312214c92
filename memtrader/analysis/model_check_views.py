"""What the models can do, in the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from memtrader.llm.usage_views import usage_in_words
from memtrader.terminal import printable

if TYPE_CHECKING:
    from memtrader.analysis.model_check import Checkup, ModelCheck

TIMED = {"decisions": "a full-size decision", "intake": "a full-size summary"}


def checkup_view(checkup: "Checkup") -> Iterator[RenderableType]:
    for check in checkup.models:
        yield Text(f"{check.job.capitalize()}: {printable(check.model)}", style="bold")
        grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        for name, finding in _findings(check, checkup.mode):
            grid.add_row(f"  {name}", finding)
        yield grid
    yield f"The check took {usage_in_words(checkup.usage)}."


def _findings(check: "ModelCheck", mode: str) -> Iterator[tuple[str, Text]]:
    def finding(found: bool | None, if_yes: str = "", if_no: str = "", is_vital: bool = True) -> Text:
        if found is None:
            return Text("unknown", style="yellow")
        word, style, why = ("yes", "green", if_yes) if found else ("no", "red" if is_vital else "yellow", if_no)
        return Text.assemble((word, style), f": {why}" if why else "")

    yield "Reachable", finding(check.reachable)
    if check.reachable and check.job in TIMED:
        asked = "JSON is asked for in the prompt, and each reply is checked"
        yield "Obeys schemas", finding(check.obeys_schemas, if_no=asked, is_vital=False)
        picks = "labels are its own picks, and calibrated mode is not available"
        yield "Gives probabilities", finding(check.gives_probabilities, "labels are calibrated", picks, is_vital=False)
        size = f"a prompt of about {check.prompt_tokens_tried} tokens"
        cut = f"it cuts {size}. Give it a longer context, or lower agent.prompt_tokens and intake.chunk_tokens"
        yield "Reads the whole prompt", finding(check.reads_whole_prompt, f"tried with {size}", cut)
    if check.decides is not None:
        yield "Gives a valid decision", finding(check.decides, f"in {mode} mode", f"in {mode} mode")
    if check.seconds is not None:
        yield "Speed", Text(f"{check.seconds:.3g} s for {TIMED.get(check.job, 'one text')}")
    if check.problem:
        yield "Problem", Text(printable(check.problem), style="red")
