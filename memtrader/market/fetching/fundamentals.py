"""Builds a company's quarterly fundamentals from the SEC's XBRL facts, as they were known on each filing date.

Per-share figures are left out, because they are not adjusted for splits as the prices are.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from itertools import chain
from math import isclose
from typing import Any

from memtrader.market.features import AVAILABLE_AT

TAGS = {
    "revenue": (
        *("Revenues", "RevenueFromContractWithCustomerExcludingAssessedTax", "SalesRevenueNet"),
        *("RevenueFromContractWithCustomerIncludingAssessedTax", "RevenuesNetOfInterestExpense"),
    ),
    "gross": ("GrossProfit",),
    "operating": ("OperatingIncomeLoss",),
    "net": ("NetIncomeLoss", "ProfitLoss"),
}
"""The XBRL tags that can hold each figure, in order of preference."""
FORMS = ("10-K", "10-Q", "10-K/A", "10-Q/A")
QUARTER, YEAR = range(75, 121), range(350, 381)
MARGINS = ("gross", "operating", "net")
COLUMNS = (
    *("quarter_revenue_millions", "revenue_growth_over_year"),
    *("quarter_net_income_millions", "net_income_growth_over_year"),
    *(f"{name}_margin{suffix}" for name in MARGINS for suffix in ("", "_change_over_year")),
)
Period = tuple[date, date]


def fundamentals_csv(facts: Mapping[str, Any]) -> str | None:
    """Return a CSV file of features with a row for each filing date on which a figure changed, or None if empty."""
    known: dict[str, dict[Period, float]] = defaultdict(dict)
    lines, before = [], None
    for filed, figures in sorted(_by_filing_date(facts).items()):
        for tag, periods in figures.items():
            known[tag] = _still_comparable(known[tag], periods) | periods
        if (row := _latest({name: _by_any_tag(name, known) for name in TAGS})) and row != before:
            lines.append(",".join([str(filed), *("" if value is None else f"{round(value, 4):.12g}" for value in row)]))
            before = row
    return "\n".join([",".join([AVAILABLE_AT, *COLUMNS]), *lines, ""]) if lines else None


def _by_filing_date(facts: Mapping[str, Any]) -> dict[date, dict[str, dict[Period, float]]]:
    found: dict[date, dict[str, dict[Period, float]]] = defaultdict(lambda: defaultdict(dict))
    for tag in chain(*TAGS.values()):
        for fact in facts.get("us-gaap", {}).get(tag, {}).get("units", {}).get("USD", ()):
            if fact.get("form") in FORMS and "start" in fact:
                filed, start, end = (date.fromisoformat(fact[key]) for key in ("filed", "start", "end"))
                if end <= filed:
                    found[filed][tag][start, end] = float(fact["val"])
    return found


def _still_comparable(known: Mapping[Period, float], filed: Mapping[Period, float]) -> dict[Period, float]:
    """Return the known figures, without a year's partial periods if its annual report restates the year before."""
    start, end = max(filed, key=lambda period: (period[1], period[1] - period[0]))
    earlier = (period for period in filed.keys() & known.keys() if period[1] < start)
    is_recast = (end - start).days in YEAR and any(not isclose(filed[p], known[p], rel_tol=0.01) for p in earlier)
    return {p: value for p, value in known.items() if not (is_recast and p[0] == start and p[1] < end)}


def _by_any_tag(name: str, known: Mapping[str, Mapping[Period, float]]) -> dict[date, float]:
    """Return a figure for each quarter from its preferred tag. Tags differ in scope, so no quarter mixes two."""
    quarters = (pair for tag in reversed(TAGS[name]) for pair in _quarters(known.get(tag, {})).items())
    return {end: value for end, value in quarters if name != "revenue" or value >= 0}


def _quarters(periods: Mapping[Period, float]) -> dict[date, float]:
    """Return each quarter's value by its last day. A missing fourth quarter is the year minus nine months."""
    years = {period: value for period, value in periods.items() if (period[1] - period[0]).days in YEAR}
    fourths = {
        end: whole - part
        for (start, end), whole in years.items()
        for (since, until), part in periods.items()
        if since == start and (end - until).days in QUARTER
    }
    return fourths | {end: value for (start, end), value in periods.items() if (end - start).days in QUARTER}


def _latest(quarters: Mapping[str, Mapping[date, float]]) -> list[float | None] | None:
    if not (end := max([*quarters["revenue"], *quarters["net"]], default=None)):
        return None
    now = {name: own.get(end) for name, own in quarters.items()}
    then = {
        name: next((v for day, v in own.items() if (end - day).days in YEAR), None) for name, own in quarters.items()
    }
    return list(_figures(now, then))


def _figures(now: Mapping[str, float | None], then: Mapping[str, float | None]) -> Iterator[float | None]:
    for name in ("revenue", "net"):
        new, old = now[name], then[name]
        yield None if new is None else new / 1e6
        yield (new - old) / abs(old) if new is not None and old else None
    for name in MARGINS:
        new, old = (
            part / whole if (whole := q["revenue"]) and (part := q[name]) is not None else None for q in (now, then)
        )
        yield new
        yield None if new is None or old is None else new - old
