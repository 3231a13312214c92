"""The shapes in which other tools keep their decisions, as plain rows."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memtrader.rules import FAILED
from memtrader.tables.cells import Place, Row
from memtrader.tables.files import open_text, read_text

_TAG = re.compile(r"\[(\d{4}-\d\d-\d\d) *\| *([^|\]]+?) *\| *([^|\]]*?) *(?:\|[^\]]*)?\]")
_ENTRY_END = "<!-- ENTRY_END -->"


def as_row(record: Mapping[str, Any]) -> Mapping[str, Any]:
    if "final_trade_decision" in record:  # TradingAgents' state, most of which is its analysts' reports.
        kept = {"trade_date": "date", "date": "date", "company_of_interest": "ticker"}
        named = {name: record[key] for key, name in reversed(kept.items()) if key in record}
        return named | {"final_trade_decision": record["final_trade_decision"] or ""}
    if isinstance(record.get("final_weights"), dict) and "as_of" in record:  # ai-hedge-fund's, with its orders.
        return {key: record[key] for key in ("as_of", "final_weights")}
    if isinstance(inner := record.get("decision"), dict):  # From here on, a run's own decisions.
        record = {**inner, **record, "decision": None}
    if isinstance(signal := record.get("signal"), dict):
        record = {**record, "signal": None, **{f"signal_{key}": value for key, value in signal.items()}}
    return {**record, "action": FAILED} if record.get("status") == FAILED else record


def is_memory_log(path: Path, encoding: str | None) -> bool:
    """Whether it is TradingAgents' trading_memory.md."""
    with open_text(path, encoding) as file:
        return any(_TAG.fullmatch(line.strip()) for line in file.read(4096).lstrip("\ufeff").splitlines())


def memory_log_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    """Where entries are marked off, a tag within one is a quotation of another."""
    text = read_text(path, encoding)
    is_marked, is_within = _ENTRY_END in text, False
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line == _ENTRY_END:
            is_within = False
        elif not is_within and (tag := _TAG.fullmatch(line)):
            is_within = is_marked
            yield Place(path, number), dict(zip(("date", "ticker", "final_trade_decision"), tag.groups(), strict=True))
