"""Converts the data layouts of particular vendors and benchmarks into plain records."""

import ast
import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from memtrader.errors import DataError
from memtrader.market.reading.fields import BUNDLES
from memtrader.tables.cells import MISSING, Record, text_of
from memtrader.tables.columns import Found, plain_name


def reshape(path: Path, value: Mapping[Any, Any]) -> Any:
    if isinstance(content := value.get("content"), dict) and "pubDate" in content:
        # Yahoo's news. Its storyline holds links to other stories, which have no dates.
        return {key: part for key, part in content.items() if key != "storyline"}
    if "indicators" in value and "meta" in value:
        try:
            return _yahoo_chart(value)
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise DataError(f"{path} is a Yahoo chart without prices, or a damaged one ({error!r}).") from error
    if isinstance(meta := value.get("Meta Data"), dict):  # Alpha Vantage.
        symbol = next((part for key, part in meta.items() if plain_name(str(key)) == "symbol"), None)
        return {"symbol": symbol} | {key: part for key, part in value.items() if key != "Meta Data"}
    if "cik" in value and "filings" in value:
        raise DataError(
            f"{path} is EDGAR's list of a company's filings, which holds neither their text nor prices. "
            "To get the filings: memtrader data fetch TICKER --out DIR"
        )
    return value


def unbundle(record: Record, found: Found) -> Iterator[Record]:
    """Split a row that holds a day's price and documents, perhaps for several tickers, into one record for each."""
    headings = {found[name][0] for name in ("close", *BUNDLES) if name in found}
    shared = {key: value for key, value in record.items() if key not in headings}
    for name in ("close", *BUNDLES):
        value = _decoded(record[found[name][0]]) if name in found else None
        for ticker, own in value.items() if isinstance(value, dict) else [(None, value)]:
            base = shared if ticker is None else {**shared, "ticker": ticker}
            if name == "close" and name in found:
                yield {**base, found[name][0]: own}
                continue
            own = _decoded(own)
            for item in own if isinstance(own, list) else [own]:
                if isinstance(item, dict):
                    yield {**base, "kind": name, **{str(key): part for key, part in item.items()}}
                elif text_of(item).casefold() not in MISSING:
                    yield {**base, "kind": name, "text": item}


def _yahoo_chart(chart: Mapping[str, Any]) -> list[Record]:
    meta, indicators = chart["meta"], chart["indicators"]
    zone = ZoneInfo(meta["exchangeTimezoneName"])
    series = indicators["quote"][0] | indicators.get("adjclose", [{}])[0]
    return [
        {"date": datetime.fromtimestamp(stamp, zone).date(), "ticker": meta["symbol"]}
        | {name: values[n] for name, values in series.items()}
        for n, stamp in enumerate(chart["timestamp"])
    ]


def _decoded(value: object) -> object:
    """Decode a list or dict that a cell holds as JSON or as a Python literal. Return other values unchanged."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        for decode in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return decode(value)
    # Parquet gives a map as a list of pairs.
    if isinstance(value, list) and value and all(isinstance(pair, tuple) and len(pair) == 2 for pair in value):
        return {str(key): part for key, part in value}
    return value
