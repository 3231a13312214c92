"""A dry run in the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from memtrader.llm.usage_views import money, usage_in_words
from memtrader.terminal import printable

if TYPE_CHECKING:
    from memtrader.engine.estimate import Estimate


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
