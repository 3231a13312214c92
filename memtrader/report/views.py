"""Shows decisions and memories in the terminal, as a list or one in full, for `memtrader log`, `show` and `memory`."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rich import box
from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.rule import Rule
from rich.segment import Segment
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from memtrader.agent.decision import REASON_KEY
from memtrader.journal.decisions import DecisionRecord, action, call_in_words, cited, conversations, exact_copies
from memtrader.journal.memory_history import MemoryRecord
from memtrader.llm.backend import stored_reply
from memtrader.memory.layers import ENDINGS
from memtrader.prompts import ago, as_text, stored_prompt
from memtrader.terminal import STYLES, printable
from memtrader.text.sentences import excerpt

POSITIONS = {1: "long", 0: "flat", -1: "short"}
NARROWEST_REASON = 36
BY_CODE = "Reasons were put together by code, not written by a model."
SHOWN_CHARACTERS = 240
TIMINGS = {
    "forward": "forward: it was made before its open",
    "missed": "missed: it was made only after its open, so it is no part of the forward record",
}


@dataclass(frozen=True)
class LogView:
    """A table of decisions. It does its own layout, because Rich's table takes a second for a year of five tickers."""

    lines: Sequence[DecisionRecord]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self.lines:
            yield "No scored decision matches."
            return
        rows = [("Date", "Ticker", "Action", "Weight", "Outcome", "Cites", "Reason"), *map(_log_row, self.lines)]
        widths = [max(map(cell_len, column)) + 2 for column in zip(*(row[:-1] for row in rows), strict=True)]
        # Where the other columns leave too little room, the reason goes below them.
        indent = sum(widths) if options.max_width - sum(widths) >= NARROWEST_REASON else 2
        room, styles = options.max_width - indent, {name: Style.parse(style) for name, style in STYLES.items()}
        for number, (*cells, reason) in enumerate(rows):
            style = None if number else Style(bold=True)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
                yield Segment(set_cell_size(cell, width), styles.get(cell, style) if column == 2 else style)
            wrapped = textwrap.wrap(reason, room, break_on_hyphens=False)
            parts = [part for line in wrapped for part in chop_cells(line, room)]
            yield Segment(("\n" + " " * indent).join(parts if indent > 2 else ["", *parts]), style)
            yield Segment.line()
        yield f"\n{len(self.lines)} decision(s). The outcome is the stock's return from the fill, and the verdict."
        spans = {line["outcome"]["days"] for line in self.lines if line["outcome"]}
        if days := sorted(filter(None, spans)):
            span = f"{days[0]} to {days[-1]} trading days" if days[1:] else f"{days[0]} trading day(s)"
            yield f"It covers {span}. A decision is right if its position earned, or if selling avoided a loss."
        if None in spans:
            last = max(line["date"] for line in self.lines if line["outcome"] and not line["outcome"]["days"])
            yield f"Up to {last}, an earlier release decided. It judged only buys and sells, and only up to a close."
        yield "The weight is the ticker's share of the equity after the fill."
        if any(line["timing"] == "missed" for line in self.lines):
            yield "A missed decision was made only after its open, so it is no part of the forward record."
        if any(line["reason_by"] == "code" for line in self.lines):
            yield BY_CODE


def _log_row(line: DecisionRecord) -> tuple[str, ...]:
    cites = " ".join(map(str, cited(line)))
    weight = "" if line["weight"] is None else f"{line['weight']:.1%}"
    day = line["date"] if line["timing"] == "backtest" else f"{line['date']} {line['timing']}"
    return day, printable(line["ticker"]), action(line), weight, _outcome(line), cites, _reason(line)


