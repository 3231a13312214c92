"""Shows memories in the terminal: as a list, or one memory with its history."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from memtrader.journal.memory_history import MemoryRecord
from memtrader.terminal import printable

SHOWN_CHARACTERS = 240


def memories_view(memories: Sequence[MemoryRecord]) -> Iterator[RenderableType]:
    if not memories:
        yield "No memory matches."
        return
    is_search, has_tickers = "relevance" in memories[0], len({memory["ticker"] for memory in memories}) > 1
    words = [*(["Ticker"] if has_tickers else []), "Id", "Layer", "Since"]
    numbers = [*(["Match"] if is_search else []), "Imp", "Cited"]
    table = Table(
        *(Column(heading, no_wrap=True) for heading in words),
        *(Column(heading, justify="right", no_wrap=True) for heading in numbers),
        Column("Text", overflow="fold"),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for memory in memories:
        text = " ".join(memory["text"].split())
        table.add_row(
            *([printable(memory["ticker"])] if has_tickers else []),
            *(str(memory["id"]), memory["layer"], memory["date"]),
            *([f"{memory['relevance']:.2f}"] if is_search else []),
            f"{memory['importance']:.2f}" if memory["alive"] else "gone",
            f"{memory['times_cited']}/{memory['times_recalled']}",
            printable(text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}..."),
            style="" if memory["alive"] else "dim",
        )
    yield table
    yield "Imp is the importance, out of 1. Cited is out of the days on which it was recalled."


def life_view(memory: MemoryRecord) -> Iterator[RenderableType]:
    kind = ", ".join(filter(None, (memory["kind"].replace("_", " "), memory["sentiment"])))
    yield Text(f"{printable(memory['ticker'])}, memory {memory['id']} ({kind})", style="bold")
    yield printable(memory["text"])
    if memory["published_at"]:
        origin = "A model's summary of a document" if memory["summarized"] else "From a document"
        yield Text(f"{origin} published {memory['published_at']}.", style="dim")
    state = (
        f"in the {memory['layer']} layer at importance {memory['importance']:.2f}"
        if memory["alive"]
        else memory["life"][-1]["event"]
    )
    yield (
        f"\nIt is {memory['age']} trading day(s) old and {state}. It was recalled on {memory['times_recalled']} "
        f"day(s), and cited on {memory['times_cited']} of them."
    )
    table = Table(
        "Date", "Event", "Layer", Column("Importance", justify="right"), "", box=box.SIMPLE_HEAD, pad_edge=False
    )
    # Consecutive recalls in which the memory was not cited share one row.
    for _, group in groupby(enumerate(memory["life"]), key=lambda pair: pair[1]["event"] == "recalled" or -pair[0] - 1):
        first, *rest = (event for _, event in group)
        note = f"on {len(rest) + 1} days, up to {rest[-1]['date']}" if rest else ""
        if first["decision"] and first["event"] not in ("recalled", "cited"):
            note = f"{'from' if first['event'] == 'born' else 'for'} the decision of {first['decision']}"
        style = "dim" if first["event"] == "recalled" else ""
        table.add_row(first["date"], first["event"], first["layer"], f"{first['importance']:.2f}", note, style=style)
    yield table
