"""What models can do and what they cost, in the terminal."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from memtrader.report.terminal_text import printable

if TYPE_CHECKING:
    from memtrader.llm.meter import Usage
    from memtrader.runs.checkup import Checkup, ModelCheck
    from memtrader.runs.estimate import Estimate

TIMED = {
    "decisions": "a full-size decision",
    "intake": "a full-size summary",
}


def usage_in_words(usage: "Usage") -> str:
    words = f"{usage.calls:,} model call{'' if usage.calls == 1 else 's'}"
    if usage.calls:
        words += f" ({usage.prompt_tokens:,} prompt and {usage.output_tokens:,} output tokens)"
    return words if usage.cost is None else f"{words}, costing {money(usage.cost)}"


def usage_in_a_sentence(usage: "Usage") -> str:
    if not usage.calls:
        return f"All {usage.cached_calls:,} of the run's replies came from the cache."
    return f"The run took {usage_in_words(usage)}. The cache answered {usage.cached_calls:,} more."


def estimate_view(estimate: "Estimate") -> Iterator[RenderableType]:
    days = f"{estimate.days} trading day(s), after {estimate.warmup_days} of warm-up"
    yield Text(f"{printable(', '.join(estimate.tickers))}, {estimate.start} to {estimate.end} ({days})", style="bold")
    usage = estimate.usage
    if estimate.steps:
        numbers = ["Calls", "Prompt tokens", "Output tokens", *([] if usage.cost is None else ["Cost"])]
        table = Table("Step", *(Column(heading, justify="right") for heading in numbers), box=box.SIMPLE_HEAD)
        for step in estimate.steps:
            counts = (f"{n:,}" for n in (step.calls, step.prompt_tokens, step.output_tokens))
            table.add_row(step.purpose, *counts, *([] if step.cost is None else [money(step.cost)]))
        yield table
    yield f"The run would take about {usage_in_words(usage)}. Another {usage.cached_calls:,} are cached, or repeats."
    if estimate.cost_at_limit is None:
        yield "For the cost, set llm.prompt_price and llm.output_price."
    elif usage.calls:
        yield f"If every reply ran to llm.max_output_tokens, it would cost {money(estimate.cost_at_limit)}."
    yield f"{duration_in_words(estimate)} No model was called and no run was written. Repairs are not counted."


def duration_in_words(estimate: "Estimate") -> str:
    minutes = max(1, round(estimate.seconds / 60))
    span = f"{minutes / 60:.1f} hours" if minutes > 100 else f"{minutes} minute{'' if minutes == 1 else 's'}"
    return f"It should take roughly {span}, with a small model on two cores or a usual server."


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


def money(amount: float) -> str:
    """With two digits that count, however small it is."""
    return f"{amount:,.{max(2, 1 - math.floor(math.log10(amount))) if amount else 2}f}"