def show_view(day: DecisionRecord) -> Iterator[RenderableType]:
    title = f"{printable(day['ticker'])}, {day['date']}{' (warm-up)' if day['warmup'] else ''}: "
    yield Text.assemble(title, Text(action(day), style=STYLES[action(day)]), style="bold")
    probabilities = ", ".join(f"{name} {p:.0%}" for name, p in (day["probabilities"] or {}).items())
    before, after = POSITIONS[day["position"]], POSITIONS[day["position_after"]]
    facts = {
        "Reason" if day["decision"] else "Problem": _reason(day),
        "Reason by": "code, not a model" if day["reason_by"] == "code" else "",
        "Probabilities": probabilities and f"{probabilities} (calibrated)",
        "Made at": day["made_at"] + (f", while risk-{day['stance']}" if day["stance"] and day["prompt"] else ""),
        **{name.capitalize(): f"{value:g}" for name, value in day["signal"].items() if value is not None},
        "Position": f"stays {after}" if before == after else f"{before}, and trades to be {after}",
        "Weight after": day["weight"] is not None and f"{day['weight']:.1%} of the equity, after the fill",
        "Limits": "\n".join(limit["text"] for limit in day["limits"]),
        "Really made": day["recorded_at"] and f"{day['recorded_at']}, before its day had a bar",
        "Timing": TIMINGS.get(day["timing"]),
        "Documents": ", ".join(f"{n} {what.replace('_', ' ')}" for what, n in day["intake"].items() if n)
        or ("none new" if day["intake"] else "the strategy reads none"),
        "Outcome": _outcome_in_full(day),
        "Reflection": _lesson(day),
        "Post-mortem": day["post_mortem"] and printable("[{id}] {text}".format(**day["post_mortem"])),
    }
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in facts.items():
        if value:
            grid.add_row(name, value)
    yield grid
    yield from _agent_details(day) if day["stance"] else _strategy_details(day)


def _lesson(day: DecisionRecord) -> str:
    if day["reflection"]:
        return printable(f"[{day['reflection_id']}] {day['reflection']}")
    return "none yet, because a lesson is drawn at the first decision after the outcome is known" * bool(
        day["stance"] and day["decision"]
    )


def _strategy_details(day: DecisionRecord) -> Iterator[RenderableType]:
    if day["recalled"]:
        yield from (Rule("Recalled", align="left"), _recalled(day["recalled"]))
    if day["tool_calls"]:
        yield Rule("Tool calls", align="left")
    for use in day["tool_calls"]:
        yield Text(printable(call_in_words(use)), style="bold")
        yield Text(printable(f"{'refused: ' * use['is_error']}{use['answer']}"), style="red" if use["is_error"] else "")
    for exchange in (each for each in conversations(day["exchanges"]) if each["purpose"].startswith(("ask", "chat"))):
        prompt = as_text(stored_prompt(exchange["request"]["prompt"]))
        yield from (Rule("Prompt", align="left"), printable(prompt))
        yield from (Rule("Reply", align="left"), printable(stored_reply(json.dumps(exchange["reply"])).message.text))


def _agent_details(day: DecisionRecord) -> Iterator[RenderableType]:
    if day["patterns"]:
        yield Rule("Patterns", align="left")
    for pattern in day["patterns"]:
        expected = f"It expects {pattern['expected_return']:+.1%}, and a move of about {pattern['expected_size']:.1%}."
        yield printable(f"[{pattern['id']}] {_shortened_if_in(day['prompt'], pattern['text'])} {expected}")
    if day["links"]:
        yield Rule("Links", align="left")
        yield from _links(day)
    yield Rule("Recalled (* is cited; the score weighs relevance, recency and importance)", align="left")
    yield _recalled(day["recalled"], day["prompt"])
    if day["cut"]:
        yield f"{day['cut']} more were recalled, and cut to fit the prompt (agent.prompt_tokens)."
    dropped = [
        f"{d['fate'].replace('_', ' ')}: {' '.join(d['title'].split())}" for d in day["documents"] if not d["memory"]
    ]
    if copies := exact_copies(day, day["documents"]):
        dropped.append(f"{copies} exact copy(ies) of the day's other documents")
    if dropped:
        yield Rule("Dropped documents", align="left")
        yield from map(printable, dropped)
    for part in ("prompt", "reply"):
        if day[part]:
            yield from (Rule(part.capitalize(), align="left"), printable(day[part]))


def _links(day: DecisionRecord) -> Iterator[str]:
    memories = {memory["id"]: memory for memory in day["recalled"]}
    for link in day["links"]:
        yield printable(f"Today: [{link['source']}] {memories[link['source']]['text']}")
        for id_ in link["earlier"]:
            memory = memories[id_]
            yield printable(f"  {ago(memory['age'])}, {memory['kind'].replace('_', ' ')}: [{id_}] {memory['text']}")
        if reading := link["reading"]:
            yield printable(f"  The model's reading: {reading['judgement']}. {reading['thought']}")


def _shortened_if_in(prompt: str, text: str) -> str:
    """Shorten a text to its first words if the prompt, which is printed too, contains it."""
    if " ".join(text.split()) not in " ".join(prompt.split()):
        return text
    return f"{textwrap.shorten(text, min(len(text) // 2 + 3, 48), placeholder='...')} (in the prompt)"


def _recalled(memories: Sequence[DecisionRecord], prompt: str = "") -> RenderableType:
    if not memories:
        return "Nothing."
    words = (Column(heading, no_wrap=True) for heading in ("Id", "Layer"))
    numbers = (Column(heading, justify="right", no_wrap=True) for heading in ("Age", "Score", "Rel", "Rec", "Imp"))
    table = Table(*words, *numbers, Column("Text", overflow="fold"), box=None, pad_edge=False)
    for memory in memories:
        parts = (f"{memory[part]:.2f}" for part in ("score", "relevance", "recency", "importance"))
        table.add_row(
            f"{memory['id']}{'*' if memory['cited'] else ''}",
            memory["layer"],
            str(memory["age"]),
            *parts,
            printable(_shortened_if_in(prompt, memory["text"])),
            style="bold" if memory["cited"] else "",
        )
    return table


def _reason(line: DecisionRecord) -> str:
    return printable(line["decision"][REASON_KEY] if line["decision"] else line["problem"])


def _outcome(line: DecisionRecord) -> str:
    outcome = line["outcome"]
    if outcome is None:
        return ""
    return f"{outcome['return']:+.1%}" + {True: " right", False: " wrong", None: ""}[outcome["right"]]


def _outcome_in_full(day: DecisionRecord) -> str:
    if not (outcome := day["outcome"]):
        return "not settled" if day["decision"] else ""
    if not (days := outcome["days"]):
        return f"{_outcome(day)}, from the fill to a close, as the release that made this decision judged it"
    span = "the next fill" if days == 1 else f"the fill {days} trading days later"
    market = "" if outcome["market"] is None else f", while the market did {outcome['market']:+.1%}"
    # The verdict is on the position decided on, which the account's rules may have put off, cut or closed.
    is_overruled = day["limits"] or (outcome["earned"] and not day["position_after"])
    proviso = ". This leaves out the portfolio's rules" if is_overruled else ""
    return f"{_outcome(day)}: the stock's return from the fill to {span}{market}{proviso}"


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
            "pinned" if memory["pinned"] else f"{memory['importance']:.2f}" if memory["alive"] else "gone",
            f"{memory['times_cited']}/{memory['times_recalled']}",
            printable(excerpt(text, SHOWN_CHARACTERS)),
            style="" if memory["alive"] else "dim",
        )
    yield table
    yield "Imp is a memory's importance, from 0 to 1. Cited is how many of the days that recalled it also cited it."


def edits_view(waiting: Sequence[Mapping[str, Any]]) -> Iterator[RenderableType]:
    for edit in waiting:
        what = f"add this note: {edit['text']}" if edit["text"] else f"{edit['action']} memory {edit['memory']}."
        yield printable(f"{edit['ticker']}: its first decision after {edit['after']} will {what}")


def life_view(memory: MemoryRecord) -> Iterator[RenderableType]:
    kind = ", ".join(filter(None, (memory["kind"].replace("_", " "), memory["sentiment"])))
    yield Text(f"{printable(memory['ticker'])}, memory {memory['id']} ({kind})", style="bold")
    yield printable(" The model concluded: ".join(filter(None, (memory["facts"], memory["text"]))))
    if memory["published_at"]:
        origin = "A model's summary of a document" if memory["summarized"] else "From a document"
        yield Text(f"{origin} published {memory['published_at']}.", style="dim")
    state = (
        f"{'pinned ' * memory['pinned']}in the {memory['layer']} layer at importance {memory['importance']:.2f}"
        if memory["alive"]
        else next(event["event"].replace("_", " ") for event in memory["life"] if event["event"] in ENDINGS)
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
